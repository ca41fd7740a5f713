"""Captures on demand: through real Kafka on two nodes, and with no broker on a live run."""

import json
import os
import shutil
import signal
import time
from datetime import datetime
from pathlib import Path
from urllib.error import HTTPError

import pytest

from harness import BIN, BUILD, PATIENCE_S, PYTHON, ROOT, DdpJob, Trace, wait_until

NODES = ["a", "b"]
RANKS = range(4)
TOKEN = "0123456789abcdef"
# Light on the CPU, yet always with something to sample. Its arguments are libraries to load.
TICKER = """
import ctypes, select, sys, time
def tick():
    end = time.process_time() + 0.01
    while time.process_time() < end:
        pass
libraries = [ctypes.CDLL(path) for path in sys.argv[1:]]
print("ready")
while not select.select([sys.stdin], [], [], 0.05)[0]:
    tick()
"""
LAUNCHER = """
import select, sys
from simgpu import Gpu
gpu = Gpu()
print("ready")
while not select.select([sys.stdin], [], [], 0.005)[0]:
    gpu.launch("gemm", 100_000)
    gpu.synchronize()
"""


class Cluster:
    """Two nodes, each with one rank of the job "tick". The first has a GPU."""

    def __init__(self, lab, kafka):
        lab.require_bpf()
        self.lab, self.kafka = lab, kafka
        self.collector = lab.collector(broker=kafka, partitions=2, answer_timeout=PATIENCE_S)
        self.cgroups = {node: lab.cgroup() for node in NODES}
        self.tickers = [
            self.tick("a", 0, BUILD / "tests/simgpu/libcuda.so.1"),
            self.tick("b", 1),
        ]
        self.collector.wait_for_output("created the topic .*status")
        self.agents = {node: self.agent(node) for node in NODES}
        self.wait_for_job("tick", 2)

    def tick(self, node, rank, *libraries):
        env = {"LOCKSTEP_JOB": "tick", "RANK": rank, "WORLD_SIZE": 2}
        ticker = self.lab.spawn(
            PYTHON, "-c", TICKER, *libraries, cgroup=self.cgroups[node], env=env
        )
        ticker.wait_for_output("ready")
        return ticker

    def agent(self, node):
        data = self.lab.dir / f"node-{node}"
        return self.lab.agent(cgroup=self.cgroups[node], node=node, broker=self.kafka, data=data)

    def get(self, route, **parameters):
        return json.loads(self.collector.get(f"/api/v1/{route}", **parameters))

    def wait_for_job(self, job, ranks):
        def listed():
            return sum(len(node["jobs"].get(job, [])) for node in self.get("nodes")) == ranks

        wait_until(listed, f"heartbeats with {job}")

    def wait_for(self, capture, condition):
        def check():
            try:
                state = self.get("capture", id=capture)
            except HTTPError as error:
                error.close()
                assert error.code == 404
                return None
            return condition(state) and state

        return wait_until(check, f"capture {capture}")

    def wait_for_nodes(self, capture, **fields):
        def all_there(state):
            return [fields.items() <= n.items() for n in state["nodes"]] == [True] * len(NODES)

        return self.wait_for(capture, all_there)

    def capture(self, *arguments, expect=0):
        """The state that `lockstep capture --wait` ends with, and its standard error."""
        done = self.lab.cli("capture", "--wait", "--json", *arguments, expect=expect)
        return json.loads(done.stdout), done.stderr

    def begin(self, capture, *arguments):
        done = self.lab.cli("capture", "--id", capture, *arguments)
        assert done.stdout == f"{capture}\n"
        return self.wait_for_nodes(capture, state="recording")

    def send(self, request):
        text = request if isinstance(request, bytes) else json.dumps(request).encode()
        self.kafka.produce(self.lab.topic("control"), text)


@pytest.fixture(scope="module")
def cluster(module_lab, kafka):
    return Cluster(module_lab, kafka)


def unix_ns(text):
    whole, fraction = text.rstrip("Z").split(".")
    return int(datetime.fromisoformat(whole + "+00:00").timestamp()) * 10**9 + int(fraction)


def span_ns(trace, event):
    start = trace.document["baseTimeNanoseconds"] + round(event["ts"] * 1000)
    return start, start + round(event["dur"] * 1000)


def steps_of(trace, rank):
    """From each step's number to its span."""
    return {int(step["name"].partition("#")[2]): span_ns(trace, step) for step in trace.steps(rank)}


def ranks_of(trace):
    return {process["rank"] for process in trace.document["lockstep"]["processes"]}


@pytest.fixture(scope="class")
def job(cluster):
    job = DdpJob(cluster.lab, "ddp", cluster.cgroups.values())
    job.wait_for_steps(2)
    cluster.wait_for_job("ddp", len(RANKS))
    yield job
    for rank in job.ranks:
        rank.kill()


class TestDdp:
    """One job for all three, which ends before the other tests need the CPU."""

    def test_a_step_capture_has_the_same_three_steps_on_all_ranks(self, cluster, job):
        arguments = ["--job", "ddp", "--steps", 3, "--wait-for-target", "60s"]
        done = cluster.lab.cli("capture", *arguments, "--per-rank", "-o", "three")
        capture, *files = done.stdout.split()
        assert files == [f"three_rank{rank}.trace.json.gz" for rank in RANKS]
        state, _ = cluster.capture("--id", capture)
        assert (state["state"], state["warnings"]) == ("done", [])
        [first] = {node["first_step"] for node in state["nodes"]}
        job.wait_for_steps(first + 4)
        for rank, file in enumerate(files):
            steps = steps_of(Trace.load(cluster.lab.dir / file), rank)
            assert sorted(steps) == [first, first + 1, first + 2]
            for number, (start, end) in steps.items():
                own = job.steps(rank)[number]
                assert start < (own["start_ns"] + own["end_ns"]) // 2 < end

    def test_a_timed_capture_starts_within_10_ms_on_all_ranks(self, cluster, job):
        state = cluster.begin("timed", "--job", "ddp", "--duration", "10m")
        job.wait_for_steps(len(job.steps()) + 3)
        cluster.lab.cli("stop", "timed", "--wait")
        starts = [unix_ns(node["start"]) for node in state["nodes"]]
        assert max(starts) - min(starts) < 10**7
        trace = cluster.lab.trace("ddp", capture="timed")
        for rank in RANKS:
            start, end = min(steps_of(trace, rank).values())
            assert start - 10**7 < starts[0] < end + 10**7

    def test_ago_shows_a_stall_that_ended_before_the_request(self, cluster, job):
        slow = job.ranks[3]
        slow.signal(signal.SIGSTOP)
        os.waitid(os.P_PID, slow.pid, os.WSTOPPED)
        stall_start = time.time_ns()
        time.sleep(0.5)
        stall_end = time.time_ns()
        slow.signal(signal.SIGCONT)
        job.wait_for_steps(len(job.steps()) + 3)
        state, _ = cluster.capture(
            "--job", "ddp", "--ago", "60s", "--no-cpu", "--no-offcpu", "-o", "past.json.gz"
        )
        assert state["state"] == "done"
        assert stall_end < unix_ns(state["request"]["sent"])
        trace = Trace.load(cluster.lab.dir / "past.json.gz")
        assert ranks_of(trace) >= set(RANKS)
        spans = steps_of(trace, 3).values()
        assert [start for start, end in spans if start < stall_start and stall_end < end]


def test_kcat_starts_a_capture_and_repeating_it_changes_nothing(cluster):
    note = 'a "note"; <é>'
    request = {"version": 1, "id": "by-hand", "job": "tick", "duration": 0.3}
    cluster.send(request | {"metadata": {"note": note}})
    first = cluster.wait_for("by-hand", lambda state: state["state"] != "open")
    assert (first["state"], first["jobs"], first["missed"]) == ("done", ["tick"], [])
    trace = cluster.lab.trace("tick", capture="by-hand")
    assert ranks_of(trace) == {0, 1}
    assert trace.document["note"] == note
    assert trace.document["lockstep"]["request"]["duration"] == 0.3

    cluster.send(request)
    again, log = cluster.capture("--id", "by-hand", "--job", "tick", "--duration", "1h")
    assert "exists already" in log
    assert again == first == cluster.capture("--id", "by-hand")[0]
    assert cluster.lab.trace("tick", capture="by-hand").events == trace.events


def test_bad_requests_are_refused_with_the_cause(cluster):
    cluster.send(b'{"version": 1, "id": ')
    cluster.send({"version": 1, "id": "huge", "job": "x" * 300_000})
    cluster.send({"version": 2, "id": "future", "job": "tick"})
    cluster.send({"version": 1, "id": "path", "job": "tick", "output": "trace.json"})
    for capture, cause in [("future", "version 2 is unknown"), ("path", '"output" is unknown')]:
        state = cluster.wait_for_nodes(capture, state="refused", code="invalid")
        assert state["state"] == "failed"
        assert all(cause in miss["reason"] for miss in state["missed"])
    notices = cluster.get("captures")["notices"]
    for cause in ["invalid JSON at line 1", "it must have 1 to 262144"]:
        assert sorted(n["node"] for n in notices if cause in n["reason"]) == NODES
    for arguments, cause in [
        (["--ago", "2m"], "to 60s"),
        (["--steps", "3", "--duration", "1s"], "only one of"),
        (["--rank", "3-1"], "--rank"),
        (["--metadata", "key"], "KEY=VALUE"),
        (["--per-rank"], "-o PATH"),
        (["--id", "../up"], '"id" must be'),
    ]:
        assert cause in cluster.lab.cli("capture", "--job", "tick", *arguments, expect=2).stderr


def test_missed_targets_are_named(cluster):
    assert "no process in any" in cluster.capture("--job", "absent", expect=1)[1]
    assert "has no steps" in cluster.capture("--job", "tick", "--steps", 1, expect=1)[1]
    state, log = cluster.capture("--job", "tick", "--rank", "1,5-7", "--duration", "50ms")
    assert (state["state"], [node["node"] for node in state["nodes"]]) == ("partial", ["b"])
    assert "missed ranks 5-7: no agent has" in log
    state, log = cluster.capture("--pid", f"{cluster.tickers[0].pid},{os.getpid()}", "--ago", "1s")
    assert f"missed pid {os.getpid()}: no agent has" in log


def test_a_rank_without_events_is_still_in_the_trace(cluster):
    cluster.capture("--job", "tick", "--duration", "1ms", "--no-cpu", "--no-offcpu", "-o", "i.json")
    trace = Trace.load(cluster.lab.dir / "i.json")
    assert (ranks_of(trace), trace.document["lockstep"]["absent_ranks"]) == ({0, 1}, [])


def test_the_past_has_cpu_samples(cluster):
    def sampled_ranks():
        state, _ = cluster.capture("--job", "tick", "--ago", "5s")
        samples = cluster.lab.trace("tick", capture=state["id"]).select(cat="cpu_sample")
        return {sample["args"]["rank"] for sample in samples if "tick (" in sample["name"]}

    wait_until(lambda: sampled_ranks() == {0, 1}, "samples of both ranks")


def test_a_busy_job_refuses_a_request_unless_it_preempts(cluster):
    lab = cluster.lab
    cluster.begin("first", "--job", "tick", "--until-stopped")
    _, log = cluster.capture("--job", "tick", expect=1)
    assert f"missed rank 1 on node b: process {cluster.tickers[1].pid} is busy with" in log
    assert "ignored: no capture with the id other" in lab.cli("stop", "other").stderr
    state, _ = cluster.capture("--job", "tick", "--preempt", "--id", "second", "--duration", "50ms")
    assert state["state"] == "done"
    state, log = cluster.capture("--id", "first")
    assert state["state"] == "done"
    assert "a stop for other was ignored" in log
    warnings = lab.trace("tick", capture="first").document["lockstep"]["warnings"]
    assert warnings.count("it ended early: capture second pre-empted it") == 1


def test_a_pause_leaves_a_marked_gap(cluster):
    lab = cluster.lab
    cluster.begin("paused", "--job", "tick", "--until-stopped", "--hz", 1000)
    lab.cli("capture", "--pause", "--job", "tick")
    cluster.wait_for_nodes("paused", paused=True)
    time.sleep(0.2)
    lab.cli("capture", "--resume", "--id", "paused")
    cluster.wait_for_nodes("paused", paused=False)
    lab.cli("stop", "--job", "tick", "--wait")
    trace = lab.trace("tick", capture="paused")
    pauses = {e["pid"]: span_ns(trace, e) for e in trace.select(ph="X", name="paused")}
    assert len(pauses) == 2
    margin_ns = 2 * 10**7  # a sample is drawn as long as its period
    for sample in trace.select(ph="X", cat="cpu_sample"):
        start, end = pauses[sample["pid"]]
        assert not start + margin_ns < span_ns(trace, sample)[0] < end - margin_ns


def test_a_process_is_awaited_by_its_name(cluster):
    lab = cluster.lab
    shutil.copy("/bin/cat", lab.dir / "raylet")
    command = ["sh", "-c", "echo ready; read line; exec ./raylet"]
    env = {"LOCKSTEP_JOB": "ray"}
    raylets = [lab.spawn(*command, cgroup=cgroup, env=env) for cgroup in cluster.cgroups.values()]
    for raylet in raylets:
        raylet.wait_for_output("ready")
    request = ["--process", "raylet", "--wait-for-target", "10m", "--duration", "50ms"]
    lab.cli("capture", "--id", "late", *request)
    cluster.wait_for_nodes("late", waiting_for="targets")
    for raylet in raylets:
        raylet.send()
    state, _ = cluster.capture("--id", "late")
    assert (state["state"], state["jobs"]) == ("done", ["ray"])
    found = [process["pid"] for node in state["nodes"] for process in node["processes"]]
    assert found == [raylet.pid for raylet in raylets]


@pytest.mark.skipif(Path("/proc/driver/nvidia/gpus").exists(), reason="every node has a GPU here")
@pytest.mark.parametrize(("kind", "node"), [("--gpu-nodes", "a"), ("--cpu-nodes", "b")])
def test_a_sample_takes_nodes_of_its_kind(cluster, kind, node):
    arguments = ["--job", "tick", "--wait-for-target", "60s", "--duration", "50ms"]
    state, _ = cluster.capture(kind, 1, "--metadata", "why=a=b,c", *arguments)
    assert (state["state"], [each["node"] for each in state["nodes"]]) == ("done", [node])
    trace = cluster.lab.trace("tick", capture=state["id"])
    assert (ranks_of(trace), trace.document["why"]) == ({NODES.index(node)}, "a=b,c")


def test_stacks_shows_all_ranks_and_is_not_the_latest_trace(cluster):
    lab = cluster.lab
    state, _ = cluster.capture("--job", "tick", "--duration", "50ms")
    dump = json.loads(lab.cli("stacks", "tick", "--json").stdout)
    threads = [thread for group in dump["groups"] for thread in group["threads"]]
    assert {(thread["node"], thread["tid"]) for thread in threads} >= {
        (node, ticker.pid) for node, ticker in zip(NODES, cluster.tickers, strict=True)
    }
    assert "<module>" in lab.cli("stacks", "tick").stdout
    assert lab.trace("tick").document["lockstep"]["capture"] == state["id"]


def test_restarts_and_a_dead_node(lab, kafka):
    cluster = Cluster(lab, kafka)
    finished, _ = cluster.capture("--id", "finished", "--job", "tick", "--duration", "50ms")
    cluster.begin("cut", "--job", "tick", "--until-stopped")
    cluster.agents["b"].kill()
    now = time.time()
    cluster.send({"version": 1, "id": "old", "nodes": ["b"], "sent": now - 9, "expires": now - 1})
    cluster.agents["b"] = cluster.agent("b")
    cluster.wait_for("cut", lambda state: state["missed"])
    log = lab.cli("stop", "cut", "--wait").stderr
    assert "missed rank 1 on node b: the agent died" in log
    assert "capture cut is partial" in log
    assert cluster.capture("--job", "tick", "--ago", "1s")[0]["state"] == "done"
    assert "old" not in [capture["id"] for capture in cluster.get("captures")["captures"]]

    cluster.agents["b"].kill()
    lab.cli("capture", "--id", "lame", "--job", "tick", "--node", "a", "--until-stopped")
    cluster.wait_for("lame", lambda state: state["nodes"][0]["state"] == "recording")
    cluster.collector.stop()
    assert "nothing is running in" in lab.cli("stop", expect=1).stderr
    cluster.collector = lab.collector(broker=kafka, answer_timeout="500ms")
    lab.cli("stop", "lame")
    cluster.wait_for("lame", lambda state: state["state"] == "done")
    assert cluster.get("capture", id="finished") == finished
    cluster.send({"version": 1, "id": "unheard", "nodes": ["b"], "expires": time.time() + 3600})
    unheard = cluster.wait_for("unheard", lambda state: state["state"] == "failed")
    assert [(miss["node"], miss["code"]) for miss in unheard["missed"]] == [("b", "no_answer")]

    lab.cli("capture", "--id", "dead", "--job", "tick", "--duration", "50ms", expect=None)
    cluster.wait_for("dead", lambda s: s["state"] == "partial" and s["nodes"][0]["stored"])
    state, log = cluster.capture("--id", "dead", "-o", "dead.json")
    assert [(m["node"], m["ranks"], m["code"]) for m in state["missed"]] == [
        ("b", [1], "no_answer")
    ]
    assert log.count("missed rank 1 on node b: its agent did not answer") == 1
    summary = Trace.load(lab.dir / "dead.json").document["lockstep"]
    assert (summary["partial"], summary["missed"]) == (True, state["missed"])


def test_a_request_needs_the_right_to_capture(lab):
    (lab.dir / "tokens").write_text(f"read {TOKEN}\nread,capture {TOKEN}-capture\n")
    collector = lab.collector(tokens="tokens", answer_timeout="100ms")
    command = ["capture", "--job", "train", "--wait", "--collector", collector.url]
    assert "--token-file" in lab.cli(*command, expect=1).stderr
    assert "right to capture" in lab.cli(*command, env={"LOCKSTEP_TOKEN": TOKEN}, expect=1).stderr
    assert not list(lab.data.glob("control/*"))
    done = lab.cli(*command, env={"LOCKSTEP_TOKEN": f"{TOKEN}-capture"}, expect=1)
    assert "no agent answered" in done.stderr
    [file] = lab.data.glob("control/*")
    assert json.loads(file.read_text())["id"] == done.stdout.strip()


def test_a_live_run_takes_requests_without_a_broker(lab):
    lab.require_bpf()
    assert "nothing is running in" in lab.cli("capture", "--job", "x", expect=1).stderr
    assert not lab.data.exists()
    command = ["run", "--data", lab.data, "--job", "live", "--", PYTHON, "-c", TICKER]
    run = lab.spawn(BIN / "lockstep", *command)
    run.wait_for_output("ready")
    done = lab.cli("capture", "--job", "live", "--duration", "100ms", "-o", "live.json.gz")
    summary = Trace.load(lab.dir / "live.json.gz").document["lockstep"]
    assert (summary["capture"], summary["partial"]) == (done.stdout.strip(), False)
    assert summary["end_ns"] - summary["start_ns"] == 10**8

    waiting = lab.spawn(
        BIN / "lockstep", "capture", "--data", lab.data, "--until-stopped", "--wait"
    )
    waiting.wait_for_output("1 node recording")
    run.close_stdin()
    run.wait()
    assert "it ended early" in waiting.wait().stderr


def test_a_capture_switches_device_tracing_on(lab):
    def joined_kernels():
        lab.cli("capture", "--job", "gpu", "--duration", "300ms", "--with-stack", "-o", "gpu.json")
        trace = Trace.load(lab.dir / "gpu.json")
        launched = {event["args"].get("correlation") for event in trace.select(cat="cuda_driver")}
        return [k for k in trace.select(cat="kernel") if k["args"]["correlation"] in launched]

    lab.require_bpf()
    env = {"PYTHONPATH": ROOT / "tests/simgpu", "LOCKSTEP_GPU_MODE": "on-demand"}
    command = ["run", "--data", lab.data, "--job", "gpu", "--", PYTHON, "-c", LAUNCHER]
    run = lab.spawn(BIN / "lockstep", *command, env=env)
    run.wait_for_output("ready")
    assert {kernel["name"] for kernel in wait_until(joined_kernels, "kernels")} == {"gemm"}
    run.close_stdin()
    run.wait()
