"""GPU tracing on the simulated GPU, which shows lockstep's own cost and nothing of CUPTI's."""

import os
import statistics
import time
from collections import Counter

from meters import overhead, resident_mb, show, show_mean

from harness import BUILD, PYTHON, ROOT, recorded_trace, wait_until
from replay import read_launches

LIBRARY = {
    "CUDA_INJECTION64_PATH": BUILD / "lib/liblockstep.so",
    "LOCKSTEP_CUPTI": BUILD / "tests/simgpu/libcupti.so.13",
    "LOCKSTEP_GPU_MODE": "sampled",
}
SPARE_CPU, LOOP_CPU = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
BUDGET_PERCENT = 0.5
CYCLE_S, SHARE = 0.06, 0.75
BASELINE_S, BLOCK_S = 4, 2
WARM_UP_BLOCKS, BLOCKS = 3, 22
REPLAY_S = 300
REPLAYED = {
    "resnet50": "kineto/resnet50_num_workers_4/*",
    "qwen": "TraceLens/h100/*",
    "ddp": "HolisticTraceAnalysis/nccl_parser_config/*",
}


class Loop:
    """tests/bench/launch_loop. Its launching thread has one CPU, and all else is on another."""

    def __init__(self, lab, env=None):
        self.cgroup = lab.cgroup()
        command = ["taskset", "-c", SPARE_CPU, BUILD / "tests/bench/launch_loop"]
        answers, output = os.pipe()
        self.process = lab.spawn(*command, cgroup=self.cgroup, env=env, stdout=output)
        os.close(output)
        self.answers = os.fdopen(answers)
        self.launches = 0
        self.turn(0.01, 0)
        os.sched_setaffinity(self.process.pid, {LOOP_CPU})

    def turn(self, seconds, turns):
        """Its launches, and the nanoseconds that they took while no other task had the CPU."""
        self.process.send(f"{seconds} {turns}")
        launches, elapsed_ns, queued_ns = map(int, self.answers.readline().split())
        self.launches += launches
        return launches, elapsed_ns - queued_ns

    def launch_ns(self, seconds, turns):
        return launch_ns([self.turn(seconds, turns)])

    def turns_for(self, rate):
        bare_ns = self.launch_ns(0.2, 0)
        return int((1e9 / rate - bare_ns) * 10_000 / (self.launch_ns(0.2, 10_000) - bare_ns))


def start_agent(lab, loop, job, **options):
    agent = lab.agent(cgroup=loop.cgroup, job=job, hz=None, window=None, **options)
    # On a node with cores to spare the agent would not take the job's.
    os.sched_setaffinity(agent.pid, {SPARE_CPU})
    return agent


def launch_ns(turns):
    return sum(ns for _, ns in turns) / sum(launches for launches, _ in turns)


def take_turns(loop, plain, turns, seconds):
    """Returns the turns of each."""
    pairs, end = [], time.monotonic() + seconds
    while time.monotonic() < end:
        pairs.append((loop.turn(SHARE * CYCLE_S, turns), plain.turn((1 - SHARE) * CYCLE_S, turns)))
    return list(zip(*pairs, strict=True))


def compare_always_on(lab, plain, source, env, rate, target):
    job, turns, loop = f"{source}-{rate}", plain.turns_for(rate), Loop(lab, env)
    # Two processes never run at quite the same speed.
    alone = zip(*take_turns(loop, plain, turns, BASELINE_S), strict=True)
    baseline = statistics.median(launch_ns([ours]) / launch_ns([other]) for ours, other in alone)

    # The loop runs for only a share of the time, so it gets that share of the default budget.
    agent = start_agent(lab, loop, job, overhead_budget=f"{SHARE * BUDGET_PERCENT}%")
    blocks = [take_turns(loop, plain, turns, BLOCK_S) for _ in range(WARM_UP_BLOCKS + BLOCKS)]
    agent.stop()
    loop.process.kill()
    lab.ingest()

    name = f"Simulated GPU, {source}, {rate:,} launches/s:"
    slowdowns = [100 * (launch_ns(a) / launch_ns(b) / baseline - 1) for a, b in blocks]
    show_mean(f"{name} slowdown", slowdowns[WARM_UP_BLOCKS:], "%", target)
    costs = overhead(lab, job)[1]
    running_ns = sum(ns for ours, _ in blocks for _, ns in ours)
    spent_ns = sum(source["busiest_thread_ns"] for source in costs["sources"].values())
    if (share := running_ns / (len(blocks) * BLOCK_S * 1e9)) < 0.9 * SHARE:
        print(f"The machine is busy: the loop ran for {share:.0%} of the time, so both read high")
    show(f"{name} accounted", [100 * spent_ns / running_ns], "%", target)


def always_on(lab):
    """A profiled loop and a plain one take short turns on one CPU.

    Tracing comes in bursts, so the turns are summed over blocks as long as the GPU interval before
    anything is left out as an outlier.
    """
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {SPARE_CPU})
    try:
        plain = Loop(lab)
        for source, env in (("probes", None), ("library", LIBRARY)):
            for rate, target in ((20_000, 0.5), (100_000, 1)):
                compare_always_on(lab, plain, source, env, rate, target)
    finally:
        os.sched_setaffinity(0, allowed)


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
