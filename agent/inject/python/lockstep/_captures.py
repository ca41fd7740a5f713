"""Captures that the program starts itself."""

from __future__ import annotations

import atexit
import errno
import functools
import os
import re
import time
from typing import NamedTuple

from . import _background, _operators
from ._library import Option, View, encode, library, log, view

DEFAULT_NAME = "{run_id}.trace.json.gz"
MAX_FIELD_CHARACTERS = 50  # four bytes each still fit a file name


class Run(NamedTuple):
    run_id: str
    template: str | None


_run: Run | None = None


def start(
    path_template: str | os.PathLike[str] | None = None,
    run_id: str | None = None,
    *,
    with_stack: bool = False,
    record_shapes: bool = False,
    profile_memory: bool = False,
    with_flops: bool = False,
    with_modules: bool = False,
) -> None:
    """Starts a capture of this process, and closes any other capture that has it.

    The ranks of a job share the capture that they start with the same `run_id`. Repeating a start
    changes nothing. The trace is saved under `path_template`, in which `{rank}`, `{pid}`, `{host}`
    and `{run_id}` are filled in; with None it stays with the collector.
    """
    global _run
    run = Run("" if run_id is None else str(run_id), _absolute(path_template))
    if _run and _run.run_id == run.run_id:
        return
    if _run:
        stop()
    _run = run
    if not library:
        return
    options = (
        Option.WITH_STACK * with_stack
        | Option.RECORD_SHAPES * record_shapes
        | Option.PROFILE_MEMORY * profile_memory
        | Option.WITH_FLOPS * with_flops
        | Option.WITH_MODULES * with_modules
    )
    library.lockstep_start(encode(run.run_id), options)
    if view().has_agent:
        _operators.pin(options & ~int(Option.WITH_STACK))


def stop(run_id: str | None = None) -> str | None:
    """Stops the capture, and returns at once with the path that its trace will have.

    The trace is fetched in the background, and the program's exit waits for that. Returns None if
    the start gave no path. With no capture, or the id of another, it warns and returns None.
    """
    global _run
    run = _run
    if not run:
        log.warning("lockstep: stop() was ignored: no capture has been started")
        return None
    if run_id is not None and str(run_id) != run.run_id:
        log.warning("lockstep: stop(%r) was ignored: the capture is %r", run_id, run.run_id)
        if library:
            library.lockstep_package_warn(b"a stop with another run_id was ignored")
        return None
    _run = None
    stopped_ns = time.time_ns()
    if library:
        _operators.unpin()
        library.lockstep_stop(None)
    seen = view()
    path = _fill(run.template, run.run_id, seen) if run.template else None
    if path and seen.has_agent:
        _background.run(functools.partial(_fetch, seen, stopped_ns, path))
    elif path:
        cause = "no agent profiles this process" if library else "liblockstep.so was not found"
        log.warning("lockstep: %s is not written: %s; try `lockstep run`", path, cause)
    return path


def wait(timeout: float | None = None) -> bool:
    """Waits until every fetch of a trace has succeeded or failed. False if the time ran out."""
    return _background.join(timeout)


def is_active() -> bool:
    """Whether a capture records this process now, whoever started it."""
    return bool(library and library.lockstep_is_active())


def add_metadata(key: str, value: object) -> None:
    """Adds an entry to every trace of this process from now on. What is no string becomes JSON."""
    if not library:
        return
    import json

    try:
        text = value if isinstance(value, str) else json.dumps(value, default=str)
    except (TypeError, ValueError):  # keys that are no strings, or a cycle
        text = repr(value)
    err = -library.lockstep_add_metadata(encode(str(key)), encode(text))
    if err:
        causes = {errno.E2BIG: "it has over 16,000 bytes", errno.ENOSPC: "there are 128 keys"}
        log.warning("lockstep: metadata %r is left out: %s", key, causes.get(err, os.strerror(err)))


def _absolute(template: str | os.PathLike[str] | None) -> str | None:
    if template is None:
        return None
    path = os.path.expanduser(template)
    if path.endswith(os.sep) or os.path.isdir(path):
        path = os.path.join(path, DEFAULT_NAME)
    return os.path.abspath(path)


def _fill(template: str, run_id: str, seen: View) -> str:
    given_rank = os.environ.get("RANK", "")
    rank = int(given_rank) if not seen.has_agent and given_rank.isdecimal() else seen.rank
    # Ranks must not overwrite each other's file.
    if rank >= 0 and "{rank}" not in template and "{pid}" not in template:
        template = re.sub(
            r"(\.pt)?(\.trace)?(\.json)?(\.gz)?\Z", r"_rank{rank}\g<0>", template, count=1
        )
    fields = {
        "rank": str(max(rank, 0)),
        "pid": str(os.getpid()),
        "host": os.uname().nodename,
        "run_id": re.sub(r"^\.|[^\w.-]", "_", run_id)[:MAX_FIELD_CHARACTERS] or "lockstep",
    }
    return re.sub(r"\{(rank|pid|host|run_id)\}", lambda found: fields[found[1]], template)


def _fetch(seen: View, stopped_ns: int, path: str) -> None:
    try:
        from ._traces import save_trace

        save_trace(seen, stopped_ns, path)
    except Exception as error:
        log.warning(
            "lockstep: %s is not written: %s; `lockstep trace JOB --capture %s` may still get it",
            path,
            error,
            seen.capture_id,
        )


def _at_exit() -> None:
    if _run:
        stop()
    _operators.follow(0)
    _background.join()


def _after_fork() -> None:
    global _run
    _run = None


atexit.register(_at_exit)
os.register_at_fork(after_in_child=_after_fork)
