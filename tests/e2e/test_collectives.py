"""NCCL's collectives, from the plugin and from probes, and their kernels."""

import re
import sysconfig
from pathlib import Path

import pytest

from harness import BIN, LIBRARY, PYTHON, WORKLOADS, wait_until
from harness.nccl import NcclJob
from simgpu import read_log

PLUGIN = {"NCCL_PROFILER_PLUGIN": LIBRARY}
TIMED = {"CUDA_INJECTION64_PATH": LIBRARY, "LOCKSTEP_CAPTURE": 1}
SOURCES = {
    "plugin": ([], PLUGIN),
    "old plugin": ([], PLUGIN | {"SIMGPU_NCCL_PROFILER": 4}),
    "probes": ([], {}),
    "perf probes": (["--perf-uprobes"], {}),
}
STEPS = 5


def table_row(text, name):
    return re.search(rf"^(.*)  {name}$", text, re.M)[1].split()


def finish(lab, agent, job):
    job.stop()
    agent.stop()
    lab.ingest()


@pytest.mark.parametrize("source", SOURCES)
def test_each_call_is_seen_once_and_joined_to_its_kernel(lab, source):
    arguments, env = SOURCES[source]
    size = 2 if arguments else 4
    cgroup = lab.cgroup()
    job = NcclJob(lab, cgroup, size, TIMED | env)
    agent = lab.agent("--capture", *arguments, cgroup=cgroup, job="j", log_level="debug")
    job.load(agent)
    job.run(f"connect(); train({STEPS})")
    finish(lab, agent, job)

    trace, names = lab.trace("j"), set()
    for rank, process in enumerate(job.ranks):
        truth = read_log(job.truth, "collective", process.pid)
        calls = trace.slices("collective", rank)
        assert [
            (
                e["name"],
                *map(e["args"].get, ("Group rank", "Group size", "bytes", "dtype")),
                e["args"].get("Seq", -1),
            )
            for e in calls
        ] == [(t["name"], t["rank"], t["size"], t["bytes"], "Float", t["sequence"]) for t in truth]
        names |= {
            (t["communicator"], e["args"]["Process Group Name"])
            for t, e in zip(truth, calls, strict=True)
        }
        assert all(";train (" in e["args"]["stack"] for e in calls)
        assert calls[2]["args"]["Dst Rank"] == (rank + 1) % size
        assert calls[3]["args"]["Src Rank"] == (rank - 1) % size

        kernels = [e for e in trace.slices("kernel", rank) if e["name"].startswith("nccl")]
        keys = ("Collective name", "Seq", "In msg nelems", "Out msg nelems")
        assert [tuple(map(e["args"].get, keys)) for e in kernels] == [
            row
            for step in range(STEPS)
            for row in (
                ("all_gather", step, 1000, 1000 * size // 2),
                ("allreduce", 3 * step, 250_000, 250_000),
                ("coalesced", None, 500, 500),
                ("allreduce", 3 * step + 1, 30, 30),
            )
        ]
        args, algorithm = kernels[1]["args"], 1000 / kernels[1]["dur"]
        assert args["algorithm bandwidth (GB/s)"] == pytest.approx(algorithm, rel=1e-4)
        assert args["bus bandwidth (GB/s)"] == pytest.approx(
            algorithm * 2 * (size - 1) / size, rel=1e-4
        )
        assert args.get("algorithm") == ("RING/LL128" if env else None)
    assert len(names) == len({truth for truth, _ in names}) == len({ours for _, ours in names}) == 3
    assert not [name for name in lab.losses("j") if name.startswith("collective")]

    world = calls[1]["args"]["Process Group Name"]
    row = table_row(lab.cli("profile", "j", "--type=gpu").stdout, f"AllReduce on nccl {world}")
    assert row[:3] == [
        str(3 * STEPS * size),
        f"{1.00012 * STEPS * size:.3f}",
        str(2 * STEPS * size),
    ]
    assert row[-1] == str(size)


def test_the_plugin_keeps_count_at_5000_a_second_and_across_agents(lab):
    cgroup = lab.cgroup()
    job = NcclJob(lab, cgroup, 2, PLUGIN)
    job.run("load(); connect(); flood(13_000, 100_000)")  # more than its ring holds
    agent = lab.agent("--capture", cgroup=cgroup, job="j", log_level="debug")
    for rank in job.ranks:
        agent.wait_for_output(f"process {rank.pid} has the NCCL plugin")
    job.run("flood(10_000, 5000)")
    finish(lab, agent, job)

    trace = lab.trace("j")
    calls = [trace.slices("collective", rank) for rank in range(2)]
    for own in calls:
        assert [event["args"]["Seq"] for event in own] == list(range(13_000, 23_000))
    assert len({event["args"]["Process Group Name"] for own in calls for event in own}) == 1
    assert "collectives_dropped" not in lab.losses("j")


def test_probes_that_come_late_claim_no_name_and_no_number(lab):
    cgroup = lab.cgroup()
    job = NcclJob(lab, cgroup, 2)
    job.run("load(); connect(); train(1)")
    agent = lab.agent("--capture", cgroup=cgroup, job="j")
    job.run("train(1)")
    finish(lab, agent, job)

    calls = lab.trace("j").slices("collective", 1)
    assert len(calls) == 6
    assert not any({"Seq", "Process Group Name"} & event["args"].keys() for event in calls)
    assert {"sequence unknown": True, "Group rank": 1, "Group size": 2}.items() <= calls[1][
        "args"
    ].items()
    assert ";train (" in calls[1]["args"]["stack"]
    assert lab.losses("j")["collectives_unnumbered"] == 8


def test_calls_that_do_not_fit_the_budget_are_sampled_and_lose_their_numbers(lab):
    cgroup = lab.cgroup()
    lab.collector()
    job = NcclJob(lab, cgroup, 1)
    agent = lab.agent(cgroup=cgroup, job="j", log_level="debug", gpu_interval="100ms")
    job.load(agent)
    job.run("connect()")

    def flooded(condition):
        job.run("flood(5000, 1_000_000)")
        return condition()

    wait_until(lambda: flooded(lambda: "so they are sampled" in agent.stderr), "sampling")
    wait_until(lambda: flooded(lambda: "collectives_unnumbered" in lab.losses("j")), "a window")


def test_run_offers_the_plugin_unless_the_user_has_one(lab):
    lab.require_bpf()
    command = [
        BIN / "lockstep",
        "run",
        "--data",
        lab.data,
        "--",
        "printenv",
        "NCCL_PROFILER_PLUGIN",
    ]
    offered = lab.run(*command, env={"NCCL_PROFILER_PLUGIN": None}).stdout
    assert Path(offered.split()[0]).samefile(LIBRARY)
    assert lab.run(*command, env={"NCCL_PROFILER_PLUGIN": "none"}).stdout.split()[0] == "none"


def test_arguments_of_the_real_library(lab):
    library = Path(sysconfig.get_path("purelib")) / "nvidia/nccl/lib/libnccl.so.2"
    if not library.exists():
        pytest.skip("needs the libnccl that PyTorch's CUDA build installs")
    cgroup = lab.cgroup()
    process = lab.spawn(PYTHON, WORKLOADS / "real_nccl.py", library, cgroup=cgroup)
    process.wait_for_output("ready")
    agent = lab.agent("--capture", cgroup=cgroup, job="j", log_level="debug")
    process.send(agent.wait_for_output(r"rank at offset ([1-9]\d*)")[1])
    process.wait()
    agent.stop()
    lab.ingest()

    calls = sorted(lab.trace("j").select(ph="X", cat="collective"), key=lambda event: event["ts"])
    peers = [
        next((e["args"][k] for k in ("root", "Dst Rank", "Src Rank") if k in e["args"]), None)
        for e in calls
    ]
    assert [(e["name"], e["args"]["dtype"], e["args"]["bytes"]) for e in calls] == [
        ("AllReduce", "Half", 10 << 32),
        ("AllGather", "Double", 808),
        ("ReduceScatter", "BFloat16", 204),
        ("Broadcast", "Half", 206),
        ("Broadcast", "Half", 208),
        ("Reduce", "Half", 210),
        ("AlltoAll", "Half", 212),
        ("Gather", "Half", 214),
        ("Scatter", "Half", 216),
        ("Send", "Half", 218),
        ("Recv", "Half", 220),
    ]
    assert peers == [None, None, None, 1, 2, 4, None, 5, 6, 7, 0]
    assert {(e["args"]["Group rank"], e["args"]["Group size"]) for e in calls} == {(3, 8)}
