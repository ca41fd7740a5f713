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

    def slices(self, category, rank):
        """One rank's complete events of a category, in the order of their starts."""
        events = [e for e in self.select(ph="X", cat=category) if e["args"]["rank"] == rank]
        return sorted(events, key=lambda event: event["ts"])

    def steps(self, rank):
        annotations = self.slices("user_annotation", rank)
        return [event for event in annotations if event["name"].startswith("ProfilerStep#")]

    @property
    def warnings(self):
        """One to a line."""
        return "\n".join(self.document["lockstep"]["warnings"])

    def process_names(self):
        """By pid."""
        events = self.select(ph="M", name="process_name")
        return {event["pid"]: event["args"]["name"] for event in events}

    def thread_names(self):
        """By (pid, tid)."""
        events = self.select(ph="M", name="thread_name")
        return {(event["pid"], event["tid"]): event["args"]["name"] for event in events}
