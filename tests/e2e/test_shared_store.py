"""Several collectors in one consumer group, with one PostgreSQL."""

import json
import sqlite3
import urllib.error
from contextlib import closing

import pytest

from harness import BIN, DIAGNOSING, PYTHON, wait_until

QUERIES_IN_OUTAGE = 30
PASSWORD = "hunter2-and-more"
NODES = ["a", "b"]
JOBS = ["one", "two", "three", "four"]
WORK = "import time\nwhile True:\n    sum(range(20000))\n    time.sleep(0.02)"
QUICK_GROUP = ["session.timeout.ms=6000", "heartbeat.interval.ms=200"]
MESSAGES = "SELECT node, sequence, length(data) FROM batches JOIN runs ON runs.id = run"


class Cluster:
    """Two nodes, each with a rank of every job. The last test that uses it ends it."""

    def __init__(self, lab, kafka, postgres):
        self.lab, self.kafka, self.postgres = lab, kafka, postgres
        self.url = postgres.database(PASSWORD)
        self.collectors = [self.collector(), self.collector()]
        wait_until(lambda: kafka.has_topic(lab.topic("status")), "the topics")
        self.agents = []
        for rank, node in enumerate(NODES):
            cgroup = lab.cgroup()
            for job in JOBS:
                variables = {"LOCKSTEP_JOB": job, "RANK": rank, "WORLD_SIZE": len(NODES)}
                lab.spawn(PYTHON, "-c", WORK, cgroup=cgroup, env=variables)
            self.agents.append(lab.agent(cgroup=cgroup, node=node, broker=kafka))
        wait_until(self.is_known, "both ranks of every job")

    def collector(self, group="main"):
        return self.lab.collector(
            data=self.lab.dir / f"collector{len(self.lab.processes)}",
            broker=self.kafka,
            group=group,
            kafka=QUICK_GROUP,
            database=self.url,
            answer_timeout="100s",
            env=DIAGNOSING | {"PGPASSWORD": PASSWORD},
        )

    def query(self, sql):
        return self.postgres.query(sql, f"{self.url}&password={PASSWORD}")

    def is_known(self):
        ((nodes, ranks),) = self.query("SELECT (SELECT count(*) FROM nodes), count(*) FROM ranks")
        return (nodes, ranks) == (len(NODES), len(NODES) * len(JOBS))

    def cli(self, collector, command, *arguments):
        remote = ["--collector", collector.url]
        return self.lab.cli(command, *remote, *arguments, env={"LOCKSTEP_DATA": None})

    def wait_for_more(self):
        """Until every job has had another window from every node."""
        progress = "SELECT job, run, end_ns FROM job_runs"
        before = set(self.query(progress))
        wait_until(lambda: not before & set(self.query(progress)), "more from every partition")


@pytest.fixture(scope="module")
def cluster(module_lab, kafka, postgres):
    return Cluster(module_lab, kafka, postgres)


def test_a_capture_asked_of_one_collector_is_served_by_the_other(cluster):
    first, second = cluster.collectors
    request = ["--job", "one", "--id", "both", "--duration", "200ms", "--wait-for-target", "60s"]
    cluster.cli(first, "capture", *request, "--wait")
    # Until it is closed, a window that overtakes another makes it read as open for a moment.
    wait_until(lambda: cluster.query("SELECT closed FROM captures") == [(1,)], "its closing")
    outcome = json.loads(second.get("/api/v1/capture", id="both"))
    assert (outcome["state"], [node["node"] for node in outcome["nodes"]]) == ("done", NODES)
    traces = [c.get("/api/v1/trace", job="one", capture="both") for c in cluster.collectors]
    assert json.loads(traces[0])["traceEvents"] == json.loads(traces[1])["traceEvents"]


def test_every_route_runs_on_postgresql(cluster):
    collector = cluster.collectors[1]
    for route in ["jobs", "health", "fleet", "findings", "nodes", "captures"]:
        collector.get(f"/api/v1/{route}")
    for route in ["job", "profile", "flame", "series", "report", "devices", "findings"]:
        collector.get(f"/api/v1/{route}", job="one")
    for route in ["timeline", "report", "report/html", "trace/summary", "trace/ranks", "profile"]:
        collector.get(f"/api/v1/{route}", job="one", capture="both")
    collector.get("/api/v1/mode", id="none")
    assert "<module>" in cluster.cli(collector, "stacks", "two").stdout
    with pytest.raises(urllib.error.HTTPError, match="404"):
        collector.get("/api/v1/job", job=b"\xff'?")


def test_an_import_goes_into_the_shared_store(cluster):
    lab = cluster.lab
    kernel = {"ph": "X", "cat": "kernel", "name": "gemm", "pid": 0, "tid": 7, "ts": 1, "dur": 5}
    file = lab.dir / "imported.json"
    file.write_text(json.dumps({"traceEvents": [kernel | {"args": {"device": 0, "stream": 7}}]}))
    database = cluster.postgres.database()
    lab.cli("import", "--job", "old", "--database", database, "--data", lab.dir / "import", file)
    collector = lab.collector(data=lab.dir / "import", database=database, retain_for="1h")
    report = json.loads(collector.get("/api/v1/report", job="old", format="json"))
    assert report["ranks"][0]["gpu"]["kernels"] == 1


def test_the_jobs_are_shared_out_for_diagnosis(cluster):
    shares = "SELECT count(*) FROM leases WHERE name LIKE 'job %' GROUP BY holder"
    wait_until(lambda: cluster.query(shares) == [(2,), (2,)], "two jobs for each collector")


def test_each_message_is_stored_once_over_kills_rebalances_and_an_outage(cluster):
    lab, (first, second) = cluster.lab, cluster.collectors
    assert "error: the PostgreSQL" not in first.stderr + second.stderr
    first.kill()
    third = cluster.collector()
    cluster.wait_for_more()
    cluster.postgres.crash()
    second.wait_for_output("cannot connect to the PostgreSQL database")
    for _ in range(QUERIES_IN_OUTAGE):
        with pytest.raises(urllib.error.HTTPError, match="503"):
            second.get("/api/v1/jobs")
    assert second.stderr.count("cannot connect") < QUERIES_IN_OUTAGE
    cluster.postgres.start()
    cluster.wait_for_more()
    for agent in cluster.agents:
        agent.stop()
    lab.catch_up(cluster.kafka)

    # One collector with SQLite, and one that reads it all again into the shared store.
    alone = lab.collector(broker=cluster.kafka, group="alone")
    cluster.collector(group="replay")
    for group in ("alone", "replay"):
        lab.catch_up(cluster.kafka, group)
    with closing(sqlite3.connect(lab.data / "store.db")) as store:
        assert sorted(cluster.query(MESSAGES)) == sorted(store.execute(MESSAGES))

    def answers(collector):
        jobs = json.loads(collector.get("/api/v1/jobs"))
        stacks = [collector.get("/api/v1/profile", job=job, format="collapsed") for job in JOBS]
        return [job | {"overhead": None, "findings": None} for job in jobs], stacks

    assert answers(second) == answers(third) == answers(alone)
    assert all(job["samples"] and not job["gaps"] for job in answers(second)[0])
    assert not [p.name for p in lab.processes if PASSWORD in p.stdout + p.stderr]
    assert "another collector" not in second.stderr


@pytest.mark.parametrize(
    ("url", "status", "cause"),
    [
        ("{url}&password=s3cret", 1, "password authentication failed"),
        ("{url}", 1, "set PGPASSWORD"),
        ("postgresql://me:s3cret%zz@/db?host={folder}", 2, "--database takes a URL"),
        ("postgresql://me:x/s3cret@/db?host={folder}", 2, "--database takes a URL"),
        ("postgresql://me:x@s3cret@/db?host={folder}", 2, "--database takes a URL"),
        ("host={folder} password=my s3cret", 2, "--database takes a URL"),
        ("mysql://me:s3cret@/db", 2, "--database takes a URL"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(lab, postgres, url, status, cause):
    url = url.format(url=postgres.database(PASSWORD), folder=postgres.folder)
    command = [BIN / "lockstep-collector", "--data", lab.data, "--log-level", "debug"]
    done = lab.run(*command, "--database", url, env={"PGPASSWORD": None}, expect=status)
    assert cause in done.stderr
    assert "s3cret" not in done.stderr
