"""The agent under ten times its usual load, and at the sample rate of a large node."""

import os
import shutil
import time
from pathlib import Path

from agent_costs import FLEET_HZ, FLEET_WAIT_STACKS
from meters import agent_mb, cpu_ns, sampling_ns, show

from harness import PYTHON, ROOT, DdpJob

USUAL = {"sample rate": 99, "processes": 8, "libraries": 30, "stack depth": 15}
SECONDS = 4
ROUNDS = 3
LARGE_NODE_CPUS = 256


def copy_libraries(lab, count):
    original = next(Path("/usr/lib").glob("*/libz.so.1"))
    return [shutil.copy(original, lab.dir / f"libz{number}.so") for number in range(count)]


def follow(lab, load, libraries):
    """The CPU time of the agent and of BPF, from the first sample on, and the agent's memory."""
    name, cgroup = f"job{len(lab.processes)}", lab.cgroup()
    shape = [load["processes"], load["stack depth"], *libraries[: load["libraries"]]]
    job = lab.spawn(PYTHON, ROOT / "tests/bench/spinner.py", *shape, cgroup=cgroup)
    job.wait_for_output("^ready")
    agent = lab.agent(
        cgroup=cgroup, job=name, hz=load["sample rate"], wait_stacks=FLEET_WAIT_STACKS, window="2s"
    )
    before = cpu_ns(agent.pid)
    time.sleep(SECONDS)
    spent_ns, memory_mb = cpu_ns(agent.pid) - before, agent_mb(agent.pid)
    agent.stop()
    cgroup.remove()
    lab.ingest()
    assert "samples_dropped" not in lab.losses(name)
    return spent_ns + sampling_ns(lab.job(name)), memory_mb


def tenfold(lab):
    """Each measure of load alone. No cost may grow more than the load does."""
    libraries = copy_libraries(lab, 10 * USUAL["libraries"])
    growth = {measure: [] for measure in USUAL}
    for _ in range(ROUNDS):
        usual = follow(lab, USUAL, libraries)
        for measure, runs in growth.items():
            costs = follow(lab, USUAL | {measure: 10 * USUAL[measure]}, libraries)
            runs.append([cost / base for cost, base in zip(costs, usual, strict=True)])
    for measure, runs in growth.items():
        show(f"CPU at ten times the {measure}", [cpu for cpu, _ in runs], "times", 10)
        show(f"Memory at ten times the {measure}", [memory for _, memory in runs], "times")


def large_node(lab):
    """An 8-rank DDP job, sampled as often as 256 busy CPUs are by default."""
    cgroup = lab.cgroup()
    DdpJob(lab, "ddp", [cgroup], ranks_per_node=8).wait_for_steps(3)
    hz = (
        LARGE_NODE_CPUS * FLEET_HZ * 9 // 8 // os.cpu_count()
    )  # the agent's own time is not sampled
    agent = lab.agent(cgroup=cgroup, hz=hz, wait_stacks=FLEET_WAIT_STACKS, window=None)
    start, before = time.monotonic(), cpu_ns(agent.pid)
    time.sleep(20)
    seconds, spent_ns = time.monotonic() - start, cpu_ns(agent.pid) - before
    memory_mb = agent_mb(agent.pid)
    agent.stop()
    cgroup.remove()
    lab.ingest()
    rate, needed = lab.job("ddp")["samples"] / seconds, LARGE_NODE_CPUS * FLEET_HZ
    show("256 cores' rate: samples kept", [rate], "a second", needed, at_least=True)
    show("256 cores' rate: samples lost", [lab.losses("ddp")["samples_dropped"]], "", 0)
    show("256 cores' rate: the agent's CPU", [spent_ns / seconds / 1e7], "% core", keep=True)
    show("256 cores' rate: the agent's memory", [memory_mb], "MB")
