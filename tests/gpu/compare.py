"""Compares two lists of device work, ours and the reference's."""

import ctypes
from collections import Counter, defaultdict
from functools import cache
from statistics import median

from verdicts import require

# The two lists come from two runs, and a GPU's clocks move between them.
TIME_SHARE, TIME_SLACK_NS = 0.2, 2000
SHOWN = 3


@cache
def plain_name(name):
    """Demangled and without spaces, in which demanglers differ."""
    if name.startswith("_Z"):
        demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
        demangle.restype = ctypes.c_char_p
        plain = demangle(name.encode(errors="replace"), None, None, None)
        name = plain.decode(errors="replace") if plain else name
    return name.replace(" ", "")


def identity(work):
    return work["kind"], plain_name(work["name"]), tuple(work["shape"])


def kernels(work):
    return [item for item in work if item["kind"] == "kernel"]


def describe(counter):
    rows = [f"{n} x {name[:100]} {shape}" for (_, name, shape), n in counter.most_common(SHOWN)]
    return "; ".join(rows) or "nothing"


def require_same_work(ours, reference):
    require(kernels(reference), "the reference saw no kernel, so there is nothing to compare with")
    mine, theirs = Counter(map(identity, ours)), Counter(map(identity, reference))
    require(
        mine == theirs,
        f"missing from ours: {describe(theirs - mine)}. Only in ours: {describe(mine - theirs)}",
    )


def median_times(work):
    """By kernel. A collective's time is left out, since most of it is the wait for a peer."""
    durations = defaultdict(list)
    for item in kernels(work):
        if "nccl" not in item["name"].lower():
            durations[identity(item)].append(item["duration_ns"])
    return {key: median(values) for key, values in durations.items()}


def compare(ours, reference, figures):
    """Requires the same names, shapes and counts, and about the same time for each kernel."""
    for side, work in ("ours", ours), ("reference", reference):
        figures[f"kernels_{side}"] = len(kernels(work))
        figures[f"kernel_us_{side}"] = sum(item["duration_ns"] for item in kernels(work)) / 1000
    require_same_work(ours, reference)
    mine = median_times(ours)
    for key, theirs in median_times(reference).items():
        require(
            abs(mine[key] - theirs) <= TIME_SHARE * theirs + TIME_SLACK_NS,
            f"{key[1][:100]} takes {mine[key]:.0f} ns by our times, {theirs:.0f} by the reference",
        )
