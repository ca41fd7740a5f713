"""Loops that take short turns on one CPU, so that the machine's changes of speed hit them alike."""

import os
import statistics
import time
from contextlib import contextmanager

BUDGET_PERCENT = 0.5  # the agent's default
SPARE_CPU, LOOP_CPU = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))


class Loop:
    """A program that speaks as launch_loop.c does. Its working thread runs on `cpus`."""

    def __init__(self, lab, *argv, env=None, cpus=(LOOP_CPU,)):
        self.cgroup = lab.cgroup()
        answers, output = os.pipe()
        command = ["taskset", "-c", SPARE_CPU, *argv]
        self.process = lab.spawn(*command, cgroup=self.cgroup, env=env, stdout=output)
        os.close(output)
        self.answers = os.fdopen(answers)
        self.count = self.total_ns = self.work = 0
        self.turn(0.01)
        os.sched_setaffinity(self.process.pid, cpus)

    def begin(self, seconds):
        self.process.send(f"{seconds} {self.work}")

    def end(self):
        """Its launches or steps, and the nanoseconds they took while no other task had the CPU."""
        count, elapsed_ns, queued_ns = map(int, self.answers.readline().split())
        self.count += count
        self.total_ns += elapsed_ns - queued_ns
        return count, elapsed_ns - queued_ns

    def turn(self, seconds):
        self.begin(seconds)
        return self.end()

    def reset(self):
        self.count = self.total_ns = 0


@contextmanager
def on_spare_cpu():
    """Keeps us, and what we start, off the loops' CPU, as on a node with cores to spare."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {SPARE_CPU})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def start_agent(lab, loop, job, **options):
    """At its default settings."""
    return lab.agent(cgroup=loop.cgroup, job=job, hz=None, window=None, **options)


def take_turns(seconds, lengths):
    """`lengths` gives each loop the seconds of its turn. Returns the turns of each."""
    rounds, end = [], time.monotonic() + seconds
    while time.monotonic() < end:
        rounds.append([loop.turn(length) for loop, length in lengths.items()])
    return list(zip(*rounds, strict=True))


def each_ns(turns):
    """The mean time of a launch or a step."""
    return sum(ns for _, ns in turns) / sum(count for count, _ in turns)


def ratio(turns, others):
    """Of the two loops' times, as the mean of the middle half of their rounds.

    That leaves out a cost that is both rare and large, as well as the machine's hiccups.
    """
    ratios = sorted(each_ns([a]) / each_ns([b]) for a, b in zip(turns, others, strict=True))
    quarter = len(ratios) // 4
    return statistics.geometric_mean(ratios[quarter : len(ratios) - quarter])
