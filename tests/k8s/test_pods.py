"""The agent's watch of pods, against the real API server.

The pods are bound to a node that has no kubelet, and the test starts their processes in cgroups
named as a kubelet names them.
"""

import shutil
import sys
import uuid
from contextlib import closing

import pytest

from gateway import Gateway
from harness import Lab, wait_until
from harness.metrics import Endpoint

NAMESPACE = "watched"
SPIN = "import time\nwhile True:\n    sum(range(50_000))\n    time.sleep(0.002)"


@pytest.fixture(scope="module")
def account(cluster):
    cluster.namespace(NAMESPACE)
    cluster.kubectl("create", "serviceaccount", "-n", NAMESPACE, "watcher")
    groups = {"": "pods", "test.lockstep.io": "things"}
    rules = [
        {"apiGroups": [g], "resources": [r], "verbs": ["list", "watch"]} for g, r in groups.items()
    ]
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "rules": rules}
    cluster.create(role | {"metadata": {"name": "watcher"}})
    binding = ["--clusterrole=watcher", f"--serviceaccount={NAMESPACE}:watcher"]
    cluster.kubectl("create", "clusterrolebinding", "watcher", *binding)


@pytest.fixture
def expired_watch(cluster):
    """So young a server has forgotten no pod, but a new kind has no history before its making."""
    schema = {"openAPIV3Schema": {"type": "object"}}
    spec = {
        "group": "test.lockstep.io",
        "scope": "Cluster",
        "names": {"plural": "things", "kind": "Thing"},
    }
    spec["versions"] = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    kind = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    cluster.create(kind | {"metadata": {"name": "things.test.lockstep.io"}, "spec": spec})
    return "/apis/test.lockstep.io/v1/things?watch=true&resourceVersion=1"


class Node(Lab):
    def __init__(self, folder, cluster):
        super().__init__(folder)
        self.cluster = cluster
        self.name = f"node-{uuid.uuid4().hex[:8]}"
        # Pods of a node that does not exist would be deleted.
        spec = {"unschedulable": True}
        metadata = {"name": self.name}
        cluster.create({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec})
        self._cleanups.callback(cluster.kubectl, "delete", "node", self.name)
        self.scope = self.cgroup()
        self.gateway = self._cleanups.enter_context(closing(Gateway(cluster.authority)))
        shutil.copy(cluster.authority.certificate, folder / "ca.crt")
        self.issue_token()
        self.collector()

    def issue_token(self, account="watcher"):
        token = self.cluster.kubectl("create", "token", "-n", NAMESPACE, account).strip()
        (self.dir / "token.new").write_text(token)
        (self.dir / "token.new").rename(self.dir / "token")
        return token

    def watching_agent(self):
        options = {"kubernetes_api": self.gateway.url, "kubernetes_credentials": self.dir}
        options |= {"node": self.name, "cgroup": self.scope, "metrics_listen": "127.0.0.1:0"}
        return Endpoint(self.agent("--kubernetes", **options))

    def pod(self, name, **metadata):
        """Returns its running process."""
        spec = {"nodeName": self.name, "containers": [{"name": "a", "image": "a"}]}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name} | metadata}
        uid = self.cluster.create(pod | {"spec": spec}, "-n", NAMESPACE)["metadata"]["uid"]
        cgroup = self.scope.child(f"pod{uid}").child(uuid.uuid4().hex * 2)
        return self.spawn(sys.executable, "-c", SPIN, cgroup=cgroup, env={"RANK": 0})

    def annotate(self, name, annotation):
        self.cluster.kubectl("annotate", "-n", NAMESPACE, "pod", name, annotation)

    def samples(self, name):
        prefix = f"{NAMESPACE}/{name}-"
        return sum(job["samples"] for job in self.jobs() if job["name"].startswith(prefix))

    def wait_for_samples(self, name):
        before = self.samples(name)
        wait_until(lambda: self.samples(name) > before, f"more samples of {name}")


@pytest.fixture
def node(cluster, account, tmp_path):
    with closing(Node(tmp_path, cluster)) as node:
        yield node
        print(node.report())


def test_the_watch_survives_expiry_and_a_new_token(node, expired_watch):
    agent = node.watching_agent()
    agent.wait_for("lockstep_agent_pod_watch_up", bool)
    token = node.issue_token()
    node.gateway.cut(expired_watch=expired_watch)
    wait_until(lambda: node.gateway.expiries, "the server to call the version expired")
    node.pod("later")
    node.wait_for_samples("later")
    assert (token, 200) in [request[1:] for request in node.gateway.requests]
    assert all(f"spec.nodeName%3D{node.name}&" in path for path, _, _ in node.gateway.requests)


def test_an_outage_keeps_known_pods_and_leaves_new_ones_out_until_it_ends(node):
    node.pod("known")
    agent = node.watching_agent()
    node.wait_for_samples("known")
    node.gateway.cut(down=True)
    agent.service.stop()
    node.pod("new")
    node.pod("new-private", annotations={"lockstep.io/profile": "false"})

    agent = node.watching_agent()
    agent.service.wait_for_output("cannot get pods from the Kubernetes API")
    agent.wait_for('lockstep_agent_losses_total{loss="pods_unknown"}', bool)
    node.wait_for_samples("known")
    assert agent.values()["lockstep_agent_pod_watch_up"] == 0
    assert node.samples("new") == 0

    node.gateway.cut()
    node.wait_for_samples("new")
    assert node.samples("new-private") == 0


def test_a_running_pod_opts_out_and_back_in(node):
    node.pod("shy")
    node.pod("other")
    agent = node.watching_agent()
    agent.wait_for("lockstep_agent_processes", lambda count: count == 2)
    node.wait_for_samples("shy")
    node.annotate("shy", "lockstep.io/profile=false")
    agent.wait_for("lockstep_agent_processes", lambda count: count == 1)

    node.cli("capture", "--namespace", NAMESPACE, "--duration", "200ms", "--wait", "--id", "all")
    captured = [job["name"] for job in node.jobs() if job["captures"]]
    assert [name.rpartition("-")[0] for name in captured] == [f"{NAMESPACE}/other"]

    node.annotate("shy", "lockstep.io/profile-")
    agent.wait_for("lockstep_agent_processes", lambda count: count == 2)
    node.wait_for_samples("shy")


def test_missing_rights_are_named(node):
    node.issue_token("default")
    node.watching_agent().service.wait_for_output("this account needs `list` and `watch` on pods")
