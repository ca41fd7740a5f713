"""The collector under a fleet that tests/load plays from a real agent's messages.

The messages are recorded once for all of these: LOCKSTEP_RECORD_S says for how long, and
LOCKSTEP_RECORDING names a folder in which to keep them for the next time. LOCKSTEP_NODES gives the
sizes of the small fleet and the large one.
"""

import json
import os
import re
import resource
import sqlite3
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

from gpu_costs import LIBRARY
from meters import show, sleep_to_boundary

from harness import BUILD, DIAGNOSING, PYTHON, ROOT, DdpJob, Lab, Postgres, wait_until
from harness.lab import flags

RECORD_S = int(os.environ.get("LOCKSTEP_RECORD_S", 50))
FLEETS = [int(nodes) for nodes in os.environ.get("LOCKSTEP_NODES", "100,1000").split(",")]
SCRATCH = tempfile.TemporaryDirectory()
WINDOW_S = 10
SLOT_S = 120
SPEED = 2
LOOK_MS = 2000  # the collector's --diagnose-every
RANKS = 8
RECORD_HZ = 760  # one recorded window is dealt out to 40 played ones
DAY_S = 86400


def record(lab, data, cgroup, windows, hz):
    """The agent's first and last windows are cut short, so they do not count."""
    agent = lab.agent(cgroup=cgroup, data=data, hz=hz, window=None)
    for _ in range(windows + 1):
        sleep_to_boundary(WINDOW_S)
    agent.stop()


def recording(lab):
    """Two real DDP ranks, then two on the simulated GPU. Returns the folder of their store."""
    data = Path(os.environ.get("LOCKSTEP_RECORDING", SCRATCH.name))
    if (data / "store.db").exists():
        return data
    cgroup = lab.cgroup()
    ddp = DdpJob(lab, "ddp", [cgroup])
    ddp.wait_for_steps(3)
    record(lab, data, cgroup, RECORD_S // WINDOW_S, RECORD_HZ)
    ddp.stop()
    command = [PYTHON, ROOT / "tests/simgpu/demo_job.py", "--ranks", 2, "--steps", 10**8]
    gpu = lab.spawn(
        *command, "--slow-rank", -1, cgroup=cgroup, env=LIBRARY | {"LOCKSTEP_JOB": "gpu"}
    )
    record(lab, data, cgroup, 1, None)
    gpu.kill()
    lab.ingest(data)
    return data


def start_fleet(lab, *arguments, **options):
    command = [BUILD / "tests/load/fleet", *flags(recording=recording(lab), **options)]
    return lab.spawn(*command, *arguments, cgroup=None)


def finish(fleet):
    fleet.popen.wait()
    return json.loads(fleet.wait().stdout or "null")


def fill(lab, seconds, **options):
    """Puts the last `seconds` straight into the store."""
    lab.data.mkdir(exist_ok=True)
    past = ["--from", f"-{seconds + WINDOW_S}s"]
    return finish(start_fleet(lab, *past, data=lab.data, windows=seconds // WINDOW_S, **options))


def await_summaries(lab, *arguments, database=None):
    finish(start_fleet(lab, "--await-summaries", *arguments, data=lab.data, database=database))


def cpu_s(pid):
    """Of its threads, ended ones too, and of the children that it has waited for."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def threads_s(pid):
    """By name, for those that matter."""
    spent = Counter()
    for task in Path(f"/proc/{pid}/task").iterdir():
        name = (task / "comm").read_text().strip().partition(":")[0]
        spent[name] += int((task / "schedstat").read_text().split()[0]) / 1e9
    return {name: seconds for name, seconds in spent.items() if seconds > spent.total() / 50}


def peak_mb(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1000


def timed(action, *arguments):
    """Its seconds on the clock, and on a CPU in the processes that it waits for."""
    began, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
    action(*arguments)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.monotonic() - began, sum(after[:2]) - sum(before[:2])


def roll_up(lab, database=None):
    finish(start_fleet(lab, "--roll-up", data=lab.data, database=database))


def start_kafka(lab):
    recording(lab)
    return lab.broker()


def start_collector(lab, kafka, **options):
    collector = lab.collector(broker=kafka, env=DIAGNOSING, **options)
    wait_until(lambda: kafka.has_topic(lab.topic("status")), "the topics")
    return collector


class Run:
    """One collector, and the nodes that send it two minutes of windows, SPEED times too fast."""

    def __init__(self, cleanups, kafka, nodes, postgres=None):
        folder = cleanups.enter_context(tempfile.TemporaryDirectory())
        self.lab = cleanups.enter_context(closing(Lab(Path(folder))))
        self.kafka, self.postgres = kafka, postgres
        self.name = f"{nodes:,} nodes into {'PostgreSQL' if postgres else 'SQLite'}"
        self.database = postgres and postgres.database()
        self.server_s = postgres and cpu_s(postgres.process.pid)
        self.collector = start_collector(
            self.lab, kafka, database=self.database, diagnose_every=f"{LOOK_MS // SPEED}ms"
        )
        for thread in Path(f"/proc/{self.collector.pid}/task").iterdir():
            os.sched_setaffinity(int(thread.name), [max(os.sched_getaffinity(0))])
        self.load = start_fleet(
            self.lab,
            *self.lab.kafka_flags(kafka),
            *flags(nodes=nodes, windows=SLOT_S // WINDOW_S, every=f"{WINDOW_S * 1000 // SPEED}ms"),
            *("--from", (int(time.time()) // SLOT_S + 1) * SLOT_S),  # to fill just one slot
        )

    def catch_up(self):
        self.sent = finish(self.load)
        return timed(self.lab.catch_up, self.kafka)[0]

    def conclude(self):
        """Does the upkeep that those windows will need. Returns the cores and the memory."""
        await_summaries(self.lab, "--hasten", database=self.database)
        shares = threads_s(self.collector.pid)
        spent_s, memory = cpu_s(self.collector.pid), peak_mb(self.collector.pid)
        jobs = json.loads(self.collector.get("/api/v1/jobs"))
        assert sum(job["samples"] for job in jobs) == self.sent["samples"]
        self.collector.stop()
        shares["roll-ups"] = timed(roll_up, self.lab, self.database)[1]
        cores = (spent_s + shares["roll-ups"]) / SLOT_S
        target = self.name.startswith(f"{FLEETS[-1]:,} ")
        show(
            f"{self.name}: the collector's CPU", [cores], "cores", 1 if target else None, keep=True
        )
        for thread, seconds in sorted(shares.items()):
            show(f"  of which {thread}", [seconds / SLOT_S], "cores")
        show(f"{self.name}: its peak memory", [memory], "MB", 1000 if target else None, keep=True)
        show(f"{self.name}: through Kafka", [self.sent["bytes"] / 1e6 / SLOT_S], "MB/s")
        if self.postgres:
            others = "SELECT 1 FROM pg_stat_activity WHERE application_name = 'lockstep'"
            wait_until(lambda: not self.postgres.query(others), "the server's processes to end")
            server_s = cpu_s(self.postgres.process.pid) - self.server_s
            show(f"{self.name}: the server's CPU", [server_s / SLOT_S], "cores", keep=True)
        return cores, memory


def fleet(lab):
    """Jobs of 64 ranks: ingestion, diagnosis, summaries and roll-ups, all on one CPU."""
    small, large = FLEETS
    with ExitStack() as cleanups:
        kafka = start_kafka(lab)
        postgres = cleanups.enter_context(closing(Postgres()))
        runs = [Run(cleanups, kafka, small, postgres), *(Run(cleanups, kafka, n) for n in FLEETS)]
        lag_s, *_ = [run.catch_up() for run in reversed(runs)]
        show(f"{runs[-1].name}: from the last message to its commit", [lag_s], "s", WINDOW_S)
        _, few, many = (run.conclude() for run in runs)
    for what, less, more in zip(("CPU", "memory"), few, many, strict=True):
        name = f"The collector's {what} with {large:,} nodes, over that with {small:,}"
        show(name, [more / less], "times", large / small)


def flame_graph(lab):
    """The last hour of a job of 64 ranks, while 1,000 nodes send in real time."""
    kafka = start_kafka(lab)
    fill(lab, 3700, nodes=8, run=2)
    collector = start_collector(lab, kafka)
    await_summaries(lab, "--hasten")
    options = {"nodes": FLEETS[-1], "windows": 3, "every": f"{WINDOW_S}s"}
    load = start_fleet(lab, *lab.kafka_flags(kafka), **options)
    query = {"job": "job0", "format": "svg", "from": "-1h"}
    served = []
    while load.returncode is None:
        served.append(timed(lambda: collector.get("/api/v1/profile", **query))[0])
        time.sleep(0.5)
    finish(load)
    name = f"A flame graph of an hour of 64 ranks, while {FLEETS[-1]:,} nodes send"
    show(name, served, "s", 1)


def large_report(lab):
    """A job of 8,192 ranks with more windows than the report reads of its own accord."""
    fill(lab, 90, nodes=1024, job_nodes=1024)
    path = lab.dir / "report.json"
    times = [
        timed(lambda: path.write_text(lab.cli("report", "job0", "--json").stdout)) for _ in range(2)
    ]
    report = json.loads(path.read_text())
    assert len(report["ranks"]) == 1024 * RANKS
    assert report["verdict"]["state"] != "too_little_evidence"
    assert any(note.startswith("this covers only") for note in report["notes"])
    show("The report on 8,192 ranks", [clock for clock, _ in times], "s", 10)
    show("  in CPU time", [cpu for _, cpu in times], "s")
    show("  the period that it covers", [(report["end_ns"] - report["start_ns"]) / 1e9], "s")


def store_growth(lab):
    """Half an hour of 32 ranks: as sent, with its summaries, and rolled up."""
    nodes, seconds = 4, 1800
    start = int(time.time() - DAY_S) // 600 * 600
    lab.data.mkdir()
    options = {"data": lab.data, "nodes": nodes, "windows": seconds // WINDOW_S, "from": start}
    sent = finish(start_fleet(lab, **options))

    def daily_mb(size):
        return [size / 1e6 / (nodes * RANKS) * DAY_S / seconds]

    def ask(sql):
        with closing(sqlite3.connect(lab.data / "store.db")) as store:
            return store.execute(sql).fetchone()[0]

    used = (
        "SELECT (page_count - freelist_count) * page_size"
        " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
    )
    show("Samples in a rank's window", [sent["samples"] / sent["messages"] / RANKS], "")
    show("A node's message", [sent["bytes"] / sent["messages"] / 1000], "kB")
    show("Sent, per rank and day", daily_mb(sent["bytes"]), "MB")
    collector = lab.collector(roll_up_after="7d")
    await_summaries(lab, "--hasten")
    collector.stop()
    show("Stored until the roll-up, per rank and day", daily_mb(ask(used)), "MB", keep=True)
    before = lab.cli("profile", "job0", "--format", "collapsed").stdout
    roll_up(lab)
    show("The store's growth after the roll-up, per rank and day", daily_mb(ask(used)), "MB", 20)
    assert lab.cli("profile", "job0", "--format", "collapsed").stdout == before
