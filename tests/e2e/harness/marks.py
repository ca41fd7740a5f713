"""For programs that use the in-process API."""

import re

from .paths import LIBRARY, ROOT

PACKAGE = ROOT / "agent/inject/python"
WITH_PACKAGE = {"PYTHONPATH": PACKAGE, "LOCKSTEP_LIBRARY": LIBRARY}
SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1}


def action_table(lab, job):
    """The calls and seconds of each action, and of "[step]", from the text profile."""
    text = lab.cli("profile", job, "--format", "text").stdout
    table = text.partition("MEAN  ACTION\n")[2].partition("\n\n")[0]
    rows = re.findall(r"^ *(\d+) +([\d.]+) (\S+) +\S+ \S+  (.*)$", table, re.M)
    return {name: (int(calls), float(time) * SECONDS[unit]) for calls, time, unit, name in rows}


def action_calls(lab, job):
    return {name: calls for name, (calls, _) in action_table(lab, job).items()}


def annotations(trace):
    """The names of a trace's actions and steps, sorted."""
    return sorted(event["name"] for event in trace.select(ph="X", cat="user_annotation"))
