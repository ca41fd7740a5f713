"""Device times from liblockstep.so on the simulated GPU, joined to launch stacks."""

import json
import re
from collections import Counter

import pytest

from harness import BUILD, LIBRARY, PYTHON, ROOT, WORKLOADS, Trace, recorded_trace, wait_until
from simgpu import read_log

LINES = WORKLOADS / "gpu_lines.py"
INJECTED = {"CUDA_INJECTION64_PATH": LIBRARY}
CAPTURED = INJECTED | {"LOCKSTEP_CAPTURE": 1}
DRIVER = {"LD_LIBRARY_PATH": BUILD / "tests/simgpu"}
CATEGORIES = {"kernel": "kernel", "gpu_memcpy": "copy", "gpu_memset": "memset"}
GEMM = "void gemm<float>(float*, int)"
STEPS = 40


def frames_of(trace, event):
    frames, key = [], event.get("sf")
    while key:
        frame = trace.document["stackFrames"][key]
        frames.append(frame["name"])
        key = frame.get("parent")
    return frames


def line_of(function, text):
    lines = LINES.read_text().splitlines()
    return f"{function} ({LINES.name}:{1 + next(i for i, s in enumerate(lines) if text in s)})"


def test_eight_ranks_on_two_nodes_make_one_exact_trace(lab, kafka):
    files = [recorded_trace(f"param/dlrm_8rank/worker{rank}_*") for rank in range(8)]
    truth = lab.dir / "truth"
    truth.mkdir()
    lab.collector(broker=kafka)
    nodes = [lab.cgroup(), lab.cgroup()]
    agents = [
        lab.agent("--capture", cgroup=node, job="dlrm", node=f"node{i}", broker=kafka, env=DRIVER)
        for i, node in enumerate(nodes)
    ]
    ranks = [
        lab.spawn(
            *(PYTHON, ROOT / "tests/simgpu/replay.py", "--slowdown=10", file),
            cgroup=nodes[rank // 4],
            env=CAPTURED | {"SIMGPU_LOG": truth, "RANK": rank, "WORLD_SIZE": 8},
        )
        for rank, file in enumerate(files)
    ]
    for process in ranks:
        process.wait()
    for agent in agents:
        agent.stop()
    rank_of = {process.pid: rank for rank, process in enumerate(ranks)}
    log = read_log(truth)
    expected = Counter(
        (rank_of[e["pid"]], e["kind"], e["name"], e["stream"], e["end_ns"] - e["start_ns"])
        for e in log
        if e["kind"] in CATEGORIES.values()
    )
    calls = sum(entry["kind"] == "call" for entry in log)
    assert sum(entry["kind"] == "kernel" for entry in log) > 8 * 200

    lab.catch_up(kafka)
    trace = lab.trace("dlrm")
    work = [event for event in trace.select(ph="X") if event["cat"] in CATEGORIES]
    assert expected == Counter(
        (
            e["args"]["rank"],
            CATEGORIES[e["cat"]],
            e["name"],
            e["args"]["stream"],
            round(e["dur"] * 1000),
        )
        for e in work
    )
    assert len(trace.select(ph="X", cat="cuda_driver")) == calls
    assert len(trace.select(ph="f", cat="ac2g")) == len(work)
    for event in work:
        assert any(frame.startswith("Player.submit (") for frame in frames_of(trace, event)), event


@pytest.fixture(scope="module")
def captured(module_lab):
    """The workload has its own PID namespace, so the library's ids are not the agent's."""
    lab, group = module_lab, module_lab.cgroup()
    agent = lab.agent("--capture", cgroup=group, job="job", env=DRIVER)
    lab.run("unshare", "--pid", "--fork", PYTHON, LINES, STEPS, cgroup=group, env=CAPTURED)
    agent.stop()
    lab.ingest()
    return lab


def test_gpu_profile_shows_device_time_by_python_line(captured):
    profile = captured.profile("job", type="gpu")
    assert profile.under(line_of("forward", "30_000")).at(GEMM).total == 30 * STEPS
    assert profile.under(line_of("backward", "90_000")).at(GEMM).total == 90 * STEPS
    assert not profile.under(re.compile("lockstep_launch_probe|libcupti"))
    batch = profile.under("load_batch")
    assert batch.at("Memcpy HtoD (Pinned -> Device)").total == 7 * STEPS
    assert batch.at("Memset (Device)").total == 2 * STEPS
    assert profile.total == (30 + 90 + 7 + 2 + 3 * 4) * STEPS


def test_one_graph_launch_joins_all_its_kernels(captured):
    graph = captured.profile("job", type="gpu").under("replay_graph")
    assert [graph.at(f'node "{node}"').total for node in range(3)] == [4 * STEPS] * 3
    assert captured.profile("job", type="launch").under("replay_graph").total == STEPS


def test_launches_that_both_sources_see_count_once(captured):
    assert captured.profile("job", type="launch").total == 3 * STEPS + 3
    assert not [name for name in captured.losses("job") if re.search("gpu|launch|cupti", name)]


def test_without_cupti_launches_are_still_counted_and_the_remedy_is_given_once(lab):
    group = lab.cgroup()
    agent = lab.agent("--capture", cgroup=group, job="job", env=DRIVER)
    env = CAPTURED | {"LOCKSTEP_CUPTI": lab.dir / "absent.so"}
    lab.run(PYTHON, LINES, STEPS, "--no-cupti", cgroup=group, env=env)
    agent.stop()
    lab.ingest()
    messages = [line for line in agent.stderr.splitlines() if "CUPTI" in line]
    assert len(messages) == 1
    assert "LOCKSTEP_CUPTI" in messages[0]
    assert lab.losses("job")["gpu_unavailable"] == 1
    assert lab.profile("job", type="launch").total == 3 * STEPS + 3


def test_requested_capture_times_the_device_of_a_running_process(lab):
    group = lab.cgroup()
    options = {"gpu_interval": "100ms", "gpu_window": "10ms", "overhead_budget": "20%"}
    agent = lab.agent(cgroup=group, job="job", **options)
    lab.collector()
    workload = lab.spawn(PYTHON, LINES, 10**9, cgroup=group, env=INJECTED)
    wait_until(lambda: lab.profile("job", type="launch", missing_ok=True), "a window")
    request = {"version": 1, "id": "now", "job": "job", "until_stopped": True, "with_stack": True}
    (lab.dir / "request").write_text(json.dumps(request))
    (lab.dir / "request").rename(lab.data / "control/request.json")
    wait_until(lambda: lab.profile("job", type="gpu", missing_ok=True).at(GEMM), "device time")
    agent.stop()
    workload.kill()

    def trace_with_kernels():
        done = lab.cli("trace", "job", "-o", lab.dir / "now.json", expect=None)
        return not done.returncode and Trace.load(lab.dir / "now.json").select(name=GEMM)

    for kernel in wait_until(trace_with_kernels, "the capture's kernels"):
        assert kernel["dur"] in (30, 90)
    assert lab.profile("job", type="gpu").under("main").at(GEMM)


def test_always_on_windows_scale_to_the_truth(lab):
    """Windows cover under half of the time, so unscaled counts would be far outside the bounds."""
    steps, group = 2500, lab.cgroup()
    options = {"gpu_interval": "100ms", "gpu_window": "40ms", "overhead_budget": "20%"}
    agent = lab.agent(cgroup=group, job="job", **options)
    modes = [{}, INJECTED | {"LOCKSTEP_GPU_MODE": "sampled"}, INJECTED]
    # One at a time, as an agent that must take a rank's CPU slows it during the windows.
    for rank, env in enumerate(modes):
        lab.run(PYTHON, LINES, steps, cgroup=group, env=env | {"RANK": rank})
    agent.stop()
    lab.ingest()
    for rank in range(len(modes)):
        launches = lab.profile("job", type="launch", rank=rank)
        assert launches.total == pytest.approx(3 * steps, rel=0.4)
        assert launches.under("forward").total == pytest.approx(steps, rel=0.4)
    device = lab.profile("job", type="gpu")
    assert device == lab.profile("job", type="gpu", rank=1), "only mode `sampled` uses CUPTI"
    assert device.under("backward").total == pytest.approx(90 * steps, rel=0.4)


def test_always_on_windows_work_with_perf_uprobes(lab):
    group = lab.cgroup()
    agent = lab.agent("--perf-uprobes", cgroup=group, job="job", gpu_interval="200ms")
    lab.collector()
    workload = lab.spawn(PYTHON, LINES, 10**9, cgroup=group)
    wait_until(
        lambda: lab.profile("job", type="launch", missing_ok=True).under("forward"), "a window"
    )
    workload.kill()
    agent.stop()
