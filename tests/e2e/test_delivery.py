"""From agents through a real Kafka to the store: merged by job, and exactly once."""

import shutil
import time

import pytest

from harness import BIN, PYTHON, WORKLOADS, DdpJob, wait_until

JOB = "ddp"
NODES = ["node-a", "node-b"]
UNREACHABLE = "cannot reach Kafka at"
LEFT_BEHIND = "the next run with this data folder sends the rest"
SECRET = "hunter2-do-not-log"


@pytest.fixture(scope="module")
def ddp(module_lab, kafka):
    """A lab whose store holds a finished 4-rank job from two nodes."""
    lab = module_lab
    collector = lab.collector(broker=kafka)
    cgroups = [lab.cgroup() for _ in NODES]
    agents = [
        lab.agent(cgroup=cgroup, node=node, broker=kafka)
        for cgroup, node in zip(cgroups, NODES, strict=True)
    ]
    job = DdpJob(lab, JOB, cgroups)
    job.wait_for_steps(20)
    job.stop()
    for agent in agents:
        assert LEFT_BEHIND not in agent.stop().stderr
    lab.catch_up(kafka)
    collector.stop()
    return lab


def test_two_nodes_give_one_job_with_four_ranks(ddp):
    [job] = [job for job in ddp.jobs() if job["ranks"]]
    assert (job["name"], job["world_size"], job["nodes"]) == (JOB, 4, NODES)
    assert job["placement"] == [
        {"rank": rank, "node": NODES[rank // 2], "pod": None, "namespace": None}
        for rank in range(4)
    ]
    assert job["gaps"] == []
    ranks = [ddp.profile(JOB, rank=rank) for rank in range(4)]
    for profile in ranks:
        assert profile.under("main", "train", "train_step", "Tensor.backward")
    # Importing PyTorch runs a few short helper programs, which are part of no rank.
    assert 0.9 * job["samples"] < sum(profile.total for profile in ranks) <= job["samples"]
    assert ddp.profile(JOB).total == job["samples"]


def test_97_percent_of_ddp_stacks_reach_the_root(ddp):
    profile = ddp.profile(JOB)
    assert profile.whole().total >= 0.97 * profile.total > 0, profile.truncated()
    # A stack that calls itself whole really starts at the root.
    training = profile.whole().under("train_step")
    assert training
    assert {stack.frames[0] for stack in training} == {"_start"}


def test_a_replay_from_offset_0_changes_nothing(ddp, kafka):
    jobs, profile = ddp.jobs(), ddp.profile(JOB)
    assert not kafka.is_consumed(ddp.topic("profiles"), ddp.topic("replay"))
    collector = ddp.collector(broker=kafka, group="replay")
    ddp.catch_up(kafka, "replay")
    collector.stop()
    assert ddp.jobs() == jobs
    assert ddp.profile(JOB) == profile


def run_phase(workload, phase):
    workload.send(phase)
    workload.wait_for_output(f"^finished {phase}$")


def test_an_outage_loses_nothing(lab, kafka):
    """Two agents watch one workload. One lives through the outage, and one is restarted in it."""
    lab.collector(broker=kafka)
    workload = lab.spawn(PYTHON, WORKLOADS / "phases.py")
    options = {"cgroup": workload.cgroup, "broker": kafka, "hz": 499}
    steady = lab.agent(job="steady", node="steady", **options)
    restarted = lab.agent(job="restarted", node="restarted", **options)
    run_phase(workload, "before")
    wait_until(lambda: lab.profile("steady", missing_ok=True).under("before"), "a first window")

    down_at = time.monotonic()
    try:
        kafka.stop()
        run_phase(workload, "during")
        steady.wait_for_output(f"{UNREACHABLE} {kafka.address}.*--brokers")
        assert LEFT_BEHIND in restarted.stop().stderr
        left = shutil.copytree(restarted.data, lab.dir / "left")
        restarted = lab.agent(job="restarted", node="restarted", data=restarted.data, **options)
    finally:
        kafka.start()

    run_phase(workload, "after")
    wait_until(lambda: lab.profile("steady").under("after"), "the steady agent to catch up")
    wait_until(lambda: lab.profile("restarted", missing_ok=True).under("after"), "the other one")
    steady.stop()
    restarted.stop()
    lab.catch_up(kafka)

    jobs = lab.jobs()
    assert sorted(job["name"] for job in jobs) == ["restarted", "steady"]
    for job in jobs:
        assert job["gaps"] == []
        assert not [loss for loss in job["losses"] if loss["name"].startswith("messages_")]
        for phase in ("before", "during", "after"):
            assert lab.profile(job["name"]).under(phase), f"{job['name']} lacks {phase}"
    lab.ingest(left)
    spooled = lab.profile("restarted", data=left).under("during")
    assert lab.profile("restarted").under("during") == spooled
    assert steady.stderr.count(UNREACHABLE) <= 1 + (time.monotonic() - down_at) // 60


def test_a_full_spool_drops_and_counts(lab):
    ballast = lab.data / "spool" / f"{1:016x}.seg"
    ballast.parent.mkdir(parents=True)
    ballast.write_bytes(bytes(1 << 20))
    workload = lab.spawn(PYTHON, "-c", "while True: sum(range(1000))")
    agent = lab.agent(cgroup=workload.cgroup, job="full", spool_size="1M", log_level="debug")
    agent.wait_for_output("the spool is full.*--spool-size")
    agent.wait_for_output("dropped .* of profiles")
    ballast.unlink()
    agent.stop()
    lab.ingest()
    assert lab.losses("full")["messages_dropped"] >= 1


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        (f"sasl.pasword={SECRET}", "there is no setting named sasl.pasword"),
        (f"security.protocol={SECRET}", "invalid or unsupported value for security.protocol"),
        (f"sasl.password: {SECRET}=", "expected KEY=VALUE"),
        (SECRET, "expected KEY=VALUE"),
    ],
)
def test_a_bad_setting_is_explained_without_its_value(lab, line, complaint):
    config = lab.dir / "kafka.conf"
    config.write_text(f"# A comment\n\n linger.ms = 10\n{line}\n")
    command = [BIN / "lockstep-collector", "--listen", "127.0.0.1:0", "--data", lab.data]
    done = lab.run(*command, "--brokers", "127.0.0.1:0", "--kafka-config", config, expect=2)
    assert f"kafka.conf:4: {complaint}" in done.stderr
    assert SECRET not in done.stderr


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("sasl.pasword", "there is no setting named sasl.pasword"),
        ("security.protocol", "invalid or unsupported value for security.protocol"),
    ],
)
def test_a_bad_secret_is_explained_without_its_value(lab, name, complaint):
    secrets = lab.dir / "secrets"
    (secrets / "..data").mkdir(parents=True)
    (secrets / "linger.ms").write_bytes(b"10\r\n")
    (secrets / name).write_text(SECRET)
    command = [BIN / "lockstep-collector", "--listen", "127.0.0.1:0", "--data", lab.data]
    done = lab.run(*command, "--brokers", "127.0.0.1:0", "--kafka-secrets", secrets, expect=2)
    assert f"secrets/{name}: {complaint}" in done.stderr
    assert SECRET not in done.stderr


def test_settings_reach_librdkafka_and_secrets_reach_no_log(lab, kafka):
    config = lab.dir / "kafka.conf"
    config.write_text(f"security.protocol=sasl_plaintext\nsasl.password={SECRET}\n")
    settings = ["sasl.mechanism=PLAIN", "sasl.username=agent", "debug=conf,security"]
    options = {"kafka": settings, "kafka_config": config, "log_level": "debug"}
    agent = lab.agent(cgroup=lab.cgroup(), broker=kafka, **options)
    agent.wait_for_output("cannot log in to Kafka")  # this broker has no SASL listener
    assert SECRET not in agent.stop().stderr
