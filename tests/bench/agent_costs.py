"""The agent on real PyTorch training."""

import os
import re
import time
from collections import defaultdict
from itertools import pairwise

from meters import agent_mb, bpf_maps_mb, cpu_ns, resident_mb, sampling_ns, show, sleep_to_boundary

from harness import BUILD, PYTHON, ROOT, WORKLOADS, DdpJob, Profile, wait_until
from harness.metrics import Endpoint

WINDOW_S = 10
WARMING_WINDOWS = 2
ROUNDS = 3
RANKS = 8
FLEET_HZ = 19
FLEET_WAIT_STACKS = 100


def start_training(lab, mode):
    cgroup = lab.cgroup()
    job = lab.spawn(PYTHON, WORKLOADS / "train_transformer.py", cgroup=cgroup)
    job.wait_for_output("^ready")
    job.send(mode)
    return job, cgroup


def read_each_window(read):
    """Pairs of a window's end and what `read` gives then, once the agent's caches are warm."""
    for _ in range(WARMING_WINDOWS):
        sleep_to_boundary(WINDOW_S)
    return [(sleep_to_boundary(WINDOW_S), read()) for _ in range(ROUNDS + 1)]


def count_samples(lab, job, start, end):
    return lab.profile(job, "--from", start + 1, "--to", end - 1).total


def sample(lab):
    """A warm sample with Python and native frames, on the transformer loop at 99 Hz."""
    job, cgroup = start_training(lab, "parallel")
    agent = lab.agent("--no-offcpu", cgroup=cgroup, job="train", hz=99, window=None)
    readings = read_each_window(lambda: cpu_ns(agent.pid))
    agent.stop()
    job.kill()
    lab.ingest()

    row = lab.job("train")
    bpf_us = sampling_ns(row) / row["samples"] / 1000
    agent_us = [
        (after - before) / count_samples(lab, "train", start, end) / 1000
        for (start, before), (end, after) in pairwise(readings)
    ]
    show("Warm sample: BPF", [bpf_us], "µs")
    show("Warm sample: the agent's whole CPU time", agent_us, "µs")
    show("Warm sample: BPF and the agent", [bpf_us + cost for cost in agent_us], "µs", 20)
    profile = lab.profile("train")
    share = 100 * profile.truncated().total / profile.total
    show("Stacks that do not reach the root", [share], "%", 1)


def attach(lab):
    """From starting an agent beside a running job until a collector serves a whole, named stack."""
    _, cgroup = start_training(lab, "serial")
    ready_s, named_s = [], []
    for number in range(5):
        data = lab.dir / f"attached{number}"
        collector = lab.collector(data=data)

        def has_stack(collector=collector):
            if b"train" not in collector.get("/api/v1/jobs"):
                return False
            text = collector.get("/api/v1/profile", job="train", format="collapsed").decode()
            return Profile.parse(text).whole().under("step", re.compile("^at::"))

        start = time.monotonic()
        agent = lab.agent(cgroup=cgroup, job="train", data=data, hz=None, window="100ms")
        ready_s.append(time.monotonic() - start)
        wait_until(has_stack, "a whole stack")
        named_s.append(time.monotonic() - start)
        agent.stop()
        collector.stop()
    show("From attaching to sampling", ready_s, "s")
    show("From attaching to the first whole, named stack", named_s, "s", 1)


def cpu_percent(agent, seconds):
    before = cpu_ns(agent.pid)
    time.sleep(seconds)
    return (cpu_ns(agent.pid) - before) / seconds / 1e7


def sent_bytes(agent):
    time.sleep(3)  # the metrics are brought up to date every 2 s
    return Endpoint(agent).values()["lockstep_agent_spooled_bytes_total"]


def follow_ranks(lab, broker, cgroup, name, **options):
    """What an agent that samples as on eight CPUs costs, window by window."""
    hz = RANKS * FLEET_HZ // min(os.cpu_count(), RANKS)
    options |= {"hz": hz, "wait_stacks": FLEET_WAIT_STACKS, "metrics_listen": "127.0.0.1:0"}
    agent = lab.agent(cgroup=cgroup, broker=broker, job=name, window=None, **options)
    readings = read_each_window(lambda: (cpu_ns(agent.pid), sent_bytes(agent)))
    costs = defaultdict(list)
    costs["memory"], costs["maps"] = [agent_mb(agent.pid)], [bpf_maps_mb(agent.pid)]
    costs["files"] = [resident_mb(agent.pid, files_only=True)]
    agent.stop()
    lab.catch_up(broker)
    for (start, before), (end, after) in pairwise(readings):
        costs["cpu"].append((after[0] - before[0]) / WINDOW_S / 1e7)
        costs["sent"].append((after[1] - before[1]) / WINDOW_S / 1000)
        costs["samples"].append(count_samples(lab, name, start, end) / WINDOW_S)
    return costs


def node(lab):
    """An agent that sends to Kafka: idle, and beside a DDP job of 8 ranks."""
    broker, cgroup = lab.broker(), lab.cgroup()
    lab.collector(broker=broker)
    wait_until(lambda: broker.has_topic(lab.topic("status")), "the topics")
    agent = lab.agent(cgroup=cgroup, broker=broker, hz=None, window=None)
    time.sleep(5)
    show("Agent CPU, idle", [cpu_percent(agent, 2 * WINDOW_S)], "% core", 0.05)
    agent.stop()

    env = {"PYTHONPATH": f"{WORKLOADS}:{ROOT}/tests/simgpu"}
    script = ROOT / "tests/bench/launching_ddp.py"
    DdpJob(lab, "ddp", [cgroup], ranks_per_node=RANKS, script=script, env=env).wait_for_steps(3)
    costs = follow_ranks(lab, broker, cgroup, "usual")
    show("Samples of 8 ranks", costs["samples"], "a second")
    show("Agent CPU with 8 busy ranks", costs["cpu"], "% core", 0.5)
    show("Bytes to Kafka from an 8-rank node", costs["sent"], "kB/s", 5)
    show("Agent memory with 8 ranks, BPF maps included", costs["memory"], "MB", 64)
    show("Agent memory: BPF maps", costs["maps"], "MB")
    show("Agent memory: file-backed pages, in addition", costs["files"], "MB", keep=True)
    costs = follow_ranks(lab, broker, cgroup, "bare", gpu_window="0s")
    show("Agent CPU with 8 busy ranks and no GPU windows", costs["cpu"], "% core", keep=True)
    show("Bytes to Kafka with no GPU windows", costs["sent"], "kB/s")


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
