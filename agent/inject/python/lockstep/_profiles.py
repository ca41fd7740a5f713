"""Fetches the functions that this process's actions spent their time in."""

from __future__ import annotations

import contextlib
import marshal
import os
import time
from collections.abc import Iterable
from typing import Any

from ._actions import action
from ._collector import Collector, CollectorError, NotFound
from ._library import hash_job, view

# pstats' table: (file, line, function) to (calls, calls, own time, total time, callers).
Functions = dict[tuple[str, int, str], Any]

WAITING = "lockstep.wait"


def _find_job(collector: Collector, job_hash: int) -> str:
    name = os.environ.get("LOCKSTEP_JOB", "")
    if hash_job(name) == job_hash:
        return name
    for job in collector.read_json("jobs"):
        if hash_job(job["name"]) == job_hash:
            return str(job["name"])
    raise NotFound("the collector has nothing of this job")


def fetch_functions(actions: Iterable[str], since_ns: int) -> dict[str, Functions]:
    """This rank's samples in each action, in the agent's windows from a Unix time until now."""
    seen, collector, until_ns = view(), Collector(), time.time_ns()
    if not seen.has_agent:
        raise CollectorError("no agent profiles this process; try `lockstep run`")
    job = collector.persist(lambda: _find_job(collector, seen.job))

    def read(name: str, from_ns: int) -> Functions:
        selection = {"from": f"{from_ns / 1e9:.6f}", "rank": seen.rank if seen.rank >= 0 else None}
        options = {"format": "pstats", "python_only": "true", **selection}
        functions: Functions = marshal.loads(
            collector.read("profile", job=job, action=name, **options)
        )
        return functions

    def read_last_window() -> None:
        # Once an action that is later than all others has arrived, they have too.
        with action(WAITING):
            read(WAITING, until_ns)

    collector.persist(read_last_window)
    tables = {}
    for name in actions:
        with contextlib.suppress(NotFound):
            tables[name] = read(name, since_ns)
    return tables
