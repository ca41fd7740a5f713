{{- if .Values.agent.enabled }}
{{- $agent := .Values.agent }}
{{- $self := list . "agent" }}
{{- $hasAppArmorField := semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- $metadata := include "lockstep.podMetadata" $self | fromYaml }}
{{- if not $hasAppArmorField }}
{{- $_ := set $metadata.annotations "container.apparmor.security.beta.kubernetes.io/agent" "unconfined" }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "lockstep.name" . }}-agent
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "lockstep.labels" $self | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "lockstep.selector" $self | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    # The old agent must let go of the spool before the new one starts.
    rollingUpdate: {maxSurge: 0, maxUnavailable: {{ $agent.maxUnavailable }}}
  template:
    metadata:
      {{- toYaml $metadata | nindent 6 }}
    spec:
      {{- include "lockstep.podSpec" $self | nindent 6 }}
      {{- if and $agent.gpuNodeLabels (not $agent.affinity) }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              {{- range $agent.gpuNodeLabels }}
              - matchExpressions:
                  - {key: {{ . | quote }}, operator: Exists}
                  - {key: {{ . | quote }}, operator: NotIn, values: ["false"]}
              {{- end }}
      {{- end }}
      serviceAccountName: {{ include "lockstep.name" . }}-agent
      hostPID: true
      # The agent flushes its window, then sends for up to 20 s.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsUser: 0
        runAsGroup: 0
        seccompProfile: {type: RuntimeDefault}
        seLinuxOptions: {type: spc_t}
      {{- if .Values.injection.enabled }}
      initContainers:
        - name: place-library
          {{- include "lockstep.image" . | nindent 10 }}
          command: [lockstep-place-library, /host/library]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            {{- toYaml $agent.resources | nindent 12 }}
          volumeMounts:
            - {name: library, mountPath: /host/library}
      {{- end }}
      containers:
        - name: agent
          {{- include "lockstep.image" . | nindent 10 }}
          command: [lockstep-agent]
          args:
            {{- range $agent.cgroups }}
            - {{ printf "--cgroup=/host/cgroup/%s" (trimPrefix "/sys/fs/cgroup" . | trimPrefix "/") | quote }}
            {{- else }}
            - --all
            {{- end }}
            - --kubernetes
            - --node=$(NODE_NAME)
            - --data=/var/lib/lockstep
            - --spool-size={{ $agent.spoolSize }}
            - --metrics-listen={{ .Values.listenAddress }}:7466
            {{- include "lockstep.kafkaArguments" . | nindent 12 }}
            {{- with include "lockstep.options" $agent.options }}{{ trim . | nindent 12 }}{{ end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            # NVIDIA's runtime then adds NVML, and no GPU is reserved.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
            {{- with $agent.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: metrics, containerPort: 7466}
          {{- include "lockstep.probes" . | nindent 10 }}
          resources:
            {{- toYaml $agent.resources | nindent 12 }}
          securityContext:
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: {{ toJson $agent.capabilities }}
            {{- if not (has "SYS_ADMIN" $agent.capabilities) }}
            allowPrivilegeEscalation: false
            {{- end }}
            {{- if $hasAppArmorField }}
            # The runtime's profile forbids reading processes that have another.
            appArmorProfile: {type: Unconfined}
            {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: data, mountPath: /var/lib/lockstep}
            {{- if $agent.cgroups }}
            - {name: cgroup, mountPath: /host/cgroup, readOnly: true}
            {{- end }}
            {{- with include "lockstep.kafkaMounts" . }}{{ trim . | nindent 12 }}{{ end }}
            {{- with $agent.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: data
          hostPath: {path: {{ $agent.dataPath | quote }}, type: DirectoryOrCreate}
        {{- if .Values.injection.enabled }}
        - name: library
          hostPath: {path: {{ .Values.injection.hostPath | quote }}, type: DirectoryOrCreate}
        {{- end }}
        {{- if $agent.cgroups }}
        - name: cgroup
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        {{- end }}
        {{- with include "lockstep.kafkaVolumes" . }}{{ trim . | nindent 8 }}{{ end }}
        {{- with $agent.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
{{- end }}
