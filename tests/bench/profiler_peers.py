"""What it costs to profile a minute of training: lockstep, perf and py-spy."""

import re
import sys
import time
from pathlib import Path
from typing import NamedTuple

from meters import accounted_ns, bpf_maps_mb, compare, cpu_ns, measure, require, resident_mb, show

from harness import BIN, PYTHON, WORKLOADS, Profile

HZ, TRAINING_S = 99, 60
TRAIN = (PYTHON, WORKLOADS / "train_transformer.py")
THREAD_ROOT = re.compile(r"\b(_start|__libc_start_main\w*|(__)?clone3?|start_thread)\b")
PY_SPY_ROOT = re.compile(r"0x\w+ \(libc\.so\.6\)|<module> \(train_transformer")


class Result(NamedTuple):
    cpu_s: float
    memory_mb: float
    samples: int
    whole_percent: float


class Session:
    """A profiler that has started the training. All but the training counts as its cost."""

    status = 0

    def __init__(self, lab):
        self.lab, self.cgroup = lab, lab.cgroup()
        self.path = lab.dir / f"profile{len(lab.processes)}"
        self.process = lab.spawn(*self.record(), *TRAIN, cgroup=self.cgroup)
        self.process.wait_for_output("^ready")
        python = Path(PYTHON).resolve()
        (pid,) = (p for p in self.cgroup.pids() if Path(f"/proc/{p}/exe").resolve() == python)
        lab.cgroup().join(pid)
        self.imports_s = cpu_ns(pid) / 1e9

    def train(self):
        self.process.send("serial")

    def stop(self):
        self.recording_mb = sum(resident_mb(p) + bpf_maps_mb(p) for p in self.cgroup.pids())
        self.process.send("pause")
        self.process.close_stdin()

    def result(self):
        self.process.wait(self.status)
        output = self.path.with_suffix(".txt")
        reading_mb = 0
        if argv := self.read():
            with output.open("w") as file:
                reading_mb = measure(self.lab, *argv, cgroup=self.cgroup, stdout=file)[2]
        cpu_s = self.cgroup.cpu_seconds() - self.imports_s + self.in_job_s()
        samples, whole = self.count(output)
        return Result(cpu_s, max(self.recording_mb, reading_mb), samples, 100 * whole / samples)

    def read(self):
        """The command that turns the recording into named stacks, if it takes one."""

    def in_job_s(self):
        """What it takes of the job's own threads. A peer is not charged for that."""
        return 0


class Lockstep(Session):
    def record(self):
        return BIN / "lockstep", "run", "--data", self.path, "--job", "train", "--"

    def read(self):
        return BIN / "lockstep", "profile", "--data", self.path, "train", "--format", "collapsed"

    def in_job_s(self):
        return accounted_ns(self.lab, "train", "--data", self.path) / 1e9

    def count(self, output):
        profile = Profile.parse(output.read_text())
        return profile.total, profile.whole().total


class Perf(Session):
    """Without the build-id cache, BPF's side band or inlined frames, which all cost extra."""

    def record(self):
        thrift = ("--no-buildid", "--no-buildid-cache", "--no-bpf-event")
        sampling = ("-e", "cpu-clock", "-F", HZ, "--call-graph", self.call_graph)
        return "perf", "record", *thrift, *sampling, "-o", self.path, "--"

    def read(self):
        return "perf", "script", "--no-inline", "-i", self.path

    def count(self, output):
        stacks = output.read_text(errors="replace").strip().split("\n\n")
        return len(stacks), sum(bool(THREAD_ROOT.search(s.rpartition("\n")[2])) for s in stacks)


class PerfFramePointers(Perf):
    name, call_graph = "perf, frame pointers", "fp"


class PerfDwarf(Perf):
    name, call_graph = "perf, DWARF", "dwarf"


class PySpy(Session):
    name = "py-spy --native"
    status = None  # it fails if it finds its child gone, after writing the profile

    def record(self):
        output = ("--format", "raw", "-o", self.path.with_suffix(".txt"))
        return Path(sys.executable).with_name("py-spy"), "record", "-n", "-r", HZ, *output, "--"

    def count(self, output):
        """It has no name for the C library's start, and leaves that out in some stacks."""
        lines = [line.rsplit(" ", 1) for line in output.read_text().splitlines()]
        whole = sum(int(count) for stack, count in lines if PY_SPY_ROOT.match(stack))
        return sum(int(count) for _, count in lines), whole


def side_by_side(lab, *kinds):
    """Each profiles a training of its own, on one thread, during the same minute."""
    sessions = [kind(lab) for kind in kinds]
    for session in sessions:
        session.train()
    time.sleep(TRAINING_S)
    for session in sessions:
        session.stop()
    return [session.result() for session in sessions]


def against_profilers(lab):
    require("perf")
    lab.require_bpf()
    peers = (PerfFramePointers, PerfDwarf, PySpy)
    pairs = {peer: side_by_side(lab, Lockstep, peer) for peer in peers}
    ours = [our for our, _ in pairs.values()]
    cheaper = min((PerfDwarf, PySpy), key=lambda peer: pairs[peer][1].cpu_s)

    def row(what, field, unit, peer, times=None):
        our, their = [getattr(run, field) for run in ours], getattr(pairs[peer][1], field)
        compare(what, our, peer.name, [their] * len(our), unit, times)

    for peer in peers:
        what = f"CPU to profile {TRAINING_S} s of training at {HZ} Hz"
        row(what, "cpu_s", "s", peer, 10 if peer is cheaper else None)
    for peer in peers:
        row("Memory to profile it", "memory_mb", "MB", peer)
    runs = {"lockstep": ours} | {peer.name: [pairs[peer][1]] for peer in peers}
    for name, results in runs.items():
        whole = [result.whole_percent for result in results]
        show(f"Its stacks that reach the root: {name}", whole, "%", keep=True)
        show(f"Its samples: {name}", [result.samples for result in results], "")
