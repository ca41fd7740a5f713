{{- if .Values.collector.enabled }}
{{- $collector := .Values.collector }}
{{- $database := $collector.database }}
{{- $self := list . "collector" }}
{{- $name := printf "%s-collector" (include "lockstep.name" .) }}
{{- $hasVolume := and $collector.persistence.enabled (not $database.url) }}
{{- $makesVolume := and $hasVolume (not $collector.persistence.existingClaim) }}
{{- $retainSize := $collector.retention.size | default (ternary (include "lockstep.storeShare" $collector.persistence.size) "" $makesVolume) }}
{{- if and (gt (int $collector.replicas) 1) (not $database.url) }}
{{- fail "several collectors need PostgreSQL: set collector.database.url, or collector.replicas to 1" }}
{{- end }}
{{- if regexMatch "://[^/@]*:[^/@]*@|(^|[ ?&])password *=" $database.url }}
{{- fail "collector.database.url has a password, which others could read: put it in the Secret that collector.database.secret names" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "lockstep.labels" $self | nindent 4 }}
spec:
  replicas: {{ $collector.replicas }}
  selector:
    matchLabels:
      {{- include "lockstep.selector" $self | nindent 6 }}
  strategy:
    {{- if $database.url }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- else }}
    # SQLite has one writer. Messages wait in Kafka meanwhile.
    type: Recreate
    {{- end }}
  template:
    metadata:
      {{- include "lockstep.podMetadata" $self | nindent 6 }}
    spec:
      {{- include "lockstep.podSpec" $self | nindent 6 }}
      automountServiceAccountToken: false
      securityContext:
        {{- merge (dict) $collector.podSecurityContext (dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault")) | toYaml | nindent 8 }}
      containers:
        - name: collector
          {{- include "lockstep.image" . | nindent 10 }}
          command: [lockstep-collector]
          args:
            - --data=/var/lib/lockstep
            - --listen={{ .Values.listenAddress }}:7465
            - --metrics-listen={{ .Values.listenAddress }}:7467
            - --tokens=/etc/lockstep/tokens/tokens
            {{- if $collector.tls.secret }}
            - --tls-cert=/etc/lockstep/tls/tls.crt
            - --tls-key=/etc/lockstep/tls/tls.key
            {{- end }}
            {{- range $option, $value := dict "database" $database.url "retain-for" $collector.retention.time "retain-size" $retainSize }}
            {{- if $value }}
            - {{ printf "--%s=%s" $option (include "lockstep.text" $value) | quote }}
            {{- end }}
            {{- end }}
            {{- include "lockstep.kafkaArguments" . | nindent 12 }}
            {{- with include "lockstep.options" $collector.options }}{{ trim . | nindent 12 }}{{ end }}
          env:
            - {name: TMPDIR, value: /var/lib/lockstep}
            # These two are for the `lockstep` command under `kubectl exec`.
            - name: LOCKSTEP_COLLECTOR
              {{- if $collector.tls.secret }}
              value: https://{{ $name }}.{{ .Release.Namespace }}.svc:{{ $collector.service.port }}
              {{- else }}
              value: http://127.0.0.1:7465
              {{- end }}
            - name: LOCKSTEP_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ include "lockstep.tokensSecret" . | quote }}, key: capture, optional: true}
            {{- if $database.secret }}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: {{ $database.secret | quote }}, key: {{ $database.passwordKey | quote }}}
            {{- end }}
            {{- with $collector.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: api, containerPort: 7465}
            - {name: metrics, containerPort: 7467}
          {{- include "lockstep.probes" . | nindent 10 }}
          resources:
            {{- toYaml $collector.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: data, mountPath: /var/lib/lockstep}
            - {name: tokens, mountPath: /etc/lockstep/tokens, readOnly: true}
            {{- if $collector.tls.secret }}
            - {name: tls, mountPath: /etc/lockstep/tls, readOnly: true}
            {{- end }}
            {{- with include "lockstep.kafkaMounts" . }}{{ trim . | nindent 12 }}{{ end }}
            {{- with $collector.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: data
          {{- if $hasVolume }}
          persistentVolumeClaim: {claimName: {{ $collector.persistence.existingClaim | default $name | quote }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - name: tokens
          secret:
            secretName: {{ include "lockstep.tokensSecret" . | quote }}
            defaultMode: 288 # 0440
            items: [{key: tokens, path: tokens}]
        {{- with $collector.tls.secret }}
        - name: tls
          secret:
            secretName: {{ . | quote }}
            defaultMode: 288 # 0440
        {{- end }}
        {{- with include "lockstep.kafkaVolumes" . }}{{ trim . | nindent 8 }}{{ end }}
        {{- with $collector.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "lockstep.labels" $self | nindent 4 }}
  {{- with $collector.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $collector.service.type }}
  selector:
    {{- include "lockstep.selector" $self | nindent 4 }}
  ports:
    - {name: {{ ternary "http" "https" (empty $collector.tls.secret) }}, port: {{ $collector.service.port }}, targetPort: api}
{{- if $makesVolume }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "lockstep.labels" $self | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with $collector.persistence.storageClass }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests: {storage: {{ $collector.persistence.size | quote }}}
{{- end }}
{{- end }}
