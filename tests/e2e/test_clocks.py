"""Nodes with wrong clocks come out on one, and their collectives are linked."""

import gzip
import json
import random
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal

import pytest

from harness.batches import MS, START_NS, batch, event, store
from harness.paths import recorded_trace

US = 1000
TARGET_NS = 50 * US
STEP_NS, STEPS, STEPS_PER_CHUNK = 100 * MS, 100, 25
BOOT_NS = START_NS - 3600 * 10**9


@dataclass
class Node:
    rank: int
    offset_ns: int = 0
    drift: float = 0
    step_ns: int = 0  # its wall clock is set before its third chunk
    error_ns: int = 0
    groups: tuple = ("world",)
    operation: str = "AllReduce"
    numbered: bool = True

    def read(self, ns):
        return ns + self.offset_ns + round(ns * self.drift)

    def events(self, step, dice):
        """A mark at the same true time on every node, and a collective that each joins late."""
        yield event("kernel", self.read(step * STEP_NS), US, name=f"mark {step}", stream=7)
        for group in self.groups:
            end = step * STEP_NS + 50 * MS + len(group) * MS + dice.randrange(7 * US)
            end += dice.randrange(30 * MS) * (self.operation != "AllReduce")
            start = self.read(end - dice.randrange(100 * US, 900 * US))
            times = start, self.read(end) - start
            ids = {"correlation": 100 * step + len(group), "stream": 9}
            number = step if self.numbered else -1
            detail = json.dumps({"backend": "nccl", "communicator": group})
            yield event("kernel", *times, name=f"nccl {group} {step}", **ids)
            yield event(
                "transfer", *times, name=self.operation, number=number, detail=detail, **ids
            )

    def chunks(self, job):
        dice = random.Random(self.rank)
        for chunk, first in enumerate(range(0, STEPS, STEPS_PER_CHUNK)):
            steps = range(first, first + STEPS_PER_CHUNK)
            stepped_ns = self.step_ns * (chunk >= 2)
            yield batch(
                job,
                [one | {"rank": self.rank} for step in steps for one in self.events(step, dice)],
                node=f"node{self.rank}",
                capture=job,
                chunk=chunk,
                last=steps.stop == STEPS,
                start_ns=START_NS + stepped_ns,
                monotonic_offset_ns=BOOT_NS + stepped_ns,
                clock_error_ns=self.error_ns,
            )


JOBS = {
    "skewed": [
        Node(0),
        Node(1, 500 * MS, 50e-6),
        Node(2, -500 * MS, -50e-6),
        Node(3, 123_456, 20e-6, step_ns=-2000 * MS),
        Node(4, -7 * MS, step_ns=300 * MS),
    ],
    "chain": [
        Node(0, -400 * MS, -25e-6, step_ns=400 * MS, groups=("a",)),
        Node(1, 500 * MS, 25e-6, groups=("bb",)),
        Node(2, 30 * MS, 10e-6, groups=("a", "bb")),
    ],
    "pipeline": [Node(r, r * 9 * MS, operation="Send", error_ns=10 * MS) for r in range(2)],
    "broadcast": [Node(r, r * 9 * MS, operation="Broadcast") for r in range(2)],
    "unnumbered": [Node(r, r * 9 * MS, numbered=False) for r in range(2)],
    "kept": [Node(0, 500 * MS), Node(1, error_ns=MS)],
}


@pytest.fixture(scope="module")
def stored(module_lab):
    chunks = [one for job, nodes in JOBS.items() for node in nodes for one in node.chunks(job)]
    return store(module_lab, chunks)


def parse(text):
    return json.loads(text, parse_float=Decimal)


def export(lab, job, *arguments):
    return parse(lab.cli("trace", job, *arguments, "-o", "-").stdout)


def kernels(*documents):
    """(Unix start, Unix end, event) of each."""
    for document in documents:
        for one in document["traceEvents"]:
            if one.get("cat") == "kernel":
                start = document.get("baseTimeNanoseconds", 0) + one["ts"] * US
                yield start, start + one["dur"] * US, one


def marks(*documents):
    times = defaultdict(list)
    for start, _, one in kernels(*documents):
        if one["name"].startswith("mark"):
            times[one["name"]].append(start)
    assert len(times) == STEPS
    return times


def disagreement(*documents):
    return max(max(times) - min(times) for times in marks(*documents).values())


@pytest.mark.parametrize("job", ["skewed", "chain"])
def test_ranks_agree_and_the_trace_says_how_well(stored, job):
    document = export(stored, job)
    summary = document["lockstep"]
    assert disagreement(document) <= summary["clocks"]["uncertainty_ns"] <= 2 * TARGET_NS
    assert disagreement(document) <= TARGET_NS
    assert [process["rank"] for process in summary["processes"]] == list(range(len(JOBS[job])))
    assert summary["warnings"] == []
    for node, clock in zip(JOBS[job], summary["clocks"]["nodes"], strict=True):
        assert clock["basis"] == ("collectives" if node.rank else "reference")
        assert float(clock["drift_ppm"]) == pytest.approx(
            (node.drift - JOBS[job][0].drift) * 1e6, abs=2
        )
        assert [step["size_ns"] for step in clock["steps"]] == [node.step_ns] * bool(node.step_ns)


def test_files_of_single_ranks_are_on_the_same_clock(stored):
    merged = export(stored, "skewed")
    paths = stored.cli("trace", "skewed", "--per-rank", "-o", "ranks/").stdout.split()
    parts = [parse(gzip.decompress((stored.dir / path).read_bytes())) for path in paths]
    assert marks(*parts) == marks(merged)
    assert marks(export(stored, "skewed", "--rank", "2")) == marks(parts[2])


def test_own_clocks(stored):
    document = export(stored, "skewed", "--own-clocks")
    assert marks(document)["mark 0"][:3] == [START_NS + ms * MS for ms in (0, 500, -500)]
    assert document["lockstep"]["clocks"]["uncertainty_ns"] is None


def test_the_reference_is_a_clock_that_a_time_service_keeps(stored):
    document = export(stored, "kept")
    assert document["lockstep"]["clocks"]["reference"] == "node1"
    assert abs(marks(document)["mark 0"][0] - START_NS) <= TARGET_NS


@pytest.mark.parametrize(
    ("job", "matched", "uncertainty_ns"),
    [("pipeline", 0, 20 * MS), ("broadcast", STEPS, None), ("unnumbered", 0, None)],
)
def test_other_kernels_move_no_clock(stored, job, matched, uncertainty_ns):
    done = stored.cli("trace", job, "-o", "-")
    document = parse(done.stdout)
    assert disagreement(document) == 9 * MS
    assert document["lockstep"]["collectives"]["matched"] == matched
    assert document["lockstep"]["clocks"]["uncertainty_ns"] == uncertainty_ns
    assert ("may not compare" in done.stderr) == (uncertainty_ns is None)


@pytest.mark.parametrize("arguments", [[], ["--own-clocks"]])
def test_links_follow_numbers_and_not_times(stored, arguments):
    document = export(stored, "skewed", *arguments)
    at = {(one["pid"], one["tid"], one["ts"]): one for *_, one in kernels(document)}
    chains = defaultdict(list)
    for one in sorted(document["traceEvents"], key=lambda one: one["ts"]):
        if one.get("cat") == "same_collective":
            chains[one["id"]].append((one["ph"], at[one["pid"], one["tid"], one["ts"]]))
    assert len(chains) == STEPS
    for chain in chains.values():
        assert "".join(phase for phase, _ in chain) == "stttf"
        assert len({(one["name"], one["args"]["collective id"]) for _, one in chain}) == 1


def test_real_ranks_with_planted_skew(lab):
    originals = sorted(recorded_trace("param/dlrm_8rank").iterdir())
    (lab.dir / "skewed").mkdir()
    truth = []
    for rank, path in enumerate(originals):
        document = json.loads(gzip.decompress(path.read_bytes()))
        truth += sorted((rank, int(start)) for start, *_ in kernels(document))
        first = min(one["ts"] for one in document["traceEvents"])
        offset_us, drift = (0, 0) if rank == 0 else ((-1) ** rank * 500_000 * rank // 7, 50e-6)
        document["baseTimeNanoseconds"] = (first + offset_us) * US
        for one in document["traceEvents"]:
            one["ts"] = round((one["ts"] - first) * (1 + drift), 3)
        (lab.dir / "skewed" / f"{rank}.json").write_text(json.dumps(document))
    lab.cli("import", "--job", "skewed", "skewed")
    lab.cli("import", "--job", "true", *originals)

    def starts(document):
        return sorted((one["args"]["rank"], start) for start, _, one in kernels(document))

    assert starts(export(lab, "true")) == truth
    document = export(lab, "skewed")
    errors = [got - true for (_, got), (_, true) in zip(starts(document), truth, strict=True)]
    assert (
        max(errors) - min(errors) <= document["lockstep"]["clocks"]["uncertainty_ns"] <= TARGET_NS
    )
    assert document["lockstep"]["collectives"] == {"matched": 8, "unmatched": 0}


def test_real_sends_and_receives_are_no_anchors(lab):
    lab.cli("import", "--job", "j", recorded_trace("HolisticTraceAnalysis/trace_filter"))
    summary = export(lab, "j")["lockstep"]
    assert [(n["anchors"], n["added_ns"]) for n in summary["clocks"]["nodes"]] == [(0, 0)] * 2
    assert summary["collectives"]["matched"] == 0


def write_ranks(lab, clocks, first_steps=(0, 0)):
    """Kineto files of unnumbered all-reduces. A clock is a function from true microseconds."""
    for rank, (clock, first_step) in enumerate(zip(clocks, first_steps, strict=True)):
        where = {"ph": "X", "pid": 0, "tid": 7, "cat": "kernel", "args": {"stream": 7}, "dur": 10}
        step = {"pid": 5, "tid": 5, "cat": "user_annotation", "args": {}, "ts": clock(0)}
        events = [where | step | {"name": f"ProfilerStep#{first_step}"}]
        for index in range(STEPS):
            ts = clock(index * STEP_NS // US)
            events.append(where | {"name": f"mark {index}", "ts": ts})
            events.append(
                where | {"name": "ncclDevKernel_AllReduce_Sum_f32_RING_LL", "ts": ts + 20}
            )
        document = {"distributedInfo": {"rank": rank, "world_size": 2}, "traceEvents": events}
        (lab.dir / f"{rank}.json").write_text(json.dumps(document))
    lab.cli("import", "--job", "j", "0.json", "1.json")
    return export(lab, "j")


def test_a_step_inside_an_imported_file(lab):
    document = write_ranks(
        lab, [lambda us: 10**9 + us, lambda us: 10**9 + us * 1.00005 + 400_000 * (us > 4.2e6)]
    )
    (step,) = document["lockstep"]["clocks"]["nodes"][1]["steps"]
    assert step["size_ns"] == pytest.approx(400 * MS, abs=TARGET_NS)
    assert "(rank 1) jumped by 400.0" in document["lockstep"]["warnings"][0]
    assert disagreement(document) <= TARGET_NS


def test_files_of_different_steps_are_not_matched(lab):
    document = write_ranks(lab, [lambda us: us, lambda us: us + 10**7], first_steps=(4, 5))
    assert document["lockstep"]["collectives"] == {"matched": 0, "unmatched": 2 * STEPS}
    assert disagreement(document) == 10**10
