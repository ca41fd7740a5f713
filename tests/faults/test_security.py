"""TLS, SCRAM, and the ACLs of docs/kafka.md."""

import ctypes
import re
import subprocess
from pathlib import Path

import confluent_kafka
import pytest

from cluster import PASSWORD
from harness import PATIENCE_S, ROOT, wait_until
from harness.pki import Authority
from rig import JOB, message_losses

SCRAM = "SCRAM-SHA-512"
WRONG_PASSWORD = "hunter2-do-not-log"
ACL_ROW = re.compile(
    r"^\| (agent|collector) \| ([\w, ]+) \| (topic|group) `lockstep(\S+)` \|", re.M
)


def scram_environment():
    """Where the system's librdkafka is too old for Kafka 4's SCRAM, the one in Python's client."""
    if ctypes.CDLL("librdkafka.so.1").rd_kafka_version() >= 0x02060100:
        return {}
    [library] = Path(confluent_kafka.__path__[0] + ".libs").glob("librdkafka*")
    return {"LD_PRELOAD": str(library)}


def login(rig, role, password=PASSWORD, authority=None, mechanism="PLAIN"):
    """The options of a program that comes in by the secure listener, and logs all that it can."""
    config = rig.lab.dir / f"{role}{len(rig.lab.processes)}.conf"
    config.write_text(
        f"security.protocol=sasl_ssl\nsasl.mechanism={mechanism}\n"
        f"ssl.ca.location={(authority or rig.kafka.authority).certificate}\n"
        f"sasl.username={role}\nsasl.password={password}\n"
    )
    verbose = {"log_level": "debug", "kafka": "debug=conf,security"}
    env = scram_environment() if mechanism == SCRAM else {}
    return {"broker": rig.kafka.secure, "kafka_config": config, "env": env} | verbose


def grant(rig, role, user=None):
    """Just what the manual lists."""
    rows = [row for row in ACL_ROW.findall((ROOT / "docs/kafka.md").read_text()) if row[0] == role]
    assert rows
    for _, operations, kind, suffix in rows:
        name = rig.lab.topic("main") if kind == "group" else rig.lab.topic_prefix + suffix
        pattern = "PREFIXED" if name.endswith("*") else "LITERAL"
        for operation in operations.upper().split(", "):
            rig.kafka.allow(user or role, operation, kind, name.rstrip("*"), pattern)


@pytest.fixture(autouse=True)
def no_secret_is_written(lab):
    yield
    for process in lab.processes:
        assert "do-not-log" not in process.stdout + process.stderr, process.name
    for path in lab.dir.rglob("*"):
        if path.is_file() and path.suffix != ".conf":
            assert b"do-not-log" not in path.read_bytes(), path


@pytest.mark.parametrize("mechanism", ["PLAIN", SCRAM])
def test_the_documented_acls_allow_all_but_a_request_from_an_agent(rig, lab, kafka, mechanism):
    grant(rig, "collector")
    grant(rig, "agent")
    collector = rig.collector(**login(rig, "collector", mechanism=mechanism))
    agent = rig.agent(**login(rig, "agent", mechanism=mechanism))
    rig.flow()
    wait_until(lambda: JOB.encode() in collector.get("/api/v1/nodes"), "a heartbeat")
    lab.cli("stacks", JOB, "--collector", collector.url)
    requests = kafka.consume(lab.topic("control"))
    assert requests

    command = ["kcat", "-P", "-F", login(rig, "agent")["kafka_config"], "-b", kafka.secure.address]
    command += ["-t", lab.topic("control")]
    attempt = subprocess.run(command, input=requests[0][1], capture_output=True, timeout=PATIENCE_S)
    assert b"Topic authorization failed" in attempt.stderr
    assert not message_losses(rig.finish(agent))
    assert kafka.consume(lab.topic("control")).count(requests[0]) == 1
    assert "authorization failed" not in agent.stderr + collector.stderr


def test_a_fatal_producer_error_loses_nothing(rig):
    """Kafka gives no producer id to a user who may write nowhere, and librdkafka then gives up."""
    rig.collector()
    agent = rig.agent(**login(rig, "newcomer"))
    agent.wait_for_output("(?i)fatal.*authorization failed")
    rig.wait_for_more()
    grant(rig, "agent", "newcomer")
    assert not message_losses(rig.finish(agent))


def test_wrong_credentials_are_explained_and_lose_nothing(rig, lab):
    grant(rig, "agent")
    refused = lab.collector(**login(rig, "collector", WRONG_PASSWORD, mechanism=SCRAM))
    refused.wait_for_output(r"cannot log in to Kafka .*invalid credentials.*Check the sasl\.")
    refused.stop()
    rig.collector()
    for mistake, cause in (
        ({"password": WRONG_PASSWORD}, "Invalid username or password"),
        ({"authority": Authority(lab.dir / "stranger")}, "certificate verify failed"),
    ):
        agent = rig.agent(**login(rig, "agent", **mistake))
        agent.wait_for_output(f"cannot log in to Kafka .*{cause}")
        rig.wait_for_more()
        agent.stop()
    assert not rig.received()
    assert not message_losses(rig.finish(rig.agent(**login(rig, "agent"))))


def test_a_librdkafka_that_is_too_old_for_scram_is_named_as_the_cause(rig, lab):
    if not scram_environment():
        pytest.skip("needs a librdkafka older than 2.6.1")
    collector = lab.collector(**login(rig, "collector", mechanism=SCRAM) | {"env": {}})
    collector.wait_for_output("cannot log in .* SCRAM needs 2.6.1 .* PLAIN over TLS")
