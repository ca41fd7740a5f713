"""Collectives of real PyTorch on the CPU, and steps that no code marks."""

import gzip
import json
import re
import zlib
from itertools import pairwise

import pytest

from harness import BUILD, LIBRARY, PYTHON, WORKLOADS, DdpJob, recorded_trace, wait_until
from harness.marks import WITH_PACKAGE
from harness.nccl import NcclJob


def inside(step, events):
    """Half a nanosecond keeps rounding out of it."""
    start = step["ts"] - 0.0005
    return [event for event in events if start <= event["ts"] < start + step["dur"]]


def has_steps(lab, job, rank):
    return "[step]" in lab.cli("profile", job, "--rank", rank, expect=None).stdout


def test_each_of_gloos_collectives(lab):
    cgroup, rendezvous = lab.cgroup(), (lab.dir / "rendezvous").as_uri()
    command = [PYTHON, WORKLOADS / "gloo_calls.py", rendezvous]
    ranks = [
        lab.spawn(
            *command, cgroup=cgroup, env={"RANK": rank, "WORLD_SIZE": 2, "GLOO_SOCKET_IFNAME": "lo"}
        )
        for rank in range(2)
    ]
    for rank in ranks:
        rank.wait_for_output("ready")
    agent = lab.agent("--capture", cgroup=cgroup, job="j")
    for rank in ranks:
        rank.send()
    for rank in ranks:
        rank.wait()
    agent.stop()
    lab.ingest()

    trace = lab.trace("j")
    for rank in range(2):
        calls = trace.slices("collective", rank)
        keys = ("Process Group Name", "Seq", "dtype", "bytes")
        assert [(e["name"], *map(e["args"].get, keys)) for e in calls] == [
            ("AllReduce", "0", 0, "Double", 96),
            ("AllReduce", "1", 0, "Long", 8),
            ("Broadcast", "0", 1, "BFloat16", 10),
            ("AllGather", "0", 2, "Float", 24),
            ("Reduce", "0", 3, "Float", 28),
            ("Gather", "0", 4, "Float", 32),
            ("Scatter", "0", 5, "Float", 36),
            ("AlltoAll", "0", 6, "Float", 40),
            ("Recv" if rank else "Send", "0", None, "Float", 44),
            ("Barrier", "0", 7, None, None),
        ]
        assert {(e["args"]["Group rank"], e["args"]["Group size"]) for e in calls} == {(rank, 2)}
        assert all("gloo_calls.py" in e["args"]["stack"] for e in calls)


def test_an_unchanged_ddp_job_can_be_captured_by_steps(lab):
    cgroup = lab.cgroup()
    collector = lab.collector(answer_timeout="120s")
    job = DdpJob(lab, "j", [cgroup], env={"LOCKSTEP_LIBRARY": None})
    job.wait_for_steps(3)
    lab.agent(cgroup=cgroup, job="j")
    wait_until(lambda: all(has_steps(lab, "j", rank) for rank in range(2)), "steps")
    lab.cli("capture", "--collector", collector.url, "--job=j", "--steps=3", "--wait")
    job.stop()

    trace = lab.trace("j")
    steps = [trace.steps(rank) for rank in range(2)]
    assert [step["name"] for step in steps[0]] == [step["name"] for step in steps[1]]
    assert [step["args"]["source"] for step in steps[0]] == ["inferred"] * 3
    contents = [
        [
            [
                (e["args"]["Seq"], e["args"]["bytes"])
                for e in inside(step, trace.slices("collective", rank))
            ]
            for step in own
        ]
        for rank, own in enumerate(steps)
    ]
    assert contents[0] == contents[1]
    for calls in contents[0]:
        # The loop has one vote, on whether to stop, and the rest are gradients.
        assert [size for _, size in calls].count(8) == 1 < len(calls)
    assert re.search(r" 2  AllReduce on gloo 0$", lab.cli("profile", "j").stdout, re.M)


def test_marks_win(lab):
    cgroup = lab.cgroup()
    job = NcclJob(lab, cgroup, 1, WITH_PACKAGE | {"LOCKSTEP_CAPTURE": 1})
    agent = lab.agent("--capture", cgroup=cgroup, job="j", log_level="debug")
    job.load(agent)
    collector = lab.collector()
    job.run("import lockstep; connect()")
    wait_until(lambda: job.run("lockstep.step()") or has_steps(lab, "j", 0), "a marked step")
    job.run("for _ in range(10): train(3, 0.03); lockstep.step()")
    job.stop()
    agent.stop()
    collector.stop()
    assert {step["args"].get("source") for step in lab.trace("j").steps(0)} == {None}


@pytest.mark.parametrize("injected", [False, True])
def test_launches_give_steps_where_there_are_no_collectives(lab, injected):
    cgroup = lab.cgroup()
    library = {"CUDA_INJECTION64_PATH": LIBRARY, "LOCKSTEP_CAPTURE": 1}
    job = NcclJob(lab, cgroup, 1, library if injected else {})
    agent = lab.agent("--capture", cgroup=cgroup, job="j", log_level="debug")
    job.load(agent)
    job.run("compute(80, 0.02)")
    job.stop()
    agent.stop()
    lab.ingest()

    trace = lab.trace("j")
    launches = [e for e in trace.slices("cuda_driver", 0) if e["name"] == "cuLaunchKernel"]
    steps = trace.steps(0)
    assert len(steps) >= 10
    assert {len(inside(step, launches)) for step in steps} == {12}


def test_a_capture_by_steps_finds_them_in_launches_each_time(lab):
    cgroup = lab.cgroup()
    lab.collector(answer_timeout="120s")
    job = NcclJob(lab, cgroup, 1)
    job.run("load()")
    job.ranks[0].send("compute(10**9, 0.02)")
    lab.agent(cgroup=cgroup, job="j")
    for name, patience in (("first", ["--wait-for-target=120s"]), ("second", [])):
        request = ["capture", "--job=j", "--steps=3", "--wait"]
        assert "--wait-for-target" in lab.cli(*request, "--wait-for-target=0s", expect=1).stderr
        lab.cli(*request, "--id", name, *patience)
        trace = lab.trace("j", capture=name)
        launches = [e for e in trace.slices("cuda_driver", 0) if e["name"] == "cuLaunchKernel"]
        assert [len(inside(step, launches)) for step in trace.steps(0)] == [12] * 3


def recorded_steps(pattern, wanted):
    """The kernels of each whole step that a real trace marks, as (launch time, symbol)."""
    with gzip.open(recorded_trace(pattern), "rt") as file:
        events = [e for e in json.load(file)["traceEvents"] if e.get("ph") == "X"]
    called = {
        e["args"].get("correlation"): e["ts"]
        for e in events
        if e.get("cat", "").lower() in {"runtime", "cuda_runtime", "cuda_driver"}
    }
    kernels = sorted(
        (called[e["args"]["correlation"]], zlib.crc32(repr(wanted(e)).encode()))
        for e in events
        if e.get("cat", "").lower() == "kernel" and e["args"]["correlation"] in called and wanted(e)
    )
    marks = [e for e in events if e["name"].startswith("ProfilerStep#") and "gpu" not in e["cat"]]
    starts = [*sorted(e["ts"] for e in marks), float("inf")]
    return [[k for k in kernels if start <= k[0] < end] for start, end in pairwise(starts)]


def shape(kernel):
    return [kernel["args"][key] for key in ("grid", "block", "shared memory")]


def collective(kernel):
    return kernel["name"].startswith("nccl") and (
        kernel["name"],
        kernel["args"].get("In msg nelems"),
    )


@pytest.mark.parametrize(
    ("pattern", "kind"),
    [
        ("kineto/resnet50_num_workers_0/*", "launches"),
        ("kineto/resnet50_num_workers_4/*", "launches"),
        ("HolisticTraceAnalysis/ns_resolution_trace/*", "launches"),
        ("HolisticTraceAnalysis/nccl_parser_config/*", "launches"),
        ("HolisticTraceAnalysis/nccl_parser_config/*", "collectives"),
        ("TraceLens/h100/*", "launches"),
    ],
)
def test_the_period_of_a_real_job_is_its_marked_step(lab, pattern, kind):
    """A recording is only a few steps long, so it is played several times over."""
    steps = recorded_steps(pattern, shape if kind == "launches" else collective)
    calls = [call for step in steps for call in step]
    first, span = calls[0][0], calls[-1][0] - calls[0][0] + 1
    sequence = lab.dir / "sequence"
    sequence.write_text(
        "".join(
            f"{int((time - first + turn * span) * 1000) + 1} {symbol}\n"
            for turn in range(max(10, int(3e6 / span)))
            for time, symbol in calls
        )
    )
    with sequence.open() as stdin:
        found = lab.run(BUILD / "tests/steps/find_steps", kind, stdin=stdin).stdout.splitlines()
    assert {int(line.split()[0]) for line in found} == {len(step) for step in steps}
    assert len(found) >= 5 * len(steps)
