"""What a launch costs when it is always watched: by lockstep's windows, and by bpftrace."""

import re
import shutil
import signal
import time

from gpu_costs import LIBRARY, REPLAYED
from meters import accounted_ns, compare, cpu_ns, require, show
from twins import LOOP_CPU, SPARE_CPU, Loop, each_ns, start_agent

from harness import BUILD, PYTHON, ROOT, recorded_trace

BLOCK_S, BLOCKS = 4, 5
SOURCES = {"probes": {}, "library": LIBRARY}


class Replay(Loop):
    """With a libcuda of its own, which no other's probes touch."""

    def __init__(self, lab, file, env):
        build = lab.dir / f"build{len(lab.processes)}"
        self.folder = build / "tests/simgpu"
        self.folder.mkdir(parents=True)
        for name in ("libcuda.so.1", "libcupti.so.13"):
            shutil.copy(BUILD / "tests/simgpu" / name, self.folder)
        env = env | {
            "LOCKSTEP_BUILD": build,
            "LOCKSTEP_CUPTI": self.folder / "libcupti.so.13",
            "PYTHONPATH": ROOT / "tests/simgpu",
        }
        program = ROOT / "tests/bench/replay_loop.py"
        super().__init__(lab, PYTHON, program, file, env=env, cpus=(SPARE_CPU, LOOP_CPU))


def start_bpftrace(lab, replay):
    """It counts stacks in the kernel, which is its cheapest way."""
    library = replay.folder / "libcuda.so.1"
    probes = ", ".join(f"uprobe:{library}:{f}" for f in ("cuLaunchKernel", "cuLaunchKernelEx"))
    script = probes + " { @[ustack] = count(); }"
    bpftrace = lab.spawn("bpftrace", "-B", "line", "-p", replay.process.pid, "-e", script)
    bpftrace.wait_for_output("^Attaching")
    return bpftrace


def play(replays):
    for replay in replays:
        replay.begin(BLOCK_S)
    return [replay.end() for replay in replays]


def compare_replays(lab, name, file):
    """Four replays run at once: a plain one, bpftrace's, and one for each of our sources."""
    replays = [Replay(lab, file, env) for env in ({}, {}, *SOURCES.values())]
    bpftrace = start_bpftrace(lab, replays[1])
    ours = dict(zip(SOURCES, replays[2:], strict=True))
    agents = {
        source: start_agent(lab, ours[source], source, data=lab.dir / f"{name}-{source}")
        for source in SOURCES
    }
    for replay in replays:
        replay.reset()
    play(replays)
    their_ns, agent_ns, start = [], {source: [] for source in SOURCES}, time.monotonic()
    for _ in range(BLOCKS):
        before = [cpu_ns(agent.pid) for agent in agents.values()]
        plain, traced, *turns = play(replays)
        their_ns.append(each_ns([traced]) - each_ns([plain]))
        for source, before_ns, (launches, _) in zip(SOURCES, before, turns, strict=True):
            agent_ns[source].append((cpu_ns(agents[source].pid) - before_ns) / launches)
    rate = round(plain[0] * BLOCKS / (time.monotonic() - start), -2)
    bpftrace.signal(signal.SIGINT)
    counted = sum(map(int, re.findall(r"\]: (\d+)$", bpftrace.wait().stdout, re.M)))
    assert counted > 0.8 * replays[1].count, "bpftrace missed the launches"
    for source, agent in agents.items():
        agent.stop()
        lab.ingest(agent.data)
        job_ns = accounted_ns(lab, source, "--data", agent.data) / ours[source].count
        what = f"Always-on cost of a launch: {name}, {rate:,.0f} a second, {source}"
        our_ns = [job_ns + ns for ns in agent_ns[source]]
        compare(what, our_ns, "bpftrace", their_ns, "ns", 50)
        show("  of which in the job", [job_ns], "ns")
    for replay in replays:
        replay.process.kill()


def against_bpftrace(lab):
    require("bpftrace")
    for name, pattern in REPLAYED.items():
        compare_replays(lab, name, recorded_trace(pattern))
