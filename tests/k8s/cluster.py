"""A real one-node Kubernetes: etcd, the control plane, containerd and kubelet."""

import json
import resource
from contextlib import ExitStack
from pathlib import Path

import images
import janitor
from harness import Process, wait_until
from harness.pki import Authority
from isolation import API_ADDRESS, NODE, NODE_ADDRESS
from tools import call, tool_environment

RUN = Path("/run/cluster")
SOCKET = "/run/containerd/containerd.sock"
ETCD = "http://127.0.0.1:2379"
CONTAINERD = f"""\
version = 2
disabled_plugins = [
  "io.containerd.internal.v1.opt",
  "io.containerd.snapshotter.v1.aufs",
  "io.containerd.snapshotter.v1.btrfs",
  "io.containerd.snapshotter.v1.devmapper",
  "io.containerd.snapshotter.v1.zfs",
]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{images.PAUSE}"
restrict_oom_score_adj = true
disable_apparmor = true
containerd.snapshotter = "overlayfs"
cni.bin_dir = "/usr/lib/cni"
cni.conf_dir = "{RUN}/cni"
"""
NETWORK = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "plugins": [
        {
            "type": "bridge",
            "bridge": "pods",
            "isGateway": True,
            "ipam": {
                "type": "host-local",
                "subnet": "10.244.0.0/24",
                "routes": [{"dst": f"{address}/32"} for address in (NODE_ADDRESS, API_ADDRESS)],
            },
        }
    ],
}


def write(name, document):
    path = RUN / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(document if isinstance(document, str) else json.dumps(document))
    return path


def is_ready(item):
    conditions = item["status"].get("conditions", [])
    return any(c["type"] == "Ready" and c["status"] == "True" for c in conditions)


class Cluster:
    """Use it inside isolation.isolated(), which also ends its pods."""

    def __init__(self, cgroup, logs):
        self.cgroup, self.logs = cgroup, logs
        self.daemons = []
        self._cleanups = ExitStack()
        RUN.mkdir()
        self.authority = Authority(RUN / "pki")
        self.serving = self.authority.issue("serving", addresses=[NODE_ADDRESS, API_ADDRESS])
        self.admin = self.authority.issue("admin", "/O=system:masters/CN=admin")
        self.kubeconfig = self._write_kubeconfig(self.admin)

    def close(self):
        self._cleanups.close()

    def start(self, archives):
        accounts = self.authority.issue("service-accounts")
        write("cni/pods.conflist", NETWORK)
        containerd = self._spawn("containerd", config=write("containerd.toml", CONTAINERD))
        self._start_etcd()
        api = self._start_api_server(accounts)
        containerd.wait_for_output("containerd successfully booted")
        for archive in archives:
            call("ctr", "--address", SOCKET, "-n", "k8s.io", "images", "import", archive)
        api.wait_for(lambda: self.answers("get", "--raw", "/readyz"), "being ready")
        self._start_controllers(accounts)
        kubelet = self._start_kubelet()
        kubelet.wait_for(lambda: any(map(is_ready, self.items("nodes"))), "the node being ready")

    def _write_kubeconfig(self, pair):
        server = f"https://{NODE_ADDRESS}"
        cluster = {"server": server, "certificate-authority": str(self.authority.certificate)}
        user = {"client-certificate": str(pair.certificate), "client-key": str(pair.key)}
        document = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        path = write(f"{pair.key.stem}.kubeconfig", document)
        path.chmod(0o600)
        return path

    def _spawn(self, program, **flags):
        argv = [program, *(f"--{name.replace('_', '-')}={value}" for name, value in flags.items())]
        env = tool_environment()
        process = Process(argv, self.logs / program, env=env, cgroup=self.cgroup, cwd=RUN)
        self.daemons.append(process)
        self._cleanups.callback(process.kill)
        return process

    def _start_etcd(self):
        flags = {"listen_client_urls": ETCD, "advertise_client_urls": ETCD}
        self._spawn("etcd", data_dir=RUN / "etcd", **flags).wait_for_output("ready to serve client")

    def _start_api_server(self, accounts):
        return self._spawn(
            "kube-apiserver",
            etcd_servers=ETCD,
            secure_port=443,
            advertise_address=NODE_ADDRESS,
            service_cluster_ip_range="10.96.0.0/24",
            authorization_mode="Node,RBAC",
            allow_privileged="false",
            feature_gates="MutatingAdmissionPolicy=true",
            runtime_config="admissionregistration.k8s.io/v1beta1=true",
            tls_cert_file=self.serving.certificate,
            tls_private_key_file=self.serving.key,
            client_ca_file=self.authority.certificate,
            kubelet_client_certificate=self.admin.certificate,
            kubelet_client_key=self.admin.key,
            kubelet_preferred_address_types="InternalIP",
            service_account_issuer="https://kubernetes.default.svc",
            service_account_key_file=accounts.certificate,
            service_account_signing_key_file=accounts.key,
        )

    def _start_controllers(self, accounts):
        shared = {"kubeconfig": self.kubeconfig, "leader_elect": "false", "secure_port": 0}
        self._spawn("kube-scheduler", **shared)
        self._spawn(
            "kube-controller-manager",
            root_ca_file=self.authority.certificate,
            service_account_private_key_file=accounts.key,
            flex_volume_plugin_dir=RUN / "plugins",
            node_monitor_grace_period="1h",  # a slow node is not a dead one
            **shared,
        )

    def _start_kubelet(self):
        identity = self.authority.issue("kubelet", f"/O=system:nodes/CN=system:node:{NODE}")
        settings = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": f"unix://{SOCKET}",
            "runtimeRequestTimeout": "15m",
            "authentication": {"x509": {"clientCAFile": str(self.authority.certificate)}},
            "tlsCertFile": str(self.serving.certificate),
            "tlsPrivateKeyFile": str(self.serving.key),
            "cgroupDriver": "cgroupfs",
            "cgroupRoot": f"/{janitor.CGROUP}",
            "failCgroupV1": False,
            "failSwapOn": False,
            "oomScoreAdj": int(Path("/proc/self/oom_score_adj").read_text()),
            "maxOpenFiles": resource.getrlimit(resource.RLIMIT_NOFILE)[1],
            "makeIPTablesUtilChains": False,
            "resolvConf": "",
            "volumePluginDir": str(RUN / "plugins"),
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"nodefs.available": "10Mi"},
        }
        return self._spawn(
            "kubelet",
            config=write("kubelet.json", settings),
            kubeconfig=self._write_kubeconfig(identity),
            node_ip=NODE_ADDRESS,
            node_labels="nvidia.com/gpu.present=true",
            register_with_taints="nvidia.com/gpu=present:NoSchedule",
        )

    def call(self, *command, **options):
        env = {"KUBECONFIG": self.kubeconfig, "HOME": RUN, "XDG_CACHE_HOME": None}
        return call(*command, env=env, **options)

    def kubectl(self, *arguments, **options):
        return self.call("kubectl", *arguments, **options).stdout

    def answers(self, *arguments):
        return self.call("kubectl", *arguments, check=False).returncode == 0

    def get(self, *arguments):
        return json.loads(self.kubectl("get", "-o", "json", *arguments))

    def items(self, *arguments):
        return self.get(*arguments)["items"]

    def create(self, document, *options):
        """Returns the object as the API server has it."""
        command = ["create", "-o", "json", "-f", "-", *options]
        return json.loads(self.kubectl(*command, stdin=json.dumps(document)))

    def namespace(self, name, labels=None):
        """Makes one, and waits until it can have pods."""
        metadata = {"name": name, "labels": labels or {}}
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        wanted = ["get", "-n", name, "serviceaccount/default", "configmap/kube-root-ca.crt"]
        wait_until(lambda: self.answers(*wanted), f"the namespace {name}")

    def report(self):
        parts = [f"The daemons' logs are in {self.logs}"]
        parts += [daemon.describe() for daemon in self.daemons if daemon.returncode is not None]
        for query in (["pods"], ["events", "--field-selector=type=Warning"]):
            parts.append(self.kubectl("get", "-A", *query, check=False))
        for log in sorted(Path("/var/log/pods").glob("*/*/*.log")):
            parts.append(f"[{log}]\n{log.read_text(errors='replace')[-3000:]}")
        return "\n".join(parts)
