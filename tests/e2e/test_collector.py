"""The collector: Kafka, its data directory, and its HTTP server."""

import http.client
import json
import select
import signal
import socket
import sqlite3
from contextlib import closing, suppress
from urllib.parse import urlsplit

import pytest

from harness import BIN, PATIENCE_S, PYTHON, wait_until

COLLECTOR = BIN / "lockstep-collector"
TOKEN = "0123456789abcdef"
JOB = "a \"job\"; <é> & 'more'"


def ask(collector, path, **headers):
    url = urlsplit(collector.url)
    with closing(http.client.HTTPConnection(url.hostname, url.port, timeout=PATIENCE_S)) as link:
        link.request("GET", path, headers=headers)
        response = link.getresponse()
        return response.status, response.read()


def test_kafka_replays_change_nothing_and_bad_messages_are_set_aside(lab, kafka):
    def set_aside():
        return json.loads(collector.get("/api/v1/health"))["set_aside"]

    collector = lab.collector(broker=kafka, partitions=1)
    wait_until(lambda: kafka.has_topic(lab.topic("profiles")), "the topics")
    cgroup = lab.cgroup()
    agent = lab.agent(cgroup=cgroup, job=JOB, broker=kafka)
    lab.run(PYTHON, "-c", "import time\nwhile time.process_time() < 0.5: pass", cgroup=cgroup)
    agent.stop()
    messages = kafka.consume(lab.topic("profiles"))
    kafka.produce(lab.topic("profiles"), b"junk")
    wait_until(set_aside, "the junk, which follows the profiles")
    before = lab.jobs()
    assert [job["name"] for job in before] == [JOB]
    assert before[0]["samples"] == lab.profile(JOB).total > 0

    collector.kill()
    for _, value in messages:
        kafka.produce(lab.topic("profiles"), value)
    kafka.produce(lab.topic("profiles"), b"LSTP\xff from the future")
    collector = lab.collector(broker=kafka, group="from-the-start")
    wait_until(lambda: len(set_aside()) == 2, "the replay")
    assert [reason["count"] for reason in set_aside()] == [1, 1]
    assert lab.jobs() == lab.jobs("--collector", collector.url) == before
    assert "upgrade the collector" in lab.cli("jobs", "--collector", collector.url).stderr
    assert lab.profile(JOB, collector=collector.url) == lab.profile(JOB)
    assert JOB in lab.cli("profile", "typo", "--collector", collector.url, expect=1).stderr

    kafka.process.signal(signal.SIGSTOP)
    try:
        collector.stop()
    finally:
        kafka.process.signal(signal.SIGCONT)


def test_it_creates_the_topics_and_doctor_finds_them(lab, kafka):
    collector = lab.collector(broker=kafka, partitions=2)
    for topic, partitions in {"profiles": 2, "captures": 2, "control": 1, "status": 2}.items():
        line = f'"{lab.topic(topic)}" with {partitions} partitions'.encode()
        wait_until(lambda line=line: line in kafka.kcat("-L"), topic)
    flags = [*lab.kafka_flags(kafka), "--timeout", PATIENCE_S, "--collector", collector.url]
    rows = [line.split()[:2] for line in lab.cli("doctor", *flags, expect=None).stdout.splitlines()]
    assert rows[-6:] == [["ok", "brokers"], *[["ok", "topic"]] * 4, ["ok", "collector"]]


def test_collectors_that_share_a_consumer_group_say_so(lab, kafka):
    first = lab.collector(broker=kafka, partitions=2)
    lab.catch_up(kafka)
    second = lab.collector(broker=kafka, partitions=2, data=lab.dir / "second")
    for collector in (first, second):
        collector.wait_for_output("another collector .* 1 of the 2 partitions.*--group")


def test_doctor_names_a_broker_and_a_collector_that_do_not_answer(lab):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        flags = ["--brokers", address, "--timeout", "100ms", "--collector", f"http://{address}"]
        done = lab.cli("doctor", *flags, expect=1)
    assert f"no answer from {address}" in done.stdout
    assert "cannot reach the collector" in done.stderr


def test_one_collector_holds_a_directory_until_it_dies(lab):
    first = lab.collector()
    second = lab.run(COLLECTOR, "--data", lab.data, "--listen", "127.0.0.1:0", expect=1)
    assert "another collector" in second.stderr
    assert json.loads(first.get("/api/v1/jobs")) == []
    first.kill()
    lab.collector().stop()
    assert not (lab.data / "collector.url").exists()


def test_a_missing_or_newer_store_is_explained(lab):
    assert "lockstep run" in lab.cli("jobs", expect=1).stderr
    lab.ingest()
    with closing(sqlite3.connect(lab.data / "store.db")) as database:
        database.execute("PRAGMA user_version = 1000")
    assert "newer lockstep" in lab.cli("jobs", expect=1).stderr
    collector = lab.run(COLLECTOR, "--data", lab.data, "--listen", "127.0.0.1:0", expect=1)
    assert "newer lockstep" in collector.stderr


def test_bad_requests_are_refused_with_a_reason(lab):
    collector = lab.collector()
    for status, path, headers in [
        (403, "/api/v1/jobs", {"Host": "rebound.example"}),
        (404, "/api/v1/nothing%ff", {}),
        (404, "/api/v1/job?job=unknown", {}),
        (400, "/api/v1/job?job=a%00b", {}),
        (400, "/api/v1/jobs?colour=red", {}),
        (413, "/api/v1/jobs", {"Content-Length": str(1 << 30)}),
    ]:
        got, body = ask(collector, path, **headers)
        assert (got, list(json.loads(body))) == (status, ["error"]), path


def test_a_request_that_trickles_is_cut_off(lab):
    def hung_up():
        with suppress(ConnectionError):
            slow.send(b"x")
        return select.select([slow], [], [], 0)[0]

    url = urlsplit(lab.collector(request_timeout="100ms").url)
    with socket.create_connection((url.hostname, url.port)) as slow:
        wait_until(hung_up, "the hang-up")


def test_tls_and_tokens(lab):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    lab.run("openssl", *request.split(), *files.split())
    (lab.dir / "tokens").write_text(f"read {TOKEN}\ncapture {TOKEN}-capture\n")
    (lab.dir / "token").write_text(f"{TOKEN}\n")
    collector = lab.collector(tokens="tokens", tls_cert="cert.pem", tls_key="key.pem")
    jobs = ["jobs", "--json", "--collector", collector.url]
    assert "--ca-file" in lab.cli(*jobs, expect=1).stderr
    jobs += ["--ca-file", "cert.pem"]
    assert "--token-file" in lab.cli(*jobs, expect=1).stderr
    wrong_right = lab.cli(*jobs, env={"LOCKSTEP_TOKEN": f"{TOKEN}-capture"}, expect=1)
    assert "right to read" in wrong_right.stderr
    assert json.loads(lab.cli(*jobs, "--token-file", "token").stdout) == []


def test_any_other_address_needs_tokens(lab):
    if lab.run("unshare", "--net", "true", expect=None).returncode:
        pytest.skip("needs a network namespace of its own: run as root")
    command = ["unshare", "--net", COLLECTOR, "--data", lab.data, "--listen", "0.0.0.0:0"]
    assert "--tokens" in lab.run(*command, expect=2).stderr
    (lab.dir / "tokens").write_text("read short\n")
    assert "tokens:1" in lab.run(*command, "--tokens", "tokens", expect=2).stderr
    (lab.dir / "tokens").write_text(f"read {TOKEN}\n")
    collector = lab.spawn(*command, "--tokens", "tokens", cgroup=None)
    collector.wait_for_output("serving .* at http://0.0.0.0")
    assert "--tls-cert" in collector.stop().stderr
