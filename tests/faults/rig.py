"""One job, its agent and its collector, and the check that nothing was lost between them."""

import json
import sqlite3
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from harness import BUILD, PATIENCE_S, PYTHON, wait_until
from spools import Spool

HERE = Path(__file__).parent
FIXTURES = BUILD / "tests/faults"
JOB = "steady"


class Rig:
    def __init__(self, lab, kafka):
        self.lab, self.kafka = lab, kafka
        # A rank has a message in every window, even in one in which it does nothing.
        self.workload = lab.spawn(PYTHON, HERE / "steady.py", env={"RANK": 0, "WORLD_SIZE": 1})
        self.spool = None

    def close(self):
        if self.spool:
            self.spool.close()

    def start_agent(self, **options):
        """Does not wait. Each start has the data folder of the first."""
        data = self.spool.folder.parent if self.spool else self.lab.dir / "agent"
        usual = {"cgroup": self.workload.cgroup, "job": JOB, "node": "node", "broker": self.kafka}
        usual |= {"data": data, "window": "200ms", "hz": 499}
        agent = self.lab.start_agent(**usual | options)
        self.spool = self.spool or Spool(agent.data)
        return agent

    def agent(self, **options):
        agent = self.start_agent(**options).wait_until_ready()
        self.spool.hold()
        return agent

    def collector(self, **options):
        collector = self.lab.collector(**{"broker": self.kafka, "partitions": 1} | options)
        collector.wait_for(lambda: self.kafka.has_topic(self.lab.topic("status")), "the topics")
        return collector

    def query(self, sql):
        uri = f"file:{self.lab.data}/store.db?mode=ro"
        with closing(sqlite3.connect(uri, uri=True, timeout=PATIENCE_S)) as store:
            return store.execute(sql).fetchall()

    def received(self):
        """The run and sequence number of each message that the store has had."""
        ranges = self.query("SELECT agent_run, first, last FROM received JOIN runs ON id = run")
        return sorted((run, n) for run, first, last in ranges for n in range(first, last + 1))

    def wait_for_more(self, count=3):
        """Until so many more messages with samples are spooled."""

        def so_far():
            return sum(message.samples > 0 for message in self.spool.messages())

        goal = so_far() + count
        wait_until(lambda: so_far() >= goal, f"{count} more messages")

    def wait_until_stored(self, lost=()):
        """All that is spooled by now."""
        wanted = {(m.run, m.sequence) for m in self.spool.messages() if m not in lost}
        wait_until(lambda: wanted <= set(self.received()), "the spooled messages to be stored")

    def flow(self, lost=()):
        self.wait_for_more()
        self.wait_until_stored(lost)

    def finish(self, agent, lost=()):
        """Stops the agent once it has caught up, and audits."""
        self.flow(lost)
        agent.stop()
        self.wait_until_stored(lost)
        self.lab.catch_up(self.kafka)  # so that any copies have been read too
        return self.audit(lost)

    def audit(self, lost=()):
        """The store has each spooled message once, but for `lost`, which the job shows as gaps.

        Returns the job's counts of what was lost outside the spool.
        """
        spooled = self.spool.messages()
        kept = [message for message in spooled if message not in lost]
        runs = defaultdict(list)
        for message in spooled:
            runs[message.run].append(message.sequence)
        assert all(numbers == list(range(1, len(numbers) + 1)) for numbers in runs.values())
        assert self.received() == sorted((message.run, message.sequence) for message in kept)
        stored = sorted(data for (data,) in self.query("SELECT data FROM batches"))
        assert stored == sorted(message.data for message in kept if message.job)

        [job] = self.lab.jobs()
        samples = sum(message.samples for message in kept)
        assert job["samples"] == self.lab.profile(JOB).total == samples > 0
        gaps = [range(gap["first_sequence"], gap["last_sequence"] + 1) for gap in job["gaps"]]
        assert sorted(n for gap in gaps for n in gap) == sorted(m.sequence for m in lost)
        assert self.workload.returncode is None
        return {loss["name"]: loss["count"] for loss in job["losses"]}


def message_losses(losses):
    return {name: count for name, count in losses.items() if name.startswith("messages_")}


def set_aside(collector):
    """From each reason to its count."""
    health = json.loads(collector.get("/api/v1/health"))
    return {row["reason"]: row["count"] for row in health["set_aside"]}


def assert_unbroken(messages):
    """Each window of a run starts where the one before it ended, by the monotonic clock."""
    ends = {}
    for message in messages:
        start_ns = message.start_ns - message.offset_ns
        assert ends.get(message.run, start_ns) == start_ns
        ends[message.run] = message.end_ns - message.offset_ns
