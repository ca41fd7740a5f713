# Only kafka.brokers is required. docs/kubernetes.md has the manual.

# Replaces the release's name as the first part of every object's name.
fullnameOverride: ""
# Where the pods listen: "[::]" if they have IPv6 addresses.
listenAddress: 0.0.0.0

image:
  # Where you pushed the image that deploy/Containerfile builds.
  repository: localhost/lockstep
  # The chart's appVersion if empty.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

kafka:
  # HOST:PORT,... or a list.
  brokers: ""
  topicPrefix: lockstep
  tls:
    enabled: false
    # A Secret with PEM files. Without one, the image's public authorities are trusted.
    secret: ""
    # Its keys. An empty caKey trusts the public authorities; certKey and keyKey are for a broker
    # that asks for a client certificate.
    caKey: ca.crt
    certKey: ""
    keyKey: ""
  sasl:
    # PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512. Empty turns SASL off.
    mechanism: ""
    # A Secret with the password, and with the user's name unless `username` is set.
    secret: ""
    username: ""
    usernameKey: username
    passwordKey: password
  # Any other librdkafka settings. Others can read them, so keep secrets out.
  settings: {}

agent:
  enabled: true
  # Folders under the node's /sys/fs/cgroup, such as kubepods.slice. Empty profiles every process.
  cgroups: []
  # Options of lockstep-agent without their dashes, such as {hz: 49, gpu-mode: sampled}.
  options: {}
  # The node's folder for the spool, which outlives the pod.
  dataPath: /var/lib/lockstep/agent
  spoolSize: 1G
  # On Linux 6.6 or newer with kernel.perf_event_paranoid at most 2, BPF, PERFMON and
  # CHECKPOINT_RESTORE can replace SYS_ADMIN.
  capabilities: [SYS_ADMIN, SYS_PTRACE, DAC_READ_SEARCH, SYSLOG]
  # Usually `nvidia`, where NVIDIA's runtime is not the default. It gives the agent NVML.
  runtimeClassName: ""
  # The agent runs on the nodes that have any of these labels. Empty means every node.
  gpuNodeLabels:
    - nvidia.com/gpu.present
    - feature.node.kubernetes.io/pci-10de.present
    - cloud.google.com/gke-accelerator
    - k8s.amazonaws.com/accelerator
    - karpenter.k8s.aws/instance-gpu-count
    - kubernetes.azure.com/accelerator
  nodeSelector:
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
  # Replaces gpuNodeLabels.
  affinity: {}
  # GPU pools have taints of many names.
  tolerations:
    - operator: Exists
      effect: NoSchedule
  priorityClassName: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {cpu: "2", memory: 2Gi}
  # How many nodes an upgrade takes at once.
  maxUnavailable: 10%
  podLabels: {}
  podAnnotations: {}
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

injection:
  # Places liblockstep.so on every node that has an agent.
  enabled: true
  # The node's folder for it. Its file system must not be mounted noexec.
  hostPath: /var/lib/lockstep/lib
  # The MutatingAdmissionPolicy behind the label lockstep.io/inject: true, false, or auto for
  # wherever the cluster has that API.
  policy: auto

collector:
  enabled: true
  # More than one needs database.url.
  replicas: 1
  # Options of lockstep-collector without their dashes, such as {partitions: 32}.
  options: {}
  # The oldest data is deleted beyond either bound.
  retention:
    # Such as 14d. Empty means no bound.
    time: ""
    # Such as 40G. Empty means four fifths of a volume that the chart makes, and otherwise no bound.
    size: ""
  # PostgreSQL in place of SQLite on the volume.
  database:
    # Such as postgresql://lockstep@db.example/lockstep?sslmode=require, with no password.
    url: ""
    # A Secret with the password.
    secret: ""
    passwordKey: password
  # The volume for SQLite. The claim stays when the release is removed.
  persistence:
    # With false, the store ends with its pod.
    enabled: true
    size: 50Gi
    # The cluster's default if empty.
    storageClass: ""
    existingClaim: ""
  tokens:
    # A Secret whose key `tokens` is the file that docs/security.md describes. If empty, the chart
    # makes one and keeps it across upgrades. Set it when you use `helm template` or Argo CD.
    existingSecret: ""
  tls:
    # A kubernetes.io/tls Secret, which turns on HTTPS.
    secret: ""
  service:
    type: ClusterIP
    port: 7465
    annotations: {}
  nodeSelector:
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
  affinity: {}
  tolerations: []
  priorityClassName: ""
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {cpu: "4", memory: 4Gi}
  podSecurityContext:
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    fsGroupChangePolicy: OnRootMismatch
  podLabels: {}
  podAnnotations: {}
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

# For the Prometheus Operator.
podMonitor:
  enabled: false
  interval: 30s
  # Those that your Prometheus selects by.
  labels: {}
