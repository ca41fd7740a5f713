"""Pods and Jobs as a user writes them."""

import os
import uuid

import images
from harness import wait_until
from isolation import STATE

NAMESPACE = "team"
USER = 1234


def plain_pod(mode, **spec):
    labels = {"lockstep.io/inject": mode} if mode else {}
    base = {"automountServiceAccountToken": False, "containers": [{"name": "a", "image": "a"}]}
    metadata = {"name": "plain", "labels": labels}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": base | spec}


def admit(cluster, pod, namespace=NAMESPACE):
    """The spec that the API server would store."""
    return cluster.create(pod, "-n", namespace, "--dry-run=server")["spec"]


class TrainingJob:
    """An Indexed Job that runs train.py without privileges. It has trained when this returns."""

    def __init__(self, cluster, name, *, ranks, labels=None, annotations=None):
        self.cluster, self.name, self.ranks = cluster, name, range(ranks)
        self.folder = STATE / f"job-{uuid.uuid4().hex}"
        self.folder.mkdir()
        os.chown(self.folder, USER, USER)
        template = {
            "metadata": {"labels": labels or {}, "annotations": annotations or {}},
            "spec": self._pod_spec(),
        }
        spec = {"completionMode": "Indexed", "completions": ranks, "parallelism": ranks}
        spec |= {"backoffLimit": 0, "template": template}
        job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}
        cluster.create(job, "-n", NAMESPACE)
        self._wait_for_files("steps")

    def _pod_spec(self):
        container = {
            "name": "trainer",
            "image": images.TRAINER,
            "imagePullPolicy": "Never",
            "command": ["python3", "/job/train.py", "/dev/shm"],
            "env": [{"name": "WORLD_SIZE", "value": str(len(self.ranks))}],
            # The simulated NCCL meets its peers there.
            "volumeMounts": [{"name": "shared", "mountPath": "/dev/shm"}],
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
            },
        }
        shared = {"name": "shared", "hostPath": {"path": str(self.folder)}}
        return {
            "restartPolicy": "Never",
            "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": USER,
                "runAsGroup": USER,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [container],
            "volumes": [shared],
        }

    def _wait_for_files(self, stem):
        files = [self.folder / f"{stem}-{rank}" for rank in self.ranks]
        wait_until(lambda: all(file.exists() for file in files), f"{self.name}'s {stem} files")

    def pods(self):
        """By rank."""
        pods = self.cluster.items("pods", "-n", NAMESPACE, "-l", f"job-name={self.name}")
        return sorted(pods, key=lambda pod: pod["metadata"]["name"])

    def wait_for_steps(self, count):
        tally = self.folder / "steps-0"
        wanted = tally.stat().st_size + count
        wait_until(lambda: tally.stat().st_size >= wanted, f"{count} more steps of {self.name}")

    def work_during_the_outage(self):
        (self.folder / "outage").touch()
        self._wait_for_files("outage")

    def finish(self):
        """Ends it, and checks that each rank ran once and to the end. Returns their output."""
        (self.folder / "stop").touch()

        def ended():
            pods = self.pods()
            return all(pod["status"]["phase"] in ("Succeeded", "Failed") for pod in pods) and pods

        pods = wait_until(ended, f"{self.name} to end")
        assert [pod["status"]["phase"] for pod in pods] == ["Succeeded"] * len(self.ranks)
        names = [pod["metadata"]["name"] for pod in pods]
        return [self.cluster.kubectl("logs", "-n", NAMESPACE, name) for name in names]
