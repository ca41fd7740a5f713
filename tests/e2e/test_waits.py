"""The off-CPU profile, and thread dumps."""

import json
import re
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import BUILD, PYTHON, WORKLOADS, wait_until

WORKLOAD = WORKLOADS / "waits.py"
SLEEPER = """
import os
def doze():
    os.write(1, b"ready\\n")
    os.read(0, 1)
doze()
"""
MIXED = """
import os, sys, threading, time
def doze():
    threading.Event().wait()
def flutter(ready):
    ready.release()
    while True:
        time.sleep(0.0001)
def spin(ready):
    ready.release()
    while True:
        pass
ready = threading.Semaphore(0)
for _ in range(200):
    threading.Thread(target=doze, daemon=True).start()
while sum(f.f_code.co_name == "wait" for f in sys._current_frames().values()) < 200:
    time.sleep(0.01)
for function in flutter, spin:
    threading.Thread(target=function, args=[ready], daemon=True).start()
    ready.acquire()
print("ready")
os.read(0, 1)
"""


def now_us():
    return time.monotonic_ns() // 1000


def wait_until_reading(process):
    """Until its main thread is blocked on its standard input."""
    process.wait_for_output("ready")
    call = Path(f"/proc/{process.pid}/syscall")
    wait_until(lambda: call.read_text().startswith("0 0x0 "), "it to block")


def line_of(comment):
    lines = WORKLOAD.read_text().splitlines()
    [number] = [n for n, line in enumerate(lines, 1) if line.endswith(f"# {comment}")]
    return re.compile(rf"\(waits\.py:{number}\)$")


def start_sleeper(lab, cgroup):
    sleeper = lab.spawn(PYTHON, "-I", "-S", "-c", SLEEPER, cgroup=cgroup)
    wait_until_reading(sleeper)
    return sleeper


def doze_us(lab):
    return lab.profile("j", type="offcpu", missing_ok=True).whole().under("doze").total


@pytest.fixture(scope="module")
def run(module_lab):
    lab, cgroup = module_lab, module_lab.cgroup()
    workload = lab.spawn(PYTHON, WORKLOAD, BUILD / "tests/waits/switcher.so", cgroup=cgroup)
    workload.wait_for_output("ready")
    agent = lab.agent(cgroup=cgroup, job="j")
    workload.send()
    measured = json.loads(workload.wait().stdout.splitlines()[-1])
    agent.stop()
    lab.ingest()
    return SimpleNamespace(
        profile=lab.profile("j", type="offcpu"),
        measured_us={name: ns / 1000 for name, ns in measured.items()},
    )


@pytest.mark.parametrize("name", ["long sleep", "short sleep", "lock wait"])
def test_a_planted_wait_is_reported_at_its_line_while_other_threads_switch(run, name):
    reported = run.profile.whole().under(line_of(name))
    assert reported.total == pytest.approx(run.measured_us[name], rel=0.1), run.profile


def test_threads_that_switch_all_the_time_are_weighted_to_their_true_sum(run):
    # The scheduler's clock of CPU time leaves out interrupts and what a hypervisor takes, so the
    # workload counts more than the time between switches.
    reported = run.profile.under("switch", "pass_token")
    assert reported.total == pytest.approx(run.measured_us["switching"], rel=0.25), run.profile


def test_waiting_for_a_cpu_is_kept_apart_from_being_blocked(run):
    collecting = run.profile.under("collect")
    assert collecting.under("[runnable]").total > collecting.total / 2, collecting
    sleeps = run.profile.under(line_of("long sleep"))
    blocked = sleeps.total - sleeps.under("[runnable]").total
    assert blocked >= 0.9 * 30 * 40_000, sleeps
    assert sleeps.under("[runnable]"), "waking up takes time too"


def test_a_wait_ends_in_the_kernel_function_that_blocked(run):
    assert run.profile.under(line_of("lock wait"), re.compile(r"futex.*_\[k\]")), run.profile


def test_gil_waits_and_garbage_collection_are_marked(run):
    assert run.profile.under("hold_the_gil", "[GIL wait]"), run.profile
    assert run.profile.under("collect", "[Python GC]"), run.profile


def test_a_thread_that_blocked_before_the_agent_started_appears_and_counts_once(lab):
    cgroup = lab.cgroup()
    sleeper = start_sleeper(lab, cgroup)
    lab.collector()
    before_start = now_us()
    agent = lab.agent("--capture", cgroup=cgroup, job="j", window="200ms")
    after_start = now_us()
    first = wait_until(lambda: doze_us(lab), "the sleeper to appear")
    wait_until(lambda: doze_us(lab) > first, "it to appear in a further window")
    before_end = now_us()
    sleeper.send()
    sleeper.wait()
    after_end = now_us()
    agent.stop()

    def spans():
        if lab.cli("trace", "j", "-o", lab.dir / "probe.json", expect=None).returncode:
            return []
        trace = lab.trace("j")
        waits = trace.select(cat="wait", name="blocked")
        complete = not trace.document["lockstep"]["partial"]
        return [wait for wait in waits if complete and wait["dur"] >= before_end - after_start]

    [span] = wait_until(spans, "the whole wait as one span")
    assert span["dur"] <= after_end - before_start
    assert "doze (" in span["args"]["stack"]

    def blocked_us():
        doze = lab.profile("j", type="offcpu").under("doze", "read")
        return doze.total - doze.under("[runnable]").total

    wait_until(lambda: abs(blocked_us() - span["dur"]) < 1000, "the shares to add up to the span")


@pytest.mark.parametrize("held", ["never", "during exec", "until blocked"])
def test_processes_that_block_right_after_exec_get_their_python_frames(lab, held):
    """While the agent is held up, BPF's first stacks are taken before it knows the interpreter."""
    cgroup, count = lab.cgroup(), 12
    lab.collector()
    agent = lab.agent(cgroup=cgroup, window="200ms", job="j")
    if held != "never":
        agent.signal(signal.SIGSTOP)
    sleepers = [
        lab.spawn(PYTHON, "-I", "-S", "-c", SLEEPER.replace("doze", f"doze{n}"), cgroup=cgroup)
        for n in range(count)
    ]
    for sleeper in sleepers if held == "until blocked" else []:
        wait_until_reading(sleeper)
    agent.signal(signal.SIGCONT)

    def profile():
        return lab.profile("j", type="offcpu", missing_ok=True)

    def all_are_named():
        named = profile().whole()
        return all(named.under("_start", f"doze{n}", "_Py_read", "read") for n in range(count))

    def unnamed_us():
        reading = profile().under("_Py_read", re.compile(r"pipe_read.*_\[k\]"))
        reading = reading.where(lambda stack: not stack.has("[runnable]"))
        return reading.total - reading.under(re.compile(r"^doze\d+ ")).total

    wait_until(all_are_named, "every sleeper's Python frames")
    assert unnamed_us() == 0, profile()


def test_a_capture_holds_a_wait_that_goes_on(lab):
    cgroup = lab.cgroup()
    start_sleeper(lab, cgroup)
    lab.collector(answer_timeout="120s")
    lab.agent(cgroup=cgroup, job="j", window="200ms")
    wait_until(lambda: doze_us(lab) > 200_000, "the sleeper to have a past")
    for name, when in [("past", ["--ago", "100ms"]), ("next", [])]:
        lab.cli("capture", "--job", "j", "--id", name, "--duration", "50ms", "--wait", *when)
        [span] = lab.trace("j", capture=name).select(cat="wait")
        assert 0 < span["dur"] <= 50_001
        assert "doze (" in span["args"]["stack"]


@pytest.mark.parametrize("flags", [[], ["--no-offcpu"]], ids=["default", "no-offcpu"])
def test_a_dump_has_every_thread_running_or_blocked(lab, flags):
    cgroup = lab.cgroup()
    workload = lab.spawn(PYTHON, "-c", MIXED, cgroup=cgroup)
    wait_until_reading(workload)
    lab.collector(answer_timeout="120s")
    lab.agent(*flags, cgroup=cgroup, job="j", window="200ms")
    wait_until(lambda: lab.profile("j", missing_ok=True), "the job to appear")

    groups = json.loads(lab.cli("stacks", "j", "--json").stdout)["groups"]

    def states(function):
        return [
            group["state"]
            for group in groups
            if any(frame.startswith(f"{function} (") for frame in group["frames"])
            for _ in group["threads"]
        ]

    tids = [thread["tid"] for group in groups for thread in group["threads"]]
    assert sorted(tids) == sorted(int(p.name) for p in Path(f"/proc/{workload.pid}/task").iterdir())
    assert states("doze") == ["blocked"] * 200, groups
    assert len(states("spin")) == len(states("flutter")) == len(states("<module>")) == 1, groups
    if flags:
        assert not lab.profile("j", type="offcpu", missing_ok=True)
