"""GPU tracing on the simulated GPU, which shows lockstep's own cost and nothing of CUPTI's."""

import os
import time
from collections import Counter

from meters import overhead, resident_mb, show

from harness import BUILD, PYTHON, ROOT, recorded_trace, wait_until
from replay import read_launches

LIBRARY = {
    "CUDA_INJECTION64_PATH": BUILD / "lib/liblockstep.so",
    "LOCKSTEP_CUPTI": BUILD / "tests/simgpu/libcupti.so.13",
    "LOCKSTEP_GPU_MODE": "sampled",
}
ROUNDS = 4
ROUND_S = 4
REPLAY_S = 300
REPLAYED = {
    "resnet50": "kineto/resnet50_num_workers_4/*",
    "qwen": "TraceLens/h100/*",
    "ddp": "HolisticTraceAnalysis/nccl_parser_config/*",
}


class Loop:
    """tests/bench/launch_loop on a CPU of its own."""

    def __init__(self, lab, env=None):
        self.cgroup = lab.cgroup()
        command = ["taskset", "-c", max(os.sched_getaffinity(0)), BUILD / "tests/bench/launch_loop"]
        self.process = lab.spawn(*command, cgroup=self.cgroup, env=env)
        self.launches = 0

    def launch_ns(self, seconds, turns):
        answers = self.process.stdout.count("\n")
        self.process.send(f"{seconds} {turns}")
        time.sleep(seconds)
        self.process.wait_for(lambda: self.process.stdout.count("\n") > answers, "an answer")
        launches, elapsed_ns = map(int, self.process.stdout.splitlines()[-1].split())
        self.launches += launches
        return elapsed_ns / launches

    def turns_for(self, rate):
        bare_ns = self.launch_ns(0.2, 0)
        return int((1e9 / rate - bare_ns) * 10_000 / (self.launch_ns(0.2, 10_000) - bare_ns))


def start_agent(lab, loop, job):
    agent = lab.agent(cgroup=loop.cgroup, job=job, hz=None, window=None)
    # On a node with cores to spare the agent would not take the job's.
    os.sched_setaffinity(agent.pid, {min(os.sched_getaffinity(0))})
    return agent


def always_on(lab):
    """A profiled loop and a plain one take turns on one CPU."""
    plain = Loop(lab)
    for source, env in (("probes", None), ("library", LIBRARY)):
        for rate, target in ((20_000, 0.5), (100_000, 1)):
            job, turns, loop = f"{source}-{rate}", plain.turns_for(rate), Loop(lab, env)
            agent = start_agent(lab, loop, job)
            loop.launch_ns(ROUND_S, turns)
            slowdowns = [
                100 * (loop.launch_ns(ROUND_S, turns) / plain.launch_ns(ROUND_S / 2, turns) - 1)
                for _ in range(ROUNDS)
            ]
            agent.stop()
            loop.process.kill()
            lab.ingest()
            name = f"Simulated GPU, {source}, {rate:,} launches/s:"
            show(f"{name} slowdown", slowdowns, "%", target)
            sources = overhead(lab, job)[1]["sources"].values()
            spent_ns = sum(source["all_threads_ns"] for source in sources)
            show(f"{name} accounted", [spent_ns / ((ROUNDS + 1) * ROUND_S * 1e7)], "%", target)


def capture(lab):
    """Ten seconds at 100,000 launches a second."""
    plain, loop = Loop(lab), Loop(lab, LIBRARY)
    turns = plain.turns_for(110_000)
    lab.collector()
    start_agent(lab, loop, "job")
    loop.launch_ns(1, turns)
    lab.cli("capture", "--job", "job", "--id", "all", "--until-stopped")
    time.sleep(1)
    loop.launches = 0
    pairs = [(loop.launch_ns(length, turns), plain.launch_ns(1, turns)) for length in (10, 1, 1)]
    launched = loop.launches
    library_mb = resident_mb(loop.process.pid) - resident_mb(plain.process.pid)
    lab.cli("stop", "all")
    wait_until(lambda: any(c["complete"] for c in lab.jobs()[0]["captures"]), "the last chunk")
    show("Simulated GPU, capture: added to a launch", [(a - b) / 1000 for a, b in pairs], "µs", 3)
    show("Simulated GPU, capture: launches a second", [1e6 / pairs[0][0]], "k")

    trace = lab.dir / "trace.json"
    lab.cli("trace", "job", "--capture", "all", "-o", trace)
    with trace.open() as lines:
        kernels = sum('"cat":"kernel"' in line for line in lines)
    show("Simulated GPU, capture: kernels missing", [abs(launched - kernels)], "", 0)
    show("Memory of the library and the simulated CUPTI", [library_mb], "MB", 16)
    after = [100 * (loop.launch_ns(2, turns) / plain.launch_ns(2, turns) - 1) for _ in range(3)]
    show("Simulated GPU: slowdown after the capture", after, "%")


def shares(times):
    total = sum(times.values())
    return {name: 100 * value / total for name, value in times.items()}


def kernel_shares(lab):
    """Real recordings replayed for five minutes, against the shares in the recordings."""
    files = {job: recorded_trace(pattern) for job, pattern in REPLAYED.items()}
    cgroup = lab.cgroup()
    agent = lab.agent(cgroup=cgroup, hz=None, window=None)
    for job, file in files.items():
        command = [PYTHON, ROOT / "tests/simgpu/replay.py", "--repeat", 10**6, file]
        lab.spawn(*command, cgroup=cgroup, env=LIBRARY | {"LOCKSTEP_JOB": job})
    time.sleep(REPLAY_S)
    agent.stop()
    lab.ingest()
    for job, file in files.items():
        true, seen = Counter(), Counter()
        for launch in read_launches(file):
            for work in launch.works:
                if work.kind == "kernel":
                    true[work.name.replace(";", ":")] += work.duration_ns
        for stack in lab.profile(job, type="gpu"):
            if not stack.frames[-1].startswith(("Memcpy", "Memset")):
                seen[stack.frames[-1]] += stack.value
        wanted, got = shares(true), shares(seen)
        worst = max(abs(wanted[name] - got.get(name, 0)) for name, _ in true.most_common(10))
        show(f"Simulated GPU, {job}: worst error in a top-ten kernel's share", [worst], "points", 2)
