"""The agent on real CPU workloads."""

import os
import time
from itertools import pairwise

from meters import bpf_maps_mb, cpu_ns, overhead, resident_mb, show, sleep_to_boundary

from harness import BUILD, PYTHON, WORKLOADS, DdpJob

WINDOW_S = 10
ROUNDS = 3


def sample(lab):
    """A warm sample with Python and native frames, on the transformer loop at 99 Hz."""
    cgroup = lab.cgroup()
    job = lab.spawn(PYTHON, WORKLOADS / "train_transformer.py", cgroup=cgroup)
    job.wait_for_output("^ready")
    job.send("parallel")
    agent = lab.agent("--no-offcpu", cgroup=cgroup, job="train", hz=99, window=f"{WINDOW_S}s")
    sleep_to_boundary(WINDOW_S)
    readings = [(sleep_to_boundary(WINDOW_S), cpu_ns(agent.pid)) for _ in range(ROUNDS + 1)]
    agent.stop()
    job.kill()
    lab.ingest()

    row, costs = overhead(lab, "train")
    bpf_us = costs["sources"]["sampling"]["all_threads_ns"] / row["samples"] / 1000
    agent_us = []
    for (start, before), (end, after) in pairwise(readings):
        samples = lab.profile("train", "--from", start + 1, "--to", end - 1).total
        agent_us.append((after - before) / samples / 1000)
    show("Warm sample: BPF", [bpf_us], "µs")
    show("Warm sample: the agent's whole CPU time", agent_us, "µs")
    show("Warm sample: both", [bpf_us + cost for cost in agent_us], "µs", 20)
    profile = lab.profile("train")
    show(
        "Stacks that do not reach the root",
        [100 * profile.truncated().total / profile.total],
        "%",
        1,
    )


def cpu_percent(agent, seconds):
    before = cpu_ns(agent.pid)
    time.sleep(seconds)
    return (cpu_ns(agent.pid) - before) / seconds / 1e7


def memory(lab):
    """At default settings: idle, and after a minute of an 8-rank DDP job."""
    cgroup = lab.cgroup()
    agent = lab.agent(cgroup=cgroup, hz=None, window=None)
    show("Agent CPU, idle", [cpu_percent(agent, 2 * WINDOW_S)], "% core", 0.05)
    job = DdpJob(lab, "ddp", [cgroup], ranks_per_node=8)
    job.wait_for_steps(3)
    time.sleep(25)  # it reads the libraries' symbols once
    cpus = len(os.sched_getaffinity(0))
    show(f"Agent CPU with 8 ranks on {cpus} CPUs", [cpu_percent(agent, 40)], "% core", 0.5)
    maps_mb, files_mb = bpf_maps_mb(agent.pid), resident_mb(agent.pid, files_only=True)
    own_mb = resident_mb(agent.pid) - files_mb
    show("Agent memory: BPF maps", [maps_mb], "MB")
    show("Agent memory: its own pages and the maps", [own_mb + maps_mb], "MB", 64)
    show("Agent memory: file-backed pages", [files_mb], "MB")


def kernel_paths(lab):
    """What the tracepoints add to a system call and to a switch, inside and outside the scope."""
    cpu = max(os.sched_getaffinity(0))

    def measure(cgroup):
        done = lab.run("taskset", "-c", cpu, BUILD / "tests/bench/kernel_loop", cgroup=cgroup)
        return [float(word) for word in done.stdout.split()]

    added = {"inside": [], "outside": []}
    for _ in range(5):
        alone, scope = measure(True), lab.cgroup()
        agent = lab.agent(cgroup=scope, hz=None, window=None)
        for place, cgroup in (("inside", scope), ("outside", True)):
            added[place].append([a - b for a, b in zip(measure(cgroup), alone, strict=True)])
        agent.stop()
    for place, runs in added.items():
        show(f"Added to a system call, {place} the scope", [run[0] for run in runs], "ns")
        show(f"Added to a switch by pipe, {place} the scope", [run[1] for run in runs], "ns")
