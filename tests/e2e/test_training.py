"""Stacks of two real PyTorch training loops. Each model runs once, for all of these tests."""

import math
import re
import resource
import signal
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest

from harness import PYTHON, WORKLOADS, Profile

PYTHON_FRAME = re.compile(r"(?:.*\.)?([^.]*) \((?:.*/)?(.*):\d+\)$")
PARALLEL_CPU_SECONDS = 2
AGENT_MEMORY_BYTES = 256 << 20  # a cap that tables of all of libtorch's CFI would break
SERIAL_CPU_SECONDS = 3


class Run(NamedTuple):
    profile: Profile  # of steady training alone: on two threads, and then on one
    spy: Profile  # py-spy's, of the part on one thread


@pytest.fixture(scope="module", params=["transformer", "conv"])
def run(request, new_lab):
    lab = new_lab()
    lab.require_bpf()
    env = {"OMP_WAIT_POLICY": "passive"}  # spinning would fill the profile with one easy stack
    workload = lab.spawn(PYTHON, WORKLOADS / f"train_{request.param}.py", env=env)
    workload.wait_for_output("^ready$")
    agent = lab.agent(cgroup=workload.cgroup, job="train", hz=399)
    resource.prlimit(agent.pid, resource.RLIMIT_DATA, (AGENT_MEMORY_BYTES,) * 2)

    def command(word):
        workload.send(word)
        workload.wait_for_output(f"^{word}$")

    def train(cpu_seconds):
        enough = workload.cgroup.cpu_seconds() + cpu_seconds
        workload.wait_for(lambda: workload.cgroup.cpu_seconds() > enough, "enough training")

    command("parallel")
    train(PARALLEL_CPU_SECONDS)
    command("serial")
    spy = lab.spawn(
        *(Path(PYTHON).with_name("py-spy"), "record", "--pid", workload.pid, "--nonblocking"),
        *("--threads", "--rate", 200, "--format", "raw", "-o", lab.dir / "spy"),
    )
    spy.wait_for_output("Sampling process")
    train(SERIAL_CPU_SECONDS)
    spy.signal(signal.SIGINT)
    spy.wait()
    command("pause")
    agent.stop()
    workload.kill()
    lab.ingest()
    return Run(lab.profile("train"), Profile.parse((lab.dir / "spy").read_text()))


def test_stacks_reach_the_root(run):
    assert run.profile.total > 500
    assert run.profile.whole().total >= 0.99 * run.profile.total, run.profile.truncated()


def test_samples_of_python_threads_have_their_python_frames(run):
    # The main thread is the only one with Python; the others are OpenMP's.
    workers = run.profile.under(re.compile("^(gomp_thread_start|start_thread|_*clone3?)$"))
    main = run.profile.total - workers.total
    with_frames = run.profile.under("<module>", "serve").where(
        lambda stack: not stack.has("[unreadable Python frame]")
    )
    assert main > 500
    assert with_frames.total >= 0.99 * main, run.profile.where(lambda stack: not stack.has("serve"))
    assert not workers.under(PYTHON_FRAME)


def test_python_frames_lie_between_the_native_ones(run):
    assert run.profile.under(
        "Py_BytesMain", "step", "Tensor.backward", re.compile("torch::autograd::Engine")
    )
    assert run.profile.under("step", re.compile(r"^(Linear|Conv2d)\.forward "), re.compile("^at::"))


def shares(profile, pick):
    """Each Python function's share of the samples, among the functions that `pick` leaves."""
    counts = Counter()
    for stack in profile:
        functions = [match.groups() for match in map(PYTHON_FRAME.match, stack.frames) if match]
        counts.update(dict.fromkeys(pick(functions), stack.value))
    return Counter({function: count / profile.total for function, count in counts.items()})


@pytest.mark.parametrize("pick", [lambda all_: all_[-1:], set], ids=["self", "cumulative"])
def test_top_functions_agree_with_py_spy(run, pick):
    ours, theirs = run.profile.under("train_serial"), run.spy.under("train_serial")
    assert min(ours.total, theirs.total) > 100
    our_shares, their_shares = shares(ours, pick), shares(theirs, pick)
    # py-spy samples by the clock, so it repeats a sample while the thread waits for a CPU. That
    # leaves it no more independent samples than there were in the CPU time, which ours measure.
    trials = 1 / (1 / ours.total + 2 / min(theirs.total, ours.total))
    for function, _ in (our_shares + their_shares).most_common(20):
        mean = (our_shares[function] + their_shares[function]) / 2
        bound = 5 * math.sqrt(mean * (1 - mean) / trials) + 5 / trials
        assert abs(our_shares[function] - their_shares[function]) <= bound, function
