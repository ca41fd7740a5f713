"""Runs the programs that `scripts/deps k8s` installs."""

import os
import shlex
import subprocess

import pytest

from harness import PATIENCE_S, ROOT
from harness.paths import CACHE
from harness.processes import environment

TOOLS = CACHE / "kubernetes/bin"
CHART = ROOT / "deploy/helm/lockstep"
TEST_VALUES = CHART / "ci/test-values.yaml"


def tool_environment():
    """Nothing in it can point a tool at the user's own cluster, or at a proxy."""
    if not (TOOLS / "helm").exists():
        pytest.fail("Kubernetes is not installed: run `scripts/deps k8s`")
    foreign = ("HELM_", "KUBE", "ETCD", "CONTAINERD_", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
    dropped = {name: None for name in os.environ if name.upper().startswith(foreign)}
    path = f"{TOOLS}:{os.environ['PATH']}:/usr/sbin:/sbin"
    return dropped | {"PATH": path, "KUBECONFIG": os.devnull}


def call(*command, stdin="", check=True, env=None, cgroup=None, patience_s=PATIENCE_S):
    words = [str(word) for word in command]
    done = subprocess.run(
        words,
        input=stdin,
        env=environment(tool_environment() | (env or {})),
        capture_output=True,
        text=True,
        timeout=patience_s,
        preexec_fn=cgroup and cgroup.join,
    )
    if check and done.returncode:
        pytest.fail(f"{shlex.join(words)} failed:\n{done.stdout[-4000:]}{done.stderr[-8000:]}")
    return done
