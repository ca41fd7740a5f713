"""The chart from install to upgrade, with a real Kafka behind TLS and SCRAM, and one running job.

The last two tests change the release, so the order matters.
"""

import json
import os
import re
import shutil
import time
import urllib.error
import urllib.request
from contextlib import closing
from pathlib import Path

import pytest

from harness import PATIENCE_S, ROOT, Broker, Lab, wait_until
from harness.broker import SCRAM_MODULE
from harness.postgres import Postgres
from isolation import NODE, NODE_ADDRESS, STATE
from release import NAMESPACE, Release
from train import KERNEL_NS
from workloads import TrainingJob

PASSWORD = "s3cret$(HOME)='x;"
NODE_FOLDER = Path("/var/lib/lockstep")
LIBRARY = NODE_FOLDER / "lib/liblockstep.so"
CAPABILITIES = {"DAC_READ_SEARCH": 2, "SYS_PTRACE": 19, "SYS_ADMIN": 21, "SYSLOG": 34}
NARROW_CAPABILITIES = {name: bit for name, bit in CAPABILITIES.items() if name != "SYS_ADMIN"}
NARROW_CAPABILITIES |= {"PERFMON": 38, "BPF": 39, "CHECKPOINT_RESTORE": 40}
TOLERATIONS = [{"key": "nvidia.com/gpu", "operator": "Exists"}]


@pytest.fixture(scope="module")
def kafka(cluster, tmp_path_factory):
    """Pods can reach only the listener that wants a client certificate and a password."""
    folder = tmp_path_factory.mktemp("kafka")
    keystore = folder / "keystore.pem"
    keystore.write_text(cluster.serving.key.read_text() + cluster.serving.certificate.read_text())
    listeners = f"SASL_SSL://{NODE_ADDRESS}:9093,PLAINTEXT://127.0.0.1:9092"
    protocols = "SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT"
    settings = {
        "listeners": f"{listeners},CONTROLLER://127.0.0.1:9094",
        "advertised.listeners": listeners,
        "controller.quorum.voters": "1@127.0.0.1:9094",
        "listener.security.protocol.map": protocols,
        "sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": f"{SCRAM_MODULE} required;",
        "listener.name.sasl_ssl.ssl.client.auth": "required",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keystore,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": cluster.authority.certificate,
    }
    broker = Broker(folder, settings)
    broker.address = "127.0.0.1:9092"
    broker.add_scram_user("pod", PASSWORD)
    yield broker
    broker.kill()


def create_secret(cluster, name, data):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}
    cluster.create(secret, "-n", NAMESPACE)


def create_volume(cluster):
    (STATE / "volume").mkdir()
    here = {"key": "kubernetes.io/hostname", "operator": "In", "values": [NODE]}
    spec = {
        "capacity": {"storage": "50Gi"},
        "accessModes": ["ReadWriteOnce"],
        "local": {"path": str(STATE / "volume")},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
    }
    volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "store"}}
    cluster.create(volume | {"spec": spec})


@pytest.fixture(scope="module")
def release(cluster, kafka):
    client = cluster.authority.issue("kafka-client")
    files = {"ca.crt": cluster.authority.certificate, "crt": client.certificate, "key": client.key}
    create_secret(cluster, "kafka-tls", {key: path.read_text() for key, path in files.items()})
    create_secret(cluster, "kafka-login", {"username": "pod", "password": PASSWORD})
    create_volume(cluster)
    values = {
        "kafka": {
            "brokers": f"{NODE_ADDRESS}:9093",
            "tls": {"enabled": True, "secret": "kafka-tls", "certKey": "crt", "keyKey": "key"},
            "sasl": {"mechanism": "SCRAM-SHA-512", "secret": "kafka-login"},
        },
        "agent": {"options": {"hz": 199, "window": "1s", "gpu-interval": "1s"}},
        "collector": {
            "options": {"answer-timeout": "2m"},
            # A capture that a finding starts would make the job too busy for the test's own.
            "extraEnv": [{"name": "LOCKSTEP_COLLECTOR_AUTO_CAPTURES", "value": "0"}],
            "tolerations": TOLERATIONS,
        },
    }
    release = Release(cluster, values)
    release.wait_for_pods("agent")
    release.wait_for_pods("collector")
    yield release
    release.uninstall()
    shutil.rmtree(NODE_FOLDER)


def get(url, token=None):
    """The body, or None for a 404."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.addheaders = [("Authorization", f"Bearer {token}")] if token else []
    try:
        with opener.open(url, timeout=PATIENCE_S) as reply:
            return reply.read()
    except urllib.error.HTTPError as error:
        if error.code != 404:
            raise


class User(Lab):
    """Runs the `lockstep` command against the collector's pod."""

    def connect(self, release, pod=None):
        self.address = (pod or release.wait_for_pods("collector")[0])["status"]["podIP"]
        self.url = f"http://{self.address}:7465"
        self.token = release.tokens()["capture"]

    def cli(self, *arguments, env=None, **options):
        remote = {
            "LOCKSTEP_DATA": None,
            "LOCKSTEP_COLLECTOR": self.url,
            "LOCKSTEP_TOKEN": self.token,
        }
        return super().cli(*arguments, env=remote | {"no_proxy": "*"} | (env or {}), **options)

    def training_job(self):
        jobs = [job for job in self.jobs() if job["name"].startswith("team/train")]
        assert len(jobs) <= 1, "the job's pods were taken for several jobs"
        return jobs[0] if jobs else None

    def wait_for_stacks(self, job, *frames, **options):
        """Returns those of each rank, once both have some."""

        def of(rank):
            return self.profile(job, rank=rank, missing_ok=True, **options).whole().under(*frames)

        return [wait_until(lambda r=rank: of(r), f"rank {rank}'s {frames}") for rank in (0, 1)]


@pytest.fixture(scope="module")
def user(release, tmp_path_factory):
    with closing(User(tmp_path_factory.mktemp("user"))) as user:
        user.connect(release)
        yield user


@pytest.fixture(scope="module")
def job(cluster, release):
    labels = {"lockstep.io/inject": "sampled", "experiment": "blue"}
    return TrainingJob(cluster, "train", ranks=2, labels=labels)


@pytest.fixture(scope="module")
def name(job, user):
    """What lockstep calls the job."""
    wait_until(lambda: (user.training_job() or {}).get("ranks") == [0, 1], "both ranks")
    return user.training_job()["name"]


def capabilities(release):
    status = release.run_in("agent", "cat", "/proc/self/status").stdout
    mask = int(re.search(r"^CapEff:\s*(\w+)", status, re.M)[1], 16)
    return {bit for bit in range(64) if mask >> bit & 1}


def narrow_capabilities_suffice():
    version = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    return version >= (6, 6) and int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) <= 2


def assert_profiles_arrive(user, name, since_s=None):
    """From both ranks: Python's frames, the kernel's, and device times under their launches."""
    since = {"from": since_s}
    user.wait_for_stacks(name, "_start", "main", "train_step", "prepare_batch", **since)
    user.wait_for_stacks(name, "train_step", "forward", re.compile("gemm"), type="gpu", **since)
    if Path("/proc/sys/kernel/kptr_restrict").read_text().strip() != "2":
        user.wait_for_stacks(name, "main", re.compile(r"sys_clock_\w+_\[k\]"), **since)


def test_the_pods_have_no_more_than_they_need(cluster, release):
    assert capabilities(release) == set(CAPABILITIES.values())
    for component in ("agent", "collector"):
        assert "Read-only" in release.run_in(component, "touch", "/tmp/x", check=False).stderr
        assert "s3cret" not in json.dumps(release.pods(component))
        assert "s3cret" not in release.run_in(component, "env").stdout
    assert release.run_in("collector", "id", "-u").stdout == "65532\n"

    def may(*action):
        account = f"--as=system:serviceaccount:{NAMESPACE}:lockstep-agent"
        return cluster.answers("auth", "can-i", account, "--all-namespaces", *action)

    assert may("watch", "pods")
    assert not may("get", "secrets") and not may("patch", "pods") and not may("list", "nodes")


def test_the_service_leads_to_a_collector_that_wants_a_token(cluster, release, user):
    def endpoints():
        slices = cluster.items("endpointslices", "-n", NAMESPACE)
        return {
            (address, port["port"])
            for item in slices
            for port in item["ports"] or []
            for endpoint in item["endpoints"] or []
            for address in endpoint["addresses"]
        }

    wait_until(lambda: endpoints() == {(user.address, 7465)}, "the Service's endpoint")
    user.cli("jobs", env={"LOCKSTEP_TOKEN": None}, expect=1)
    reader = {"LOCKSTEP_TOKEN": release.tokens()["read"]}
    user.cli("jobs", env=reader)
    user.cli("capture", "--job", "any", env=reader, expect=1)
    release.run_in("collector", "lockstep", "jobs")


@pytest.mark.parametrize("component", ["agent", "collector"])
def test_the_port_that_the_pod_monitor_names_has_metrics(release, component):
    pod = release.pods(component)[0]
    ports = {port["name"]: port["containerPort"] for port in pod["spec"]["containers"][0]["ports"]}
    assert b"# TYPE lockstep_" in get(f"http://{pod['status']['podIP']}:{ports['metrics']}/metrics")


def test_the_api_server_takes_the_plain_manifests(cluster):
    for path in sorted((ROOT / "deploy/manifests").glob("*.yaml")):
        text = path.read_text().replace("name: lockstep-", "name: plain-")
        text = text.replace(
            "admissionregistration.k8s.io/v1", "admissionregistration.k8s.io/v1beta1"
        )
        cluster.kubectl("create", "--dry-run=server", "--validate=strict", "-f", "-", stdin=text)


def test_two_pods_are_one_job_with_two_ranks(job, user, name):
    found = user.training_job()
    assert re.fullmatch(r"team/train-[0-9a-f]+", name)
    assert (found["nodes"], found["world_size"]) == ([NODE], 2)
    pods = {place["rank"]: place["pod"] for place in found["placement"]}
    assert pods == {rank: pod["metadata"]["name"] for rank, pod in enumerate(job.pods())}


def test_both_ranks_have_python_frames_and_device_times(user, name):
    assert_profiles_arrive(user, name)


def test_a_capture_by_label_has_both_ranks_and_no_other_pod(cluster, job, user, name):
    labels = {"lockstep.io/inject": "on-demand", "experiment": "green"}
    other = TrainingJob(cluster, "other", ranks=1, labels=labels)
    wait_until(lambda: any(j["name"].startswith("team/other") for j in user.jobs()), "the other")
    target = ["--namespace", "team", "--label", "experiment=blue"]
    user.cli("capture", *target, "--id", "blue", "--until-stopped")

    def is_recording():
        nodes = json.loads(get(f"{user.url}/api/v1/capture?id=blue", user.token) or "{}").get(
            "nodes", []
        )
        return [node["state"] for node in nodes] == ["recording"]

    wait_until(is_recording, "the capture to begin")
    job.wait_for_steps(50)
    user.cli("stop", "blue", "--wait")
    other.finish()

    captured = [found["name"] for found in user.jobs() if found["captures"]]
    assert captured == [name]
    kernels = user.trace(name, capture="blue").select(cat="kernel", name="gemm")
    assert len({kernel["pid"] for kernel in kernels}) == 2
    assert all(kernel["dur"] == pytest.approx(KERNEL_NS / 1000, rel=0.01) for kernel in kernels)


def test_an_annotation_keeps_a_pod_out(cluster, user, name):
    labels, annotations = {"lockstep.io/inject": "sampled"}, {"lockstep.io/profile": "false"}
    private = TrainingJob(cluster, "private", ranks=1, labels=labels, annotations=annotations)
    private.work_during_the_outage()
    private.finish()
    ended_ns = time.time_ns()
    wait_until(lambda: user.training_job()["end_ns"] > ended_ns + 3 * 10**9, "later windows")

    for job in user.jobs():
        assert "private" not in json.dumps(job)
        assert not user.profile(job["name"], missing_ok=True).under("during_the_outage")


def test_an_upgrade_harms_no_job_and_loses_nothing_spooled(
    kafka, release, job, user, name, tmp_path
):
    tokens, old_library = release.tokens(), LIBRARY.read_bytes()
    earlier = user.profile(name).total
    wanted = NARROW_CAPABILITIES if narrow_capabilities_suffice() else CAPABILITIES

    kafka.stop()
    job.work_during_the_outage()
    with LIBRARY.open("rb") as held:
        release.apply({"image": {"tag": "2"}, "agent": {"capabilities": list(wanted)}})
        release.wait_for_pods("agent")
        assert held.read() == old_library, "the library was written in place"
    assert LIBRARY.read_bytes() == old_library + b"release-2\n"
    assert capabilities(release) == set(wanted.values())
    upgraded_s = int(time.time()) + 2
    with closing(Lab(tmp_path)) as offline:
        shutil.copytree(NODE_FOLDER / "agent/spool", offline.data / "spool")
        offline.ingest()
        spooled = offline.profile(name).under("during_the_outage")
    kafka.start()

    user.connect(release)
    assert release.tokens() == tokens
    assert_profiles_arrive(user, name, upgraded_s)
    assert spooled and user.profile(name).under("during_the_outage") == spooled
    assert user.profile(name).total > earlier + spooled.total
    wait_until(lambda: not user.training_job()["gaps"], "every message")
    assert not [loss for loss in user.training_job()["losses"] if "messages" in loss["name"]]

    first, second = job.finish()
    assert first == second and re.fullmatch(r"finished \d+ steps\n", first)
    for pod in release.pods("agent") + release.pods("collector"):
        assert pod["status"]["containerStatuses"][0]["restartCount"] == 0


def test_two_collectors_share_postgresql_and_refill_it_from_kafka(cluster, release, user, name):
    before = user.profile(name).under("train_step").total
    with closing(Postgres()) as postgres:
        postgres.folder.chmod(0o755)
        create_secret(cluster, "database", {"password": "s3cret"})
        socket = {"name": "socket", "mountPath": str(postgres.folder)}
        collector = {
            "database": {"url": postgres.database("s3cret"), "secret": "database"},
            "retention": {"time": "14d", "size": "1G"},
            "options": {"group": "refill"},
            "extraVolumes": [{"name": "socket", "hostPath": {"path": socket["mountPath"]}}],
            "extraVolumeMounts": [socket],
        }
        release.apply({"collector": collector})
        release.wait_for_pods("collector")
        release.apply({"collector": {"replicas": 2}})

        def has_it_all():
            return user.profile(name, missing_ok=True).under("train_step").total >= before

        for pod in release.wait_for_pods("collector", 2):
            user.connect(release, pod)
            wait_until(has_it_all, "the job's samples")
            assert user.training_job()["ranks"] == [0, 1]
        assert cluster.answers("get", "-n", NAMESPACE, "pvc/lockstep-collector")
