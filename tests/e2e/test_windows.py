"""Which processes and which calls the always-on GPU windows probe, and what they stand for."""

import re
import time

from harness import wait_until
from harness.console import Console

WINDOWS = {"gpu_interval": "20ms", "overhead_budget": "50%", "log_level": "debug"}
FORK = """
gpu = Gpu()
worker = os.fork()
if not worker: signal.pause()
"""
COPY = """
def copy():
    while True:
        gpu.cuda.cuMemcpyDtoD_v2(None, None, ctypes.c_size_t(1))
        threading.Event().wait(0.001)
threading.Thread(target=copy, daemon=True).start()
"""


def start(lab):
    group = lab.cgroup()
    agent = lab.agent(cgroup=group, job="job", **WINDOWS)
    return agent, Console(lab, group, CUDA_INJECTION64_PATH=None, SIMGPU_LOG=None)


def windows(agent, pid):
    return agent.stderr.count(f"probing libcuda.so.1 in process {pid}\n")


def wait_for_windows(agent, pid, more):
    wanted = windows(agent, pid) + more
    agent.wait_for(lambda: windows(agent, pid) >= wanted, f"{more} more windows")


def test_a_forked_worker_that_launches_nothing_is_seldom_probed(lab):
    agent, console = start(lab)
    worker = console.run(FORK).ask("worker")
    agent.wait_for(lambda: windows(agent, worker), "the worker's first window")
    wait_for_windows(agent, console.process.pid, 80)
    agent.stop()
    assert windows(agent, worker) < windows(agent, console.process.pid) / 2


def test_a_rare_blocking_call_is_found_and_then_probed_in_every_window(lab):
    def latest_attachments():
        return re.findall(r"for (rare|blocking) calls of", agent.stderr)[-40:]

    agent, console = start(lab)
    lab.collector()
    console.run("gpu = Gpu()").run(COPY)
    wait_until(
        lambda: lab.profile("job", type="sync", missing_ok=True).at("cuMemcpyDtoD_v2").total,
        "the call",
    )
    agent.wait_for(lambda: latest_attachments().count("rare") == 20, "ten whole windows in a row")


def test_no_window_stands_for_the_time_in_mode_off(lab):
    agent, console = start(lab)
    lab.collector(answer_timeout="120s")
    began = time.monotonic_ns()
    console.run("gpu = Gpu()")
    wait_for_windows(agent, console.process.pid, 3)
    lab.cli("mode", "off", "--timeout", "120s")
    off_ns = time.monotonic_ns()
    time.sleep(1)  # the stretch under test
    off_ns = time.monotonic_ns() - off_ns
    lab.cli("mode", "default", "--timeout", "120s")
    wait_for_windows(agent, console.process.pid, 3)
    agent.stop()
    accounted_ns = sum(map(int, re.findall(r"stand for (\d+) ns", agent.stderr)))
    assert 0 < accounted_ns <= time.monotonic_ns() - began - off_ns
