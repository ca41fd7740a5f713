"""Fetches the trace of a capture that this process has stopped."""

from __future__ import annotations

import contextlib
import math
import os
import shutil
import time
import uuid
from typing import IO, Any

from ._collector import Collector, CollectorError, NotFound
from ._library import View


def _status_time(unix_ns: int) -> str:
    """As statuses write times, which sort as text."""
    seconds, nanoseconds = divmod(unix_ns, 10**9)
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(seconds))}.{nanoseconds:09}Z"


def _is_stored(nodes: list[dict[str, Any]], seen: View, stopped_ns: int) -> bool:
    for node in nodes:
        members = {(one.get("pid"), one.get("rank", -1)): one for one in node.get("processes", ())}
        if own := members.get((seen.pid, seen.rank)):
            if node["state"] in ("refused", "failed") and not node.get("chunks"):
                raise CollectorError(f"the capture failed: {node.get('reason')}")
            # While other ranks record on, `chunks` says how many hold this one's share.
            return bool(node["stored"] or own.get("chunks", math.inf) <= node["stored_chunks"])
    # A node lists only those who joined since the capture last closed there. Without us, that was
    # either before we came, or after we left.
    return all(node["stored"] for node in nodes) and any(
        node.get("end", "") >= _status_time(stopped_ns) for node in nodes
    )


def _replace(path: str, content: IO[bytes]) -> None:
    folder = os.path.dirname(path)
    partial = os.path.join(folder, f".lockstep-{uuid.uuid4().hex}.part")
    os.makedirs(folder, exist_ok=True)
    try:
        with open(partial, "xb") as file:
            shutil.copyfileobj(content, file)
        if getattr(content, "length", 0):
            raise CollectorError("the collector's reply was cut short")
        os.replace(partial, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(partial)


def save_trace(seen: View, stopped_ns: int, path: str) -> None:
    """Writes this rank's part, or with no rank all of it. The file appears whole or not at all."""
    collector = Collector()

    def open_trace() -> IO[bytes]:
        capture = collector.read_json("capture", id=seen.capture_id)
        if not _is_stored(capture["nodes"], seen, stopped_ns):
            raise NotFound("the collector does not have all of it yet")
        if not capture["jobs"]:
            raise NotFound("the capture is empty")
        return collector.open(
            "trace",
            job=next(iter(capture["jobs"])),
            capture=seen.capture_id,
            rank=seen.rank if seen.rank >= 0 else None,
            gzip="true" if path.endswith(".gz") else None,
        )

    with collector.persist(open_trace) as trace:
        _replace(path, trace)
