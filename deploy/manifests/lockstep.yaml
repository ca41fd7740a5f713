# `make manifests` renders this from deploy/helm/lockstep. See docs/kubernetes.md.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lockstep-agent
  namespace: "lockstep"
  labels:
    app.kubernetes.io/name: lockstep
    app.kubernetes.io/instance: "lockstep"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: lockstep-collector
  namespace: "lockstep"
  labels:
    app.kubernetes.io/name: lockstep
    app.kubernetes.io/instance: "lockstep"
    app.kubernetes.io/component: collector
    app.kubernetes.io/version: "0.1.0"
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: "50Gi"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lockstep-agent
  labels:
    app.kubernetes.io/name: lockstep
    app.kubernetes.io/instance: "lockstep"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lockstep-agent
  labels:
    app.kubernetes.io/name: lockstep
    app.kubernetes.io/instance: "lockstep"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: lockstep-agent
subjects:
  - kind: ServiceAccount
    name: lockstep-agent
    namespace: "lockstep"
---
apiVersion: v1
kind: Service
metadata:
  name: lockstep-collector
  namespace: "lockstep"
  labels:
    app.kubernetes.io/name: lockstep
    app.kubernetes.io/instance: "lockstep"
    app.kubernetes.io/component: collector
    app.kubernetes.io/version: "0.1.0"
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: lockstep
    app.kubernetes.io/instance: "lockstep"
    app.kubernetes.io/component: collector
  ports:
    - {name: http, port: 7465, targetPort: api}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: lockstep-agent
  namespace: "lockstep"
  labels:
    app.kubernetes.io/name: lockstep
    app.kubernetes.io/instance: "lockstep"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: lockstep
      app.kubernetes.io/instance: "lockstep"
      app.kubernetes.io/component: agent
  updateStrategy:
    type: RollingUpdate
    # The old agent must let go of the spool before the new one starts.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 10%}
  template:
    metadata:
      annotations:
        lockstep.io/profile: "false"
      labels:
        app.kubernetes.io/component: agent
        app.kubernetes.io/instance: lockstep
        app.kubernetes.io/name: lockstep
        app.kubernetes.io/version: 0.1.0
    spec:
      # The Service's variables would look like options: LOCKSTEP_COLLECTOR_PORT, for one.
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/arch: amd64
        kubernetes.io/os: linux
      tolerations:
      - effect: NoSchedule
        operator: Exists
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: "nvidia.com/gpu.present", operator: Exists}
                  - {key: "nvidia.com/gpu.present", operator: NotIn, values: ["false"]}
              - matchExpressions:
                  - {key: "feature.node.kubernetes.io/pci-10de.present", operator: Exists}
                  - {key: "feature.node.kubernetes.io/pci-10de.present", operator: NotIn, values: ["false"]}
              - matchExpressions:
                  - {key: "cloud.google.com/gke-accelerator", operator: Exists}
                  - {key: "cloud.google.com/gke-accelerator", operator: NotIn, values: ["false"]}
              - matchExpressions:
                  - {key: "k8s.amazonaws.com/accelerator", operator: Exists}
                  - {key: "k8s.amazonaws.com/accelerator", operator: NotIn, values: ["false"]}
              - matchExpressions:
                  - {key: "karpenter.k8s.aws/instance-gpu-count", operator: Exists}
                  - {key: "karpenter.k8s.aws/instance-gpu-count", operator: NotIn, values: ["false"]}
              - matchExpressions:
                  - {key: "kubernetes.azure.com/accelerator", operator: Exists}
                  - {key: "kubernetes.azure.com/accelerator", operator: NotIn, values: ["false"]}
      serviceAccountName: lockstep-agent
      hostPID: true
      # The agent flushes its window, then sends for up to 20 s.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsUser: 0
        runAsGroup: 0
        seccompProfile: {type: RuntimeDefault}
        seLinuxOptions: {type: spc_t}
      initContainers:
        - name: place-library
          image: "localhost/lockstep:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [lockstep-place-library, /host/library]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            limits:
              cpu: "2"
              memory: 2Gi
            requests:
              cpu: 100m
              memory: 256Mi
          volumeMounts:
            - {name: library, mountPath: /host/library}
      containers:
        - name: agent
          image: "localhost/lockstep:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [lockstep-agent]
          args:
            - --all
            - --kubernetes
            - --node=$(NODE_NAME)
            - --data=/var/lib/lockstep
            - --spool-size=1G
            - --metrics-listen=0.0.0.0:7466
            - "--brokers=kafka:9092"
            - "--topic-prefix=lockstep"
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            # NVIDIA's runtime then adds NVML, and no GPU is reserved.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
          ports:
            - {name: metrics, containerPort: 7466}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 900
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 20
            failureThreshold: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            limits:
              cpu: "2"
              memory: 2Gi
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext:
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: ["SYS_ADMIN","SYS_PTRACE","DAC_READ_SEARCH","SYSLOG"]
            # The runtime's profile forbids reading processes that have another.
            appArmorProfile: {type: Unconfined}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: data, mountPath: /var/lib/lockstep}
      volumes:
        - name: data
          hostPath: {path: "/var/lib/lockstep/agent", type: DirectoryOrCreate}
        - name: library
          hostPath: {path: "/var/lib/lockstep/lib", type: DirectoryOrCreate}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lockstep-collector
  namespace: "lockstep"
  labels:
    app.kubernetes.io/name: lockstep
    app.kubernetes.io/instance: "lockstep"
    app.kubernetes.io/component: collector
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: lockstep
      app.kubernetes.io/instance: "lockstep"
      app.kubernetes.io/component: collector
  strategy:
    # SQLite has one writer. Messages wait in Kafka meanwhile.
    type: Recreate
  template:
    metadata:
      labels:
        app.kubernetes.io/component: collector
        app.kubernetes.io/instance: lockstep
        app.kubernetes.io/name: lockstep
        app.kubernetes.io/version: 0.1.0
      annotations:
        lockstep.io/profile: "false"
    spec:
      # The Service's variables would look like options: LOCKSTEP_COLLECTOR_PORT, for one.
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/arch: amd64
        kubernetes.io/os: linux
      automountServiceAccountToken: false
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: collector
          image: "localhost/lockstep:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [lockstep-collector]
          args:
            - --data=/var/lib/lockstep
            - --listen=0.0.0.0:7465
            - --metrics-listen=0.0.0.0:7467
            - --tokens=/etc/lockstep/tokens/tokens
            - "--retain-size=42949672960"
            - "--brokers=kafka:9092"
            - "--topic-prefix=lockstep"
          env:
            - {name: TMPDIR, value: /var/lib/lockstep}
            # These two are for the `lockstep` command under `kubectl exec`.
            - name: LOCKSTEP_COLLECTOR
              value: http://127.0.0.1:7465
            - name: LOCKSTEP_TOKEN
              valueFrom:
                secretKeyRef: {name: "lockstep-tokens", key: capture, optional: true}
          ports:
            - {name: api, containerPort: 7465}
            - {name: metrics, containerPort: 7467}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 900
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 20
            failureThreshold: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            limits:
              cpu: "4"
              memory: 4Gi
            requests:
              cpu: 250m
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: data, mountPath: /var/lib/lockstep}
            - {name: tokens, mountPath: /etc/lockstep/tokens, readOnly: true}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: "lockstep-collector"}
        - name: tokens
          secret:
            secretName: "lockstep-tokens"
            defaultMode: 288 # 0440
            items: [{key: tokens, path: tokens}]
