"""The collector under a fleet that tests/load plays from a real agent's messages.

The messages are recorded once for all of these: LOCKSTEP_RECORD_S says for how long, and
LOCKSTEP_RECORDING names a folder in which to keep them for the next time. LOCKSTEP_NODES lists the
sizes of the fleets.
"""

import json
import os
import re
import resource
import sqlite3
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from gpu_costs import LIBRARY
from meters import show, sleep_to_boundary

from harness import BUILD, DIAGNOSING, PYTHON, ROOT, Broker, DdpJob, Lab, Postgres, wait_until
from harness.lab import flags

RECORD_S = int(os.environ.get("LOCKSTEP_RECORD_S", 50))
FLEETS = [int(nodes) for nodes in os.environ.get("LOCKSTEP_NODES", "100,1000").split(",")]
SCRATCH = tempfile.TemporaryDirectory()
WINDOW_S = 10
SLOT_S = 120
RANKS = 8
RECORD_HZ = 760  # the samples of one recorded window are dealt out to 40 played ones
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


@contextmanager
def servers(lab, engines):
    """Gives Kafka, and PostgreSQL if it is among the engines."""
    recording(lab)
    (lab.dir / "kafka").mkdir()
    with ExitStack() as cleanups:
        kafka = Broker(lab.dir / "kafka")
        cleanups.callback(kafka.kill)
        shared = "PostgreSQL" in engines
        yield kafka, cleanups.enter_context(closing(Postgres())) if shared else None


def start_collector(lab, kafka, database=None):
    collector = lab.collector(broker=kafka, database=database, env=DIAGNOSING)
    wait_until(lambda: kafka.has_topic(lab.topic("status")), "the topics")
    return collector


def ingest(lab, kafka, postgres, nodes):
    database = postgres and postgres.database()
    server_s = postgres and cpu_s(postgres.process.pid)
    collector = start_collector(lab, kafka, database)
    start = int(time.time()) // SLOT_S * SLOT_S  # the windows that are past are sent at once
    options = {"nodes": nodes, "windows": SLOT_S // WINDOW_S, "from": start}
    sent = finish(start_fleet(lab, *lab.kafka_flags(kafka), **options))
    lab.catch_up(kafka)
    await_summaries(lab, "--hasten", database=database)
    name = f"{nodes:,} nodes into {'PostgreSQL' if postgres else 'SQLite'}:"
    show(f"{name} the collector's CPU", [cpu_s(collector.pid) / SLOT_S], "cores", 1)
    for thread, seconds in sorted(threads_s(collector.pid).items()):
        show(f"  of which the thread {thread}", [seconds / SLOT_S], "cores")
    show(f"{name} its peak memory", [peak_mb(collector.pid)], "MB", 1000)
    jobs = json.loads(collector.get("/api/v1/jobs"))
    assert sum(job["samples"] for job in jobs) == sent["samples"]
    collector.stop()
    if postgres:
        others = "SELECT 1 FROM pg_stat_activity WHERE application_name = 'lockstep'"
        wait_until(lambda: not postgres.query(others), "the server's processes to end")
        show(
            f"{name} the server's CPU", [(cpu_s(postgres.process.pid) - server_s) / SLOT_S], "cores"
        )
    show(f"{name} through Kafka", [sent["bytes"] / 1e6 / SLOT_S], "MB/s")


def fleet(lab):
    """Two minutes of jobs of 64 ranks, with their diagnosis and their summaries."""
    with servers(lab, ["SQLite", "PostgreSQL"]) as (kafka, postgres):
        for server in (None, postgres):
            for nodes in FLEETS:
                with tempfile.TemporaryDirectory() as folder, closing(Lab(Path(folder))) as own:
                    ingest(own, kafka, server, nodes)


def time_command(lab, *arguments):
    """Its seconds on the clock and on a CPU."""
    began, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
    lab.cli(*arguments)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.monotonic() - began, sum(after[:2]) - sum(before[:2])


def flame_graph(lab):
    """The last hour of a job of 64 ranks, while 1,000 nodes send."""
    with servers(lab, ["SQLite"]) as (kafka, _):
        fill(lab, 3700, nodes=8, run=2)
        collector = start_collector(lab, kafka)
        await_summaries(lab)
        load = start_fleet(lab, *lab.kafka_flags(kafka), nodes=FLEETS[-1], windows=4)
        served, spent = [], []
        while load.returncode is None:
            began = time.monotonic()
            collector.get("/api/v1/profile", job="job0", format="svg", **{"from": "-1h"})
            served.append(time.monotonic() - began)
            spent.append(
                time_command(lab, "profile", "job0", "--from", "-1h", "--format", "svg")[1]
            )
            time.sleep(2)
        show("A flame graph of an hour of 64 ranks, while ingesting", served, "s", 1)
        show("The same, in CPU time", spent, "s", 1)


def large_report(lab):
    """A job of 8,192 ranks that has run for a minute. The report chooses its own range."""
    fill(lab, 60, nodes=1024, job_nodes=1024)
    times = [time_command(lab, "report", "job0", "--json") for _ in range(3)]
    show("The report on 8,192 ranks", [clock for clock, _ in times], "s", 10)
    show("The same, in CPU time", [cpu for _, cpu in times], "s", 10)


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
    await_summaries(lab)
    collector.stop()
    show("Stored until the roll-up, per rank and day", daily_mb(ask(used)), "MB")
    before = lab.cli("profile", "job0", "--format", "collapsed").stdout
    lab.collector(roll_up_after="12h")
    wait_until(lambda: not ask("SELECT count(*) FROM summaries"), "the roll-up")
    show("Stored after it, per rank and day", daily_mb(ask(used)), "MB", 20)
    assert lab.cli("profile", "job0", "--format", "collapsed").stdout == before
