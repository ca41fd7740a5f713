"""Chrome traces."""

import gzip
import json
from pathlib import Path


class Trace:
    def __init__(self, document):
        self.document = document
        self.events = document["traceEvents"]

    @classmethod
    def load(cls, path):
        opener = gzip.open if Path(path).suffix == ".gz" else open
        with opener(path, "rt", encoding="utf-8") as file:
            return cls(json.load(file))

    def select(self, **fields):
        """The events with these fields, such as ph="X", cat="kernel"."""
        return [event for event in self.events if fields.items() <= event.items()]

    def process_names(self):
        """By pid."""
        events = self.select(ph="M", name="process_name")
        return {event["pid"]: event["args"]["name"] for event in events}

    def thread_names(self):
        """By (pid, tid)."""
        events = self.select(ph="M", name="thread_name")
        return {(event["pid"], event["tid"]): event["args"]["name"] for event in events}
