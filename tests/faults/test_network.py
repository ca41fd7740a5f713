"""Between the agent and the store: outages, partitions, rebalances, expiry and bad messages."""

import subprocess

from confluent_kafka import TopicPartition

from harness import PYTHON, wait_until
from harness.broker import results
from rig import HERE, JOB, message_losses, set_aside
from spools import MESSAGE_HEADER, Message

PRODUCER_FLIGHTS = 256


def sent(rig):
    """The profiles that Kafka holds."""
    return [Message.decode(value) for _, value in rig.kafka.consume(rig.lab.topic("profiles"))]


def test_an_outage_longer_than_every_timeout_and_queue(rig, kafka):
    rig.collector()
    agent = rig.agent(window="100ms")
    rig.flow()
    kafka.kill()
    try:
        rig.wait_for_more(PRODUCER_FLIGHTS + 50)
    finally:
        kafka.start()
    assert not message_losses(rig.finish(agent))


def test_a_partition_that_first_swallows_only_acknowledgements(rig, lab, kafka):
    def switch(state):
        before = relay.stdout.count("now")
        relay.send(state)
        relay.wait_for(lambda: relay.stdout.count("now") > before, state)

    relay = lab.spawn(PYTHON, HERE / "relay.py", kafka.relay.port, kafka.behind_relay.port)
    relay.wait_for_output("listening")
    impatient = ["socket.timeout.ms=12000", "socket.connection.setup.timeout.ms=5000"]
    rig.collector(broker=kafka.relay, kafka=impatient)
    agent = rig.agent(broker=kafka.relay, kafka=impatient)
    rig.flow()
    switch("deaf")
    rig.wait_for_more(10)
    switch("cut")
    agent.wait_for_output("cannot reach Kafka")
    switch("open")
    assert not message_losses(rig.finish(agent))


def test_a_lost_cursor_makes_copies_that_are_ignored(rig):
    rig.collector()
    agent = rig.agent()
    rig.flow()
    agent.kill()
    rig.spool.hold()
    (rig.spool.folder / "cursor").unlink(missing_ok=True)
    assert not message_losses(rig.finish(rig.agent()))
    assert len(sent(rig)) > len(rig.spool.messages())


def test_a_rebalance_to_a_collector_that_leaves_and_a_replay_from_offset_0(rig, lab, kafka):
    """The visitor has a store of its own, so what it took is missing until the replay."""
    home = rig.collector(kafka="client.id=z")
    agent = rig.agent()
    rig.flow()
    visitor = rig.collector(data=lab.dir / "visitor", kafka="client.id=a")  # first in the range
    wait_until(lambda: lab.jobs("--collector", visitor.url), "the partition to move")
    visitor.stop()
    rig.wait_for_more()
    newest = rig.spool.messages()[-1]
    wait_until(lambda: (newest.run, newest.sequence) in rig.received(), "it to move back")
    agent.stop()
    lab.catch_up(kafka)
    received = rig.received()
    taken = [m for m in rig.spool.messages() if (m.run, m.sequence) not in received]
    assert taken
    rig.audit(lost=taken)

    home.stop()
    rig.collector(group="replay")
    lab.catch_up(kafka, "replay")
    assert not message_losses(rig.audit())


def test_a_fatal_consumer_error_loses_nothing(rig, lab, kafka):
    """Kafka fences a static member when another joins with its id."""
    collector = rig.collector(kafka="group.instance.id=one")
    agent = rig.agent()
    rig.flow()
    settings = ["-X", "group.instance.id=one", "-X", "enable.auto.commit=false", "-f", "%o "]
    group = ["-G", lab.topic("main"), lab.topic("profiles")]
    twin = lab.spawn("kcat", "-b", kafka.address, *settings, *group)
    collector.wait_for_output("fatal error .*fenced.* a new one takes over")
    twin.kill()
    assert not message_losses(rig.finish(agent))


def expire(rig, first_messages):
    """Moves the start of the log, as the broker's retention does."""
    admin = rig.kafka.admin()
    start = TopicPartition(rig.lab.topic("profiles"), 0, len(first_messages))
    results(admin.delete_records([start]))


def test_messages_that_expired_are_shown_as_a_gap(rig, lab, kafka):
    collector = rig.collector()
    agent = rig.agent()
    rig.flow()
    collector.stop()
    rig.wait_for_more()
    wait_until(lambda: len(sent(rig)) > len(rig.received()) + 1, "unread messages")
    held, received = sent(rig), rig.received()
    expire(rig, held)
    lost = [message for message in held if (message.run, message.sequence) not in received]
    collector = rig.collector()
    rig.finish(agent, lost)
    said = lab.cli("profile", JOB, "--format", "collapsed").stderr
    assert f"are missing (sequence {lost[0].sequence} to {lost[-1].sequence})" in said
    assert "expired in Kafka" in collector.stderr


def test_the_expiry_of_an_agents_last_messages_is_shown_though_it_leaves_no_gap(rig, lab, kafka):
    collector = rig.collector()
    agent = rig.agent()
    rig.flow()
    collector.stop()
    rig.wait_for_more()
    agent.stop()
    expire(rig, sent(rig))
    collector = rig.collector()
    wait_until(lambda: set_aside(collector), "the collector to notice")
    assert "expired in Kafka" in lab.cli("jobs").stderr


def test_bad_messages_are_set_aside_with_their_reasons(rig, lab, kafka):
    def packed(plain):
        command = ["zstd", "-c", f"--stream-size={len(plain)}"]
        return subprocess.run(command, input=plain, capture_output=True, check=True).stdout

    collector = rig.collector()
    agent = rig.agent()
    rig.flow()
    good = rig.spool.messages()[0].data
    kafka.configure(lab.topic("profiles"), "max.message.bytes", 8 << 20)
    for bad in (
        good[:-10],
        MESSAGE_HEADER + packed(bytes(65 << 20)),
        MESSAGE_HEADER + packed(b"\xff" * 100),
        b"LSTP\x02" + good.removeprefix(MESSAGE_HEADER),
    ):
        kafka.produce(lab.topic("profiles"), bad)
    huge = lab.dir / "huge"
    huge.write_bytes(bytes(4 << 20))
    kafka.kcat("-P", "-t", lab.topic("profiles"), "-X", f"message.max.bytes={8 << 20}", huge)
    assert not message_losses(rig.finish(agent))
    assert set_aside(collector) == {
        "its compressed data is damaged or too large": 2,
        "it is not a valid Batch": 1,
        "its format is newer than this release; upgrade the collector": 1,
        "it is not a lockstep message": 1,
    }


def test_messages_that_the_broker_finds_too_large_are_counted(rig, lab, kafka):
    rig.collector()
    agent = rig.agent()
    rig.flow()
    kafka.configure(lab.topic("profiles"), "max.message.bytes", 100)
    agent.wait_for_output("dropped a message .* max.message.bytes")
    kafka.configure(lab.topic("profiles"), "max.message.bytes", 1 << 20)
    for _ in range(2):  # the second round has the count of the first one's last refusal
        spooled = len(rig.spool.messages())
        wait_until(lambda spooled=spooled: sent(rig)[-1].sequence > spooled, "a new message")
    agent.stop()
    lab.catch_up(kafka)
    arrived = sent(rig)
    lost = [message for message in rig.spool.messages() if message not in arrived]
    assert message_losses(rig.audit(lost)) == {"messages_rejected": len(lost)}


def test_a_broker_that_refuses_the_nodes_time_loses_nothing(rig, lab, kafka):
    rig.collector()
    agent = rig.agent()
    rig.flow()
    kafka.configure(lab.topic("profiles"), "message.timestamp.before.max.ms", 0)
    agent.wait_for_output("clock is too far from the broker's")
    kafka.configure(lab.topic("profiles"), "message.timestamp.before.max.ms", 10**9)
    assert not message_losses(rig.finish(agent))
