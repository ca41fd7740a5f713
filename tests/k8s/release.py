"""The chart, installed in the test's cluster."""

import base64
import json

import images
from cluster import is_ready
from harness import wait_until
from isolation import unified_cgroup
from tools import CHART, TEST_VALUES
from workloads import plain_pod

NAMESPACE = "lockstep"


def merged(base, changes):
    both = {key: merged(base[key], v) for key, v in changes.items() if type(base.get(key)) is dict}
    return base | changes | both


class Release:
    def __init__(self, cluster, values):
        self.cluster = cluster
        self.values = {
            "image": {"repository": images.REPOSITORY, "tag": "1", "pullPolicy": "Never"},
            # hostPID shows the whole machine, and the agent is to see only this cluster's pods.
            "agent": {"cgroups": [str(unified_cgroup() / "kubepods")]},
        }
        self.apply(values)
        self._wait_for_policy(active=True)

    def helm(self, *arguments, **options):
        return self.cluster.call("helm", "-n", NAMESPACE, *arguments, **options).stdout

    def apply(self, changes):
        """Installs or upgrades it, and does not wait for the pods."""
        self.values = merged(self.values, changes)
        arguments = ["lockstep", CHART, "-f", TEST_VALUES, "-f", "-"]
        values = json.dumps(self.values)
        assert "--all" not in self.helm("template", *arguments, stdin=values)
        self.helm("upgrade", "--install", *arguments, stdin=values)

    def uninstall(self):
        self.helm("uninstall", "lockstep")
        self._wait_for_policy(active=False)
        wait_until(lambda: not self.cluster.items("pods", "-n", NAMESPACE), "its pods to end")

    def _wait_for_policy(self, *, active):
        """An API server that has just started answers 503 until it has loaded the pod's schema."""
        command = ["kubectl", "create", "-n", NAMESPACE, "--dry-run=server", "-o=json", "-f-"]

        def settled():
            done = self.cluster.call(*command, stdin=json.dumps(plain_pod("sampled")), check=False)
            return not done.returncode and ("volumes" in json.loads(done.stdout)["spec"]) == active

        wait_until(settled, f"the admission policy to {'take effect' if active else 'end'}")

    def pods(self, component):
        selector = f"app.kubernetes.io/component={component}"
        return self.cluster.items("pods", "-n", NAMESPACE, "-l", selector)

    def wait_for_pods(self, component, count=1):
        """Returns them once they are the only ones, up to date and ready."""
        kind = {"agent": "daemonset", "collector": "deployment"}[component]

        def rolled_out():
            workload = self.cluster.get(f"{kind}/lockstep-{component}", "-n", NAMESPACE)
            wanted = workload["spec"]["template"]["spec"]["containers"][0]
            pods = self.pods(component)
            states = [s for pod in pods for s in pod["status"].get("containerStatuses", [])]
            assert not any(state["restartCount"] for state in states), f"the {component} has ended"
            current = [
                pod
                for pod in pods
                if is_ready(pod)
                and all(pod["spec"]["containers"][0][k] == wanted[k] for k in ("image", "args"))
            ]
            return len(pods) == len(current) == count and pods

        return wait_until(rolled_out, f"the {component}'s rollout")

    def tokens(self):
        data = self.cluster.get("secret/lockstep-tokens", "-n", NAMESPACE)["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def run_in(self, component, *command, **options):
        pod = self.pods(component)[0]["metadata"]["name"]
        prefix = ["kubectl", "exec", "-n", NAMESPACE, pod, "-c", component, "--"]
        return self.cluster.call(*prefix, *command, **options)
