"""GPU tracing on the simulated GPU, which shows lockstep's own cost and nothing of CUPTI's."""

import statistics
import time
from collections import Counter

from meters import overhead, resident_mb, show, show_mean
from twins import BUDGET_PERCENT, Loop, each_ns, on_spare_cpu, ratio, start_agent, take_turns

from harness import BUILD, PYTHON, ROOT, recorded_trace, wait_until
from replay import read_launches

LIBRARY = {
    "CUDA_INJECTION64_PATH": BUILD / "lib/liblockstep.so",
    "LOCKSTEP_CUPTI": BUILD / "tests/simgpu/libcupti.so.13",
    "LOCKSTEP_GPU_MODE": "sampled",
}
CYCLE_S, SHARE = 0.06, 0.75
BASELINE_S, BLOCK_S = 4, 2
WARM_UP_BLOCKS, BLOCKS = 3, 22
REPLAY_S = 300
REPLAYED = {
    "resnet50": "kineto/resnet50_num_workers_4/*",
    "qwen": "TraceLens/h100/*",
    "ddp": "HolisticTraceAnalysis/nccl_parser_config/*",
}


def launch_loop(lab, env=None):
    return Loop(lab, BUILD / "tests/bench/launch_loop", env=env)


def set_rate(rate, plain, loop):
    def launch_ns(work):
        plain.work = work
        return each_ns([plain.turn(0.2)])

    bare_ns = launch_ns(0)
    plain.work = loop.work = int((1e9 / rate - bare_ns) * 10_000 / (launch_ns(10_000) - bare_ns))


def compare_always_on(lab, plain, source, env, rate, target):
    job, loop = f"{source}-{rate}", launch_loop(lab, env)
    set_rate(rate, plain, loop)
    lengths = {loop: SHARE * CYCLE_S, plain: (1 - SHARE) * CYCLE_S}
    # Two processes never run at quite the same speed.
    baseline = ratio(*take_turns(BASELINE_S, lengths))

    # The loop runs for only a share of the time, so it gets that share of the default budget.
    agent = start_agent(lab, loop, job, overhead_budget=f"{SHARE * BUDGET_PERCENT}%")
    loop.reset()
    blocks = [take_turns(BLOCK_S, lengths) for _ in range(WARM_UP_BLOCKS + BLOCKS)]
    agent.stop()
    loop.process.kill()
    lab.ingest()

    name = f"Simulated GPU, {source}, {rate:,} launches/s:"
    slowdowns = [100 * (each_ns(a) / each_ns(b) / baseline - 1) for a, b in blocks]
    show_mean(f"{name} slowdown", slowdowns[WARM_UP_BLOCKS:], "%", target)
    costs = overhead(lab, job)[1]
    spent_ns = sum(source["busiest_thread_ns"] for source in costs["sources"].values())
    if (share := loop.total_ns / (len(blocks) * BLOCK_S * 1e9)) < 0.9 * SHARE:
        print(f"The machine is busy: the loop ran for {share:.0%} of the time, so both read high")
    show(f"{name} accounted", [100 * spent_ns / loop.total_ns], "%", target)


@on_spare_cpu()
def always_on(lab):
    """A profiled loop and a plain one take short turns on one CPU.

    Tracing comes in bursts, so the turns are summed over blocks as long as the GPU interval before
    anything is left out as an outlier.
    """
    plain = launch_loop(lab)
    for source, env in (("probes", None), ("library", LIBRARY)):
        for rate, target in ((20_000, 0.5), (100_000, 1)):
            compare_always_on(lab, plain, source, env, rate, target)


@on_spare_cpu()
def capture(lab):
    """Ten seconds at 100,000 launches a second, with turns against a plain loop around them."""
    plain, loop = launch_loop(lab), launch_loop(lab, LIBRARY)
    set_rate(110_000, plain, loop)

    def blocks(count):
        return [take_turns(0.5, {loop: 0.005, plain: 0.005}) for _ in range(count)]

    baseline = statistics.median(ratio(*block) for block in blocks(6))
    lab.collector()
    agent = start_agent(lab, loop, "job")
    loop.turn(1)
    lab.cli("capture", "--job", "job", "--id", "all", "--until-stopped")
    time.sleep(1)
    loop.reset()
    rate = 1e9 / each_ns([loop.turn(10)])
    added_ns = [each_ns(a) - baseline * each_ns(b) for a, b in blocks(6)]
    launched = loop.count
    library_mb = resident_mb(loop.process.pid) - resident_mb(plain.process.pid)
    lab.cli("stop", "all")
    wait_until(lambda: any(c["complete"] for c in lab.jobs()[0]["captures"]), "the last chunk")
    after = [100 * (ratio(*block) / baseline - 1) for block in blocks(16)]
    agent.stop()

    trace = lab.dir / "trace.json"
    lab.cli("trace", "job", "--capture", "all", "-o", trace)
    with trace.open() as lines:
        kernels = sum('"cat":"kernel"' in line for line in lines)
    show("Simulated GPU, capture: added to a launch", [ns / 1000 for ns in added_ns], "µs", 3)
    show("Simulated GPU, capture: launches a second", [rate], "")
    show("Simulated GPU, capture: kernels missing", [abs(launched - kernels)], "", 0)
    show("Memory of the library and the simulated CUPTI", [library_mb], "MB", 16)
    show_mean("Simulated GPU: slowdown after the capture, always on", after, "%", 1)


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
