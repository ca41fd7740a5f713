"""The label and the snippet, on a real API server and a node where lockstep does not run."""

import re
from pathlib import Path

import pytest
import yaml

from harness import ROOT
from release import Release
from workloads import TrainingJob, admit, plain_pod

LIBRARY = "/opt/lockstep/lib/liblockstep.so"
HOOKS = dict.fromkeys(
    ["CUDA_INJECTION64_PATH", "NCCL_PROFILER_PLUGIN", "NVTX_INJECTION64_PATH"], LIBRARY
)
MOUNT = {"name": "lockstep-library", "mountPath": "/opt/lockstep/lib", "readOnly": True}


@pytest.fixture(scope="module", autouse=True)
def policy_alone(cluster):
    values = {"agent": {"gpuNodeLabels": ["example.com/none"]}, "collector": {"enabled": False}}
    release = Release(cluster, values)
    yield
    assert not release.pods("agent")
    release.uninstall()


def variables(container):
    return {entry["name"]: entry.get("value") for entry in container["env"]}


def documented_snippet():
    page = (ROOT / "docs/kubernetes.md").read_text()
    return yaml.safe_load(re.search(r"### Without the policy.*?```yaml\n(.*?)```", page, re.S)[1])


@pytest.mark.parametrize("mode", ["sampled", "on-demand", "off"])
def test_the_label_gives_the_library_and_the_mode(cluster, mode):
    spec = admit(cluster, plain_pod(mode))
    assert variables(spec["containers"][0]) == HOOKS | {"LOCKSTEP_GPU_MODE": mode}
    assert spec["containers"][0]["volumeMounts"] == [MOUNT]


@pytest.mark.parametrize("mode", [None, "sometimes"])
def test_other_pods_are_left_alone(cluster, mode):
    spec = admit(cluster, plain_pod(mode))
    assert "volumes" not in spec and "env" not in spec["containers"][0]


def test_what_a_pod_sets_itself_is_kept_in_its_order(cluster):
    own = [
        {"name": "Z", "value": "1"},
        {"name": "NCCL_PROFILER_PLUGIN", "value": "none"},
        {"name": "A", "value": "$(Z)"},
        {"name": "Z", "value": "2"},
    ]
    mount = {"name": "scratch", "mountPath": "/scratch"}
    containers = [
        {"name": "own", "image": "a", "env": own, "volumeMounts": [mount]},
        {"name": "bare", "image": "a"},
    ]
    volumes = [{"name": "scratch", "emptyDir": {}}]
    spec = admit(cluster, plain_pod("sampled", containers=containers, volumes=volumes))

    first, second = spec["containers"]
    assert first["env"][:4] == own
    assert variables(first)["NCCL_PROFILER_PLUGIN"] == "none"
    assert variables(first)["CUDA_INJECTION64_PATH"] == LIBRARY
    assert first["volumeMounts"] == [mount, MOUNT]
    assert variables(second) == HOOKS | {"LOCKSTEP_GPU_MODE": "sampled"}
    assert [volume["name"] for volume in spec["volumes"]] == ["scratch", "lockstep-library"]


def test_the_snippet_does_what_the_label_does_and_both_together_do_it_once(cluster):
    snippet = documented_snippet()
    snippet["containers"][0] |= {"name": "a", "image": "a"}
    by_label = admit(cluster, plain_pod("on-demand"))
    assert admit(cluster, plain_pod(None, **snippet)) == by_label
    assert admit(cluster, plain_pod("on-demand", **snippet)) == by_label


def test_a_namespace_that_forbids_host_paths_still_takes_a_labelled_pod(cluster):
    cluster.namespace("guarded", {"pod-security.kubernetes.io/enforce": "baseline"})
    assert "volumes" not in admit(cluster, plain_pod("sampled"), "guarded")


def test_a_job_trains_on_a_node_without_lockstep(cluster):
    assert not Path("/var/lib/lockstep/lib/liblockstep.so").exists()
    job = TrainingJob(cluster, "alone", ranks=1, labels={"lockstep.io/inject": "sampled"})
    assert variables(job.pods()[0]["spec"]["containers"][0]).items() >= HOOKS.items()
    assert re.fullmatch(r"finished \d+ steps\n", job.finish()[0])
