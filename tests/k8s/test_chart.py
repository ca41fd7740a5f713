"""The chart and the image's scripts, with no cluster."""

import json
import re

import pytest
import yaml

from harness import BUILD, ROOT
from tools import CHART, TEST_VALUES, call

IMAGE = ROOT / "deploy/image"
POLICY = "admissionregistration.k8s.io/{}/MutatingAdmissionPolicy"
DATABASE = "postgresql://lockstep@db/lockstep"


def template(values, *options, **keywords):
    command = ["helm", "template", "lockstep", CHART, "-f", TEST_VALUES, "-f", "-", *options]
    return call(*command, stdin=json.dumps(values), **keywords)


def render(values=None, *options):
    """The objects by kind."""
    documents = yaml.safe_load_all(template(values or {}, *options).stdout)
    return {document["kind"]: document for document in documents if document}


def pod(workload):
    return workload["spec"]["template"]["spec"]


def arguments(workload):
    return pod(workload)["containers"][0]["args"]


def test_helm_finds_no_fault():
    call("helm", "lint", "--strict", CHART, "-f", TEST_VALUES)


def test_the_manifests_are_current(tmp_path):
    call(ROOT / "deploy/helm/render", tmp_path)
    for name in ("lockstep.yaml", "injection.yaml"):
        kept = (ROOT / "deploy/manifests" / name).read_text()
        assert kept == (tmp_path / name).read_text(), "run `make manifests`"
        assert "kind: Secret" not in kept


def test_the_chart_has_the_programs_version():
    version = re.search(r'VERSION "(.*)"', (ROOT / "common/version.h").read_text())[1]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


def test_each_install_gets_tokens_of_its_own():
    tokens = [render()["Secret"]["data"][right] for right in ("read", "capture") for _ in range(2)]
    assert len(set(tokens)) == 4


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"kafka": {"brokers": ""}}, "set kafka.brokers"),
        ({"kafka": {"broker": "a:1"}}, "'broker' not allowed"),
        ({"kafka": {"sasl": {"mechanism": "PLAIN"}}}, "kafka.sasl.secret"),
        ({"kafka": {"sasl": {"mechanism": "plain", "secret": "a"}}}, "/kafka/sasl/mechanism"),
        ({"kafka": {"tls": {"secret": "a"}}}, "kafka.tls.enabled"),
        ({"kafka": {"tls": {"enabled": True, "secret": "a", "certKey": "b"}}}, "keyKey"),
        ({"agent": {"options": {"gpu-mode": False}}}, "/agent/options/gpu-mode"),  # a bare `off`
        ({"injection": {"hostPath": "lib"}}, "/injection/hostPath"),
        ({"collector": {"replicas": 2}}, "need PostgreSQL"),
        ({"collector": {"database": {"url": "postgresql://a:b@db/c"}}}, "has a password"),
        ({"collector": {"database": {"url": "host=db password=b"}}}, "has a password"),
    ],
)
def test_a_wrong_value_is_named(values, complaint):
    done = template(values, check=False)
    assert done.returncode and complaint in done.stderr


def test_options_reach_the_command_line_as_they_were_meant():
    options = {"no-offcpu": True, "capture": False, "gpu-file": ["/a", "/b"], "job": 'a: "$(B)"'}
    settings = {"message.max.bytes": 2000000, "enable.idempotence": False}
    values = {
        "agent": {"options": options},
        "kafka": {"brokers": ["a:1", "b:2"], "settings": settings},
    }
    words = set(arguments(render(values)["DaemonSet"]))
    assert words >= {"--all", "--no-offcpu", "--gpu-file=/a", "--gpu-file=/b", '--job=a: "$$(B)"'}
    assert words >= {"--kafka=message.max.bytes=2000000", "--kafka=enable.idempotence=false"}
    assert "--brokers=a:1,b:2" in words and "--capture" not in words


@pytest.mark.parametrize(
    ("kafka", "protocol"),
    [
        ({"tls": {"enabled": True}}, "ssl"),
        ({"sasl": {"mechanism": "SCRAM-SHA-512", "secret": "a"}}, "sasl_plaintext"),
    ],
)
def test_tls_and_sasl_each_work_alone(kafka, protocol):
    objects = render({"kafka": kafka})
    for kind in ("DaemonSet", "Deployment"):
        assert f"--kafka=security.protocol={protocol}" in arguments(objects[kind])


def test_collectors_on_postgresql_need_no_volume():
    collector = {"replicas": 3, "database": {"url": DATABASE, "secret": "db"}}
    objects = render({"collector": collector | {"retention": {"time": "14d", "size": "40G"}}})
    assert "PersistentVolumeClaim" not in objects and objects["Deployment"]["spec"]["replicas"] == 3
    wanted = {f"--database={DATABASE}", "--retain-for=14d", "--retain-size=40G"}
    assert wanted <= set(arguments(objects["Deployment"]))


@pytest.mark.parametrize(("size", "kept"), [("50Gi", 40 << 30), ("1.5T", 12 * 10**11)])
def test_the_store_stays_within_its_volume(size, kept):
    collector = render({"collector": {"persistence": {"size": size}}})["Deployment"]
    assert f"--retain-size={kept}" in arguments(collector)


def test_the_pod_monitor_selects_both_programs():
    assert "PodMonitor" not in render()
    objects = render({"podMonitor": {"enabled": True, "labels": {"release": "prometheus"}}})
    monitor = objects["PodMonitor"]
    assert monitor["metadata"]["labels"]["release"] == "prometheus"
    for kind in ("DaemonSet", "Deployment"):
        labels = objects[kind]["spec"]["template"]["metadata"]["labels"]
        assert monitor["spec"]["selector"]["matchLabels"].items() <= labels.items()
        ports = [port["name"] for port in pod(objects[kind])["containers"][0]["ports"]]
        assert monitor["spec"]["podMetricsEndpoints"][0]["port"] in ports


def test_the_policy_follows_what_the_cluster_serves():
    assert "MutatingAdmissionPolicy" not in render()
    both = ["--api-versions", POLICY.format("v1beta1"), "--api-versions", POLICY.format("v1")]
    assert render({}, *both)["MutatingAdmissionPolicy"]["apiVersion"].endswith("/v1")
    assert "MutatingAdmissionPolicy" not in render({"injection": {"policy": False}}, *both)


def test_an_older_cluster_gets_the_apparmor_annotation():
    agent = render({}, "--kube-version", "1.29.3-eks-1")["DaemonSet"]
    assert "appArmorProfile" not in pod(agent)["containers"][0]["securityContext"]
    assert "unconfined" in agent["spec"]["template"]["metadata"]["annotations"].values()


def test_the_library_needs_no_glibc_after_2_28():
    call(IMAGE / "check-glibc", BUILD / "lib/liblockstep.so")
    refusal = call(IMAGE / "check-glibc", BUILD / "bin/lockstep-agent", check=False)
    assert refusal.returncode == 1
    assert "GLIBC_2.34" in refusal.stderr and "libbpf" in refusal.stderr


def test_the_library_is_placed_only_when_it_differs_and_never_in_part(tmp_path):
    folder, source = tmp_path / "lib", tmp_path / "source"
    placed = folder / "liblockstep.so"
    folder.mkdir()
    source.write_bytes(b"one")
    call(IMAGE / "place-library", folder, source)
    inode = placed.stat().st_ino
    call(IMAGE / "place-library", folder, source)
    assert placed.stat().st_ino == inode

    source.write_bytes(bytes(1 << 20))
    cramped = ["prlimit", "--fsize=4096", "--core=0", IMAGE / "place-library", folder, source]
    assert call(*cramped, check=False).returncode
    assert list(folder.iterdir()) == [placed] and placed.read_bytes() == b"one"
