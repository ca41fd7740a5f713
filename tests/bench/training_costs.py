"""How much slower real PyTorch training runs: always on, and in a capture beside torch.profiler."""

import math
import re

from gpu_costs import LIBRARY
from meters import accounted_ns, compare_means, cpu_ns, show, show_mean
from twins import BUDGET_PERCENT, Loop, each_ns, on_spare_cpu, ratio, start_agent, take_turns

from harness import PYTHON, ROOT, WORKLOADS, wait_until

TARGET_PERCENT = 0.3
PROFILED_TWINS = (0, 1, 1, 0, 0, 1)
BLOCK_S, WARM_UP_BLOCKS, BLOCKS = 2, 2, 13
CAPTURE_TURN_S, CAPTURE_BLOCK_S, CAPTURE_BLOCKS = 0.01, 1, 12


def training_loop(lab, model, env=None):
    env = {"PYTHONPATH": f"{WORKLOADS}:{ROOT / 'tests/simgpu'}"} | (env or {})
    return Loop(lab, PYTHON, ROOT / "tests/bench/training_loop.py", model, env=env)


def whole_ratio(turns, others):
    return each_ns(turns) / each_ns(others)


@on_spare_cpu()
def training_slowdown(lab):
    """Twins take a step each in turn, and an agent profiles now one and now the other.

    The twins' own difference then cancels, and the agent's effect appears twice.
    """
    twins = [training_loop(lab, "transformer", LIBRARY) for _ in range(2)]
    lengths = dict.fromkeys(twins, 0)
    blocks, agent_percents, profiled_ns = ([], []), [], 0
    for profiled in PROFILED_TWINS:
        loop = twins[profiled]
        # A twin runs for half of the time, so it gets half of the default budget.
        agent = start_agent(lab, loop, "train", overhead_budget=f"{BUDGET_PERCENT / 2}%")
        loop.reset()
        take_turns(WARM_UP_BLOCKS * BLOCK_S, lengths)
        before_ns, warm_up_ns = cpu_ns(agent.pid), loop.total_ns
        blocks[profiled].extend(take_turns(BLOCK_S, lengths) for _ in range(BLOCKS))
        agent_percents.append(100 * (cpu_ns(agent.pid) - before_ns) / (loop.total_ns - warm_up_ns))
        profiled_ns += loop.total_ns
        agent.stop()
    lab.ingest()
    assert lab.profile("train").under("step"), "the samples have no Python frames"
    assert lab.profile("train", type="gpu"), "no GPU window was open"

    def slowdowns(measure):
        pairs = zip(*blocks, strict=True)
        return [100 * (math.sqrt(measure(*a) / measure(*b)) - 1) for a, b in pairs]

    name = "Always-on slowdown of PyTorch training"
    show_mean(name, slowdowns(ratio), "%", TARGET_PERCENT)
    show_mean(f"{name}, with every outlying step", slowdowns(whole_ratio), "%")
    accounted = 100 * accounted_ns(lab, "train") / profiled_ns
    show(f"{name}, accounted", [accounted], "%", TARGET_PERCENT)
    show("The agent's CPU on another core, over the training's", agent_percents, "%", keep=True)


@on_spare_cpu()
def against_torch_profiler(lab):
    """Triplets take turns: one plain, one in a capture and one under torch.profiler."""
    loops = _, ours, theirs = [training_loop(lab, "small") for _ in range(3)]
    lengths = dict.fromkeys(loops, CAPTURE_TURN_S)

    def block():
        plain_turns, *others = take_turns(CAPTURE_BLOCK_S, lengths)
        return [whole_ratio(turns, plain_turns) for turns in others]

    def tell_theirs(command):
        """What starting, stopping and making its events cost is not counted."""
        theirs.process.send(command)
        theirs.end()

    before = [block() for _ in range(CAPTURE_BLOCKS // 2)]
    services = lab.collector(), start_agent(lab, ours, "train")
    take_turns(2, lengths)
    lab.cli("capture", "--job", "train", "--id", "all", "--until-stopped")
    ours.reset()
    services_ns, during = -sum(cpu_ns(service.pid) for service in services), []
    for _ in range(CAPTURE_BLOCKS):
        tell_theirs("profile")
        during.append(block())
        tell_theirs("rest")
    lab.cli("stop", "all")
    wait_until(lambda: any(c["complete"] for c in lab.jobs()[0]["captures"]), "the last chunk")
    services_percent = 100 * (services_ns + sum(cpu_ns(s.pid) for s in services)) / ours.total_ns
    services[1].stop()
    alone = before + [block() for _ in range(CAPTURE_BLOCKS // 2)]
    lab.cli("trace", "train", "--capture", "all", "-o", trace := lab.dir / "trace.json")
    assert re.search(r"step \(.*training\.py", trace.read_text()), "the capture has no stacks"

    # Each block has a baseline of its own, so that the interval covers the baseline's error too.
    our, their = (
        [100 * (a[tool] / b[tool] - 1) for a, b in zip(during, alone, strict=True)]
        for tool in range(2)
    )
    name = "Slowdown of small operators in a capture"
    compare_means(name, our, "torch.profiler", their, "%", 10)
    name = f"{name}, with the agent's and collector's CPU"
    compare_means(name, [x + services_percent for x in our], "torch.profiler", their, "%", 10)
