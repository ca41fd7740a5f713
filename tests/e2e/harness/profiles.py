"""Collapsed stacks, and questions about them.

A frame matches a string that is its whole text or its function's name ("step" matches
"step (train.py:12)"), or a compiled regular expression that is found in it.
"""

import math
import re
from collections import Counter
from typing import NamedTuple


def function_of(frame):
    return re.sub(r" \(.*:\d+\)$|_\[s\]$", "", frame)


def matches(frame, wanted):
    if isinstance(wanted, re.Pattern):
        return bool(wanted.search(frame))
    return wanted in (frame, function_of(frame))


class Stack(NamedTuple):
    thread: str
    frames: tuple  # root first
    truncated: bool
    value: int

    def has(self, *wanted):
        """Whether these frames occur in this order, not necessarily next to each other."""
        rest = iter(self.frames)
        return all(any(matches(frame, one) for frame in rest) for one in wanted)

    @property
    def user_frames(self):
        return tuple(frame for frame in self.frames if not frame.endswith("_[k]"))


class Profile:
    """False when it is empty."""

    def __init__(self, stacks=()):
        self.stacks = list(stacks)

    @classmethod
    def parse(cls, text):
        stacks = []
        for line in filter(None, text.split("\n")):
            path, value = line.rsplit(" ", 1)
            thread, *frames = path.split(";")
            truncated = frames[:1] == ["[truncated]"]
            stacks.append(Stack(thread, tuple(frames[truncated:]), truncated, int(value)))
        return cls(stacks)

    def __iter__(self):
        return iter(self.stacks)

    def __len__(self):
        return len(self.stacks)

    def __eq__(self, other):
        return sorted(self.stacks) == sorted(other.stacks)

    def __repr__(self):
        lines = [f"Profile of {self.total} in {len(self)} stacks; the heaviest:"]
        for stack in sorted(self, key=lambda stack: -stack.value)[:8]:
            mark = ["[truncated]"] * stack.truncated
            lines.append(f"{stack.value} {';'.join([stack.thread, *mark, *stack.frames])}")
        return "\n".join(lines)

    @property
    def total(self):
        return sum(stack.value for stack in self)

    def where(self, predicate):
        return Profile(filter(predicate, self))

    def under(self, *wanted):
        """The stacks that have these frames, in this order from the root."""
        return self.where(lambda stack: stack.has(*wanted))

    def at(self, wanted):
        """The stacks whose last user frame is this one."""
        return self.where(lambda stack: any(matches(f, wanted) for f in stack.user_frames[-1:]))

    def thread(self, name):
        return self.where(lambda stack: matches(stack.thread, name))

    def whole(self):
        return self.where(lambda stack: not stack.truncated)

    def truncated(self):
        return self.where(lambda stack: stack.truncated)

    def frames(self):
        """Each frame's inclusive value."""
        values = Counter()
        for stack in self:
            values.update(dict.fromkeys(stack.frames, stack.value))
        return values


def assert_share(hits, trials, expected, *, slack=0.0):
    """Fails unless hits/trials is within five standard deviations, plus `slack`, of `expected`."""
    assert trials > 0, "there are no samples"
    bound = 5 * math.sqrt(expected * (1 - expected) / trials) + slack
    share = hits / trials
    assert abs(share - expected) <= bound, (
        f"{hits} of {trials} is {share:.3f}, not {expected:.3f} ± {bound:.3f}"
    )
