"""Fills a lab's store without an agent. Stacks are written as in tests/unit/collector/batches.h."""

import json
import zlib
from collections import Counter

from .paths import BUILD

START_NS = 1_700_000_000 * 10**9
MS = 10**6
# Everything that a format might trip over.
AWKWARD = 'a"b\\c\nd;e<f>&g]]>\x1b[31m\x9b\u2028\uffff\u00e9\U0001f600'


def item(kind, stack, rank=0, pid=100, **fields):
    return {
        "kind": f"KIND_{kind.upper()}",
        "stack": stack,
        "rank": rank,
        "pid": pid,
        "tid": pid,
    } | fields


def total(kind, stack, count, **fields):
    """By default each of its events stands for itself and lasts 10 ms."""
    amounts = {"count": count, "weight": count, "duration_ns": count * 10 * MS}
    return item(kind, stack, **amounts | fields)


def event(kind, start_ns, duration_ns=0, stack="", **fields):
    return item(kind, stack, start_ns=start_ns, duration_ns=duration_ns, **fields)


def batch(job, items, node="node0", **fields):
    """A ten-second window of totals, or with capture= a chunk of events."""
    return {"job": job, "items": items, "node": node, "start_ns": START_NS, "last": True} | fields


def store(lab, batches):
    """Each job has agents of its own, which number its messages in this order."""
    sent = Counter()
    for one in batches:
        sent[one["job"], one["node"]] += 1
        one.setdefault("sequence", sent[one["job"], one["node"]])
        one.setdefault("agent_run", zlib.crc32(one["job"].encode()))
    path = lab.dir / "batches.json"
    path.write_text(json.dumps(batches))
    lab.data.mkdir(exist_ok=True)
    lab.run(BUILD / "tests/outputs/store-batches", lab.data, path)
    return lab
