"""A real Apache Kafka: one KRaft node on loopback. Topics are never created automatically."""

import base64
import os
import random
import socket
import subprocess
from contextlib import closing, suppress

import pytest
from confluent_kafka import Consumer, KafkaException, TopicPartition
from confluent_kafka import admin as kafka_admin

from .paths import CACHE
from .processes import Process
from .waiting import PATIENCE_S, wait_until

JARS = CACHE / "kafka"
START_ATTEMPTS = 5
SCRAM_MODULE = "org.apache.kafka.common.security.scram.ScramLoginModule"
JAVA = [
    "java",
    "-Xmx768m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
    *("-cp", f"{JARS}/*"),
]
SETTINGS = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "log.cleaner.dedupe.buffer.size": 4 << 20,
    "log.index.size.max.bytes": 1 << 16,
    "initial.broker.registration.timeout.ms": int(PATIENCE_S * 1000),
    "broker.heartbeat.interval.ms": 500,
}


def free_port():
    """A port below the ephemeral range, so that no connection takes it while we are down."""
    while True:
        port = random.SystemRandom().randrange(12000, 32000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port


def results(futures):
    return [future.result(PATIENCE_S) for future in futures.values()]


class Broker:
    """Starts at once. `settings` are added to server.properties."""

    def __init__(self, folder, settings=None):
        if not (JARS / "jars.txt").exists():
            pytest.fail("Kafka is not installed: run `scripts/deps test`")
        self.folder = folder
        self.settings = SETTINGS | (settings or {})
        self.config = folder / "server.properties"
        self.process = None
        self.starts = 0
        for attempt in range(START_ATTEMPTS):  # someone may bind a port before Kafka does
            self._format(folder / f"data{attempt}")
            if self._try_to_start():
                return
        pytest.fail(f"Kafka did not start: {self.process.describe()}")

    def _listeners(self, controller):
        return {
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "advertised.listeners": f"PLAINTEXT://{self.address}",
        }

    def _format(self, data):
        self.address = f"127.0.0.1:{free_port()}"
        controller = f"127.0.0.1:{free_port()}"
        settings = {
            **self._listeners(controller),
            "controller.quorum.voters": f"1@{controller}",
            "log.dirs": data,
        } | self.settings
        self.config.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        cluster = base64.urlsafe_b64encode(b"\x10" + os.urandom(15)).decode().rstrip("=")
        command = [*JAVA, "kafka.tools.StorageTool", "format", "-t", cluster, "-c", self.config]
        self.process = Process(command, self.folder / "format").wait(None)

    def _try_to_start(self):
        def started():
            return "Kafka Server started" in self.process.stderr

        if self.process.name == "format" and self.process.returncode:
            return False
        self.starts += 1
        command = [*JAVA, "kafka.Kafka", self.config]
        self.process = Process(command, self.folder / f"kafka{self.starts}")
        wait_until(lambda: started() or not self.running, "Kafka to start")
        return self.running

    @property
    def running(self):
        return self.process.returncode is None

    def start(self):
        """Brings it back, at the same address and with its data, if it is down."""
        assert self.running or self._try_to_start(), self.process.describe()

    def stop(self):
        self.process.stop(None)

    def kill(self):
        self.process.kill()

    def admin(self):
        return kafka_admin.AdminClient({"bootstrap.servers": self.address, "log_level": 0})

    def add_scram_user(self, name, password):
        how = kafka_admin.ScramCredentialInfo(kafka_admin.ScramMechanism.SCRAM_SHA_512, 4096)
        user = kafka_admin.UserScramCredentialUpsertion(name, how, password.encode())
        admin = self.admin()  # its futures end with it
        results(admin.alter_user_scram_credentials([user]))

    def kcat(self, *arguments, stdin=b""):
        command = ["kcat", "-q", "-b", self.address, "-m", "60", *map(str, arguments)]
        done = subprocess.run(command, input=stdin, capture_output=True, timeout=PATIENCE_S)
        assert done.returncode == 0, done.stderr.decode(errors="replace")
        return done.stdout

    def _client(self, group="harness"):
        """A consumer that only asks questions: it neither joins the group nor commits."""
        settings = {"group.id": group, "enable.auto.commit": False, "log_level": 0}
        return closing(Consumer({"bootstrap.servers": self.address} | settings))

    def has_topic(self, topic):
        with self._client() as client:
            return topic in client.list_topics(timeout=PATIENCE_S).topics

    def is_consumed(self, topic, group):
        """Whether the topic exists, and the consumer group has committed all that it holds now."""
        with self._client(group) as client, suppress(KafkaException):  # leaders may be moving
            numbers = client.list_topics(topic, timeout=PATIENCE_S).topics[topic].partitions
            partitions = [TopicPartition(topic, number) for number in numbers]
            return bool(partitions) and all(
                max(place.offset, 0) == client.get_watermark_offsets(place, PATIENCE_S)[1]
                for place in client.committed(partitions, PATIENCE_S)
            )
        return False

    def produce(self, topic, value, key=None):
        """Sends the bytes as one message."""
        file = self.folder / "message"
        file.write_bytes(value)
        self.kcat("-P", "-t", topic, *(["-k", key] if key else []), file)

    def consume(self, topic):
        """Every (key, value) that the topic holds now."""
        # kcat ends at an empty fetch, which a long wait on a busy topic never gives.
        until_the_end = ["-e", "-o", "beginning", "-X", "fetch.wait.max.ms=5"]
        rest = self.kcat("-C", *until_the_end, "-t", topic, "-f", "%K %S %k%s")
        messages = []
        while rest:
            *sizes, rest = rest.split(b" ", 2)
            key_bytes, value_bytes = (max(int(size), 0) for size in sizes)
            messages.append((rest[:key_bytes], rest[key_bytes : key_bytes + value_bytes]))
            rest = rest[key_bytes + value_bytes :]
        return messages
