"""`lockstep trace` and thread dumps on known events."""

import json
import re
from collections import defaultdict
from decimal import Decimal
from urllib.request import urlopen

import pytest

from harness import Trace
from harness.batches import AWKWARD, MS, START_NS, batch, event, store, total

STACK = "main;step (/src/train.py:12);at::mm"
SHAPE = {"grid": [4, 2, 1], "block": [128, 1, 1]}
OPERATOR = json.dumps({"cat": "cpu_op", "args": {"Input Dims": [[2, 3]]}})


def rank_events(rank):
    """Both ranks use the same pid, device, stream and correlations, as on two equal nodes."""
    events = [
        event("sample", 20 * MS + 7, 10 * MS, "main;b"),
        event("sample", 0, 10 * MS, "main;a"),
        event("sample", 10 * MS - 3, 10 * MS, "main;a"),
        event("sample", 90 * MS, 10 * MS, "main;b"),
        event("blocked", 31 * MS, 50 * MS, "main;sleep"),
        event("runnable", 81 * MS, 2 * MS),
        event("launch", 1001, 999, STACK, name="cuLaunchKernel", correlation=1, **SHAPE),
        event("kernel", 3003, 1, STACK, name=AWKWARD, correlation=1, stream=7, **SHAPE),
        event("launch", 5000, 10, STACK, name="cuGraphLaunch", correlation=2),
        event("copy", 6000, 500, name="Memcpy HtoD", correlation=2, stream=7, bytes=1000),
        event("memset", 7000, 0, name="Memset (Device)", correlation=2, stream=9),
        event("step", 0, 100 * MS, number=41),
        event("action", 2 * MS, 1 * MS, name="inner"),
        event("action", 1 * MS, 4 * MS, name="outer"),
        event("action", 4 * MS, 4 * MS, name=AWKWARD),
        event("operator", 900, 2000, name="aten::mm", detail=OPERATOR),
        event("operator", 9000, 10, name="broken", detail='{"args": '),
        event("pause", 200 * MS, 5 * MS, tid=0),
        event("metadata", 0, name="model", detail=AWKWARD),
        event("metadata", 0, name="traceEvents", detail="mine"),
        event("warning", 0, name="the clock was stepped"),
    ]
    return [one | {"rank": rank, "world_size": 2} for one in events]


@pytest.fixture(scope="module")
def stored(module_lab):
    old = {"capture": "old", "start_ns": START_NS - 60 * 10**9, "last": False}
    unjoined = [
        event("launch", -5, name="cuLaunchKernel", correlation=2**62),
        event("kernel", 9, 1, name="orphan", correlation=3),
    ]
    losses = {"samples_dropped": 3, "launches_dropped": None}
    dump = [
        event("thread", 0, stack=stack, name="blocked", rank=rank, pid=100 + rank)
        for rank, stack in enumerate(["main;all_reduce"] * 3 + ["main;read", "main;all_reduce"])
    ]
    return store(
        module_lab,
        [
            batch("job", unjoined, **old),
            batch("job", [], chunk=2, losses=losses, **old),
            batch("job", rank_events(0), capture="new"),
            batch("job", rank_events(1), capture="new", node="node1"),
            batch("plain", [total("sample", "main", 1)]),
            batch("../solo", [event("sample", 0, MS, "main", rank=-1)], capture="run"),
            batch("stuck", dump, capture="dump"),
        ],
    )


@pytest.fixture(scope="module")
def trace(stored):
    text = stored.cli("trace", "job", "-o", "-").stdout
    return Trace(json.loads(text, parse_float=Decimal))


def slices(trace, rank=0, **fields):
    return [e for e in trace.select(ph="X", **fields) if e["args"]["rank"] == rank]


def extent(trace, one):
    start = trace.document["baseTimeNanoseconds"] + one["ts"] * 1000 - START_NS
    return start, start + one["dur"] * 1000


def test_kernels_are_exact_and_have_their_stacks(trace):
    (kernel,) = slices(trace, rank=1, cat="kernel")
    assert (kernel["name"], kernel["tid"], extent(trace, kernel)) == (AWKWARD, 7, (3003, 3004))
    assert SHAPE.items() <= kernel["args"].items()
    assert kernel["args"]["stack"] == "step (train.py:12)"
    frames, at = [], kernel["sf"]
    while at:
        frames.insert(0, trace.document["stackFrames"][at]["name"])
        at = trace.document["stackFrames"][at].get("parent")
    assert frames == ["main", "step (train.py:12)", "at::mm"]
    assert slices(trace, cat="gpu_memcpy")[0]["args"]["memory bandwidth (GB/s)"] == 2


def test_pids_and_flows_do_not_collide(trace):
    assert sorted(trace.process_names().values()) == [
        "rank 0: GPU 0 (pid 100 on node0)",
        "rank 0: python (pid 100 on node0)",
        "rank 1: GPU 0 (pid 100 on node1)",
        "rank 1: python (pid 100 on node1)",
    ]
    at = {(e["pid"], e["tid"], e["ts"]): e for e in trace.select(ph="X")}
    launches = {e["id"]: at[e["pid"], e["tid"], e["ts"]] for e in trace.select(ph="s")}
    assert len(launches) == len(trace.select(ph="s")) == 4
    assert len(trace.select(ph="f", bp="e")) == 6
    for end in trace.select(ph="f"):
        work, launch = at[end["pid"], end["tid"], end["ts"]]["args"], launches[end["id"]]["args"]
        assert work["correlation"] == launch["correlation"] == end["id"]
        assert (work["rank"], work["cupti correlation"]) == (
            launch["rank"],
            launch["cupti correlation"],
        )


def test_samples_become_a_flame_chart(trace):
    samples = slices(trace, cat="cpu_sample")
    assert [(e["name"], *extent(trace, e), e["args"]["samples"]) for e in samples] == [
        ("main", 0, 30 * MS + 7, 3),
        ("a", 0, 20 * MS + 7, 2),
        ("b", 20 * MS + 7, 30 * MS + 7, 1),
        ("main", 90 * MS, 100 * MS, 1),
        ("b", 90 * MS, 100 * MS, 1),
    ]


def test_every_track_is_named_and_nests(trace):
    tracks = defaultdict(list)
    for one in trace.select(ph="X"):
        tracks[one["pid"], one["tid"]].append(extent(trace, one))
    assert tracks.keys() == trace.thread_names().keys()
    for extents in tracks.values():
        assert not [(a, b) for a in extents for b in extents if a[0] < b[0] < a[1] < b[1]]


def test_the_other_kinds_of_event(trace):
    def names(category):
        return [one["name"] for one in slices(trace, cat=category)]

    assert names("user_annotation") == ["ProfilerStep#41", "outer", "inner", AWKWARD]
    assert names("wait") == ["blocked", "runnable"]
    assert names("capture") == ["paused"]
    assert names("cpu_op") == ["aten::mm", "broken"]
    assert slices(trace, name="aten::mm")[0]["args"]["Input Dims"] == [[2, 3]]
    assert trace.events[-1]["name"] == "Record Window End"


def test_a_sound_capture_says_so(trace):
    summary = trace.document["lockstep"]
    assert (summary["capture"], summary["partial"]) == ("new", False)
    assert summary["broken_invariants"] == summary["losses"] == summary["absent_ranks"] == []
    assert summary["warnings"] == ["the clock was stepped"]
    assert summary["metadata"] == {"model": AWKWARD, "traceEvents": "mine"}
    assert trace.document["model"] == AWKWARD


def test_a_damaged_capture_says_how(stored):
    done = stored.cli("trace", "job", "--capture", "old", "-o", "old.json.gz")
    assert "1 of 3 chunks from node node0 are missing" in done.stderr
    trace = Trace.load(stored.dir / "old.json.gz")
    summary = trace.document["lockstep"]
    assert summary["partial"]
    assert summary["absent_ranks"] == [1]
    assert {breach["kind"]: breach["count"] for breach in summary["broken_invariants"]} == {
        "missing_chunks": 1,
        "unfinished": 1,
        "launches_without_kernels": 1,
        "kernels_without_launches": 1,
    }
    counts = {loss["name"]: loss["count"] for loss in summary["losses"]}
    assert counts == {"samples_dropped": 3, "launches_dropped": None}
    assert not trace.select(cat="ac2g")
    assert all(e["ts"] >= 0 and e["args"]["correlation"] < 2**53 for e in trace.select(ph="X"))


@pytest.mark.parametrize(("path", "prefix"), [("out.json.gz", "out"), ("ranks/", "ranks/job")])
def test_per_rank(stored, trace, path, prefix):
    names = stored.cli("trace", "job", "--per-rank", "-o", path).stdout.split()
    assert names == [f"{prefix}_rank{rank}.trace.json.gz" for rank in (0, 1)]
    for rank, name in enumerate(names):
        part = Trace.load(stored.dir / name)
        assert part.document["distributedInfo"] == {"rank": rank, "world_size": 2}
        assert part.document["baseTimeNanoseconds"] == trace.document["baseTimeNanoseconds"]
        assert len(part.select(ph="X")) == len(slices(part, rank)) == len(slices(trace, rank))


def test_per_rank_into_a_missing_directory(stored):
    done = stored.cli("trace", "job", "--per-rank", "-o", "absent/out", expect=1)
    assert done.stderr.count("\n") == 1
    assert "cannot write absent/out_rankN: No such file" in done.stderr


def test_a_job_name_is_not_a_path(stored):
    done = stored.cli("trace", "../solo", "--per-rank", "-o", "solo/")
    assert done.stdout == "solo/.._solo_rank0.trace.json.gz\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["plain"], "make one with 'lockstep capture --job plain'"),
        (["job", "--capture", "x"], "its latest is 'new'"),
        (["job", "--capture", "old", "--rank", "1"], "no events of rank 1"),
    ],
)
def test_a_refusal_leaves_no_file(stored, arguments, message):
    assert message in stored.cli("trace", *arguments, "-o", "refused.json", expect=1).stderr
    assert not list(stored.dir.glob("*refused*"))


def test_over_http(stored):
    collector = stored.collector()
    for arguments in (["trace", "job", "-o", "-"], ["profile", "plain"]):
        remote = stored.cli(*arguments, "--collector", collector.url).stdout
        assert remote == stored.cli(*arguments).stdout
    with urlopen(f"{collector.url}/api/v1/stacks?job=stuck&format=json") as reply:
        groups = json.load(reply)["groups"]
    assert [(group["ranks"], group["frames"]) for group in groups] == [
        ([3], ["main", "read"]),
        ([0, 1, 2, 4], ["main", "all_reduce"]),
    ]
    with urlopen(f"{collector.url}/api/v1/stacks?job=stuck") as reply:
        text = reply.read().decode()
    assert re.findall(r"^\d.*", text, re.MULTILINE) == [
        "1 thread of rank 3, blocked",
        "4 threads of ranks 0-2,4, blocked",
    ]
    collector.stop()
