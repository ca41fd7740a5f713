{{/* The first part of every name. It leaves room for the longest suffix. */}}
{{- define "lockstep.name" -}}
{{- $name := ternary .Release.Name (printf "%s-lockstep" .Release.Name) (contains "lockstep" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 53 | trimSuffix "-" -}}
{{- end -}}

{{/* For objects without a namespace, which releases of one name must not share. */}}
{{- define "lockstep.clusterName" -}}
{{- $name := include "lockstep.name" . -}}
{{- ternary $name (printf "%s-%s" .Release.Namespace $name) (eq $name .Release.Namespace) -}}
{{- end -}}

{{/* These two take (list $ COMPONENT). */}}
{{- define "lockstep.selector" -}}
app.kubernetes.io/name: lockstep
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "lockstep.labels" -}}
{{ include "lockstep.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
{{- end -}}

{{- define "lockstep.image" -}}
{{- $image := .Values.image -}}
{{- $tag := $image.tag | default .Chart.AppVersion | toString -}}
image: {{ ternary (printf "%s:%s" $image.repository $tag) (printf "%s@%s" $image.repository $image.digest) (empty $image.digest) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- end -}}

{{/* A value as an argument. Helm would print a million as 1e+06, and kubelet expands $(NAME). */}}
{{- define "lockstep.text" -}}
{{- ternary (toString .) (toJson .) (kindIs "string" .) | replace "$" "$$" -}}
{{- end -}}

{{/* A map of options as arguments: true is a flag, false is left out, and a list repeats. */}}
{{- define "lockstep.options" -}}
{{- range $name, $values := . }}
{{- range ternary $values (list $values) (kindIs "slice" $values) }}
{{- if not (kindIs "bool" .) }}
- {{ printf "--%s=%s" $name (include "lockstep.text" .) | quote }}
{{- else if . }}
- --{{ $name }}
{{- end }}
{{- end }}
{{- end }}
{{- end -}}

{{/* A pod's labels and annotations. It takes (list $ COMPONENT). */}}
{{- define "lockstep.podMetadata" -}}
{{- $values := get (first .).Values (last .) -}}
labels:
  {{- merge (include "lockstep.labels" . | fromYaml) $values.podLabels | toYaml | nindent 2 }}
annotations:
  {{- merge (dict) $values.podAnnotations (dict "lockstep.io/profile" "false") | toYaml | nindent 2 }}
{{- end -}}

{{/* What both pods' specs share. It takes (list $ COMPONENT). */}}
{{- define "lockstep.podSpec" -}}
{{- $values := get (first .).Values (last .) -}}
# The Service's variables would look like options: LOCKSTEP_COLLECTOR_PORT, for one.
enableServiceLinks: false
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- range list "priorityClassName" "runtimeClassName" "nodeSelector" "affinity" "tolerations" }}
{{- if get $values . }}
{{ pick $values . | toYaml }}
{{- end }}
{{- end }}
{{- end -}}

{{/* A restart cures only a hang, so a slow start has half an hour and a stall five minutes. */}}
{{- define "lockstep.probes" -}}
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
{{- end -}}

{{/* The rest of the volume is for SQLite's log, and for replies that are being built. */}}
{{- define "lockstep.storeShare" -}}
{{- $units := dict "M" 1e6 "G" 1e9 "T" 1e12 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- mulf (regexFind "^[0-9.]+" .) (get $units (regexFind "[A-Za-z]+$" .)) 0.8 | int64 -}}
{{- end -}}

{{- define "lockstep.tokensSecret" -}}
{{- .Values.collector.tokens.existingSecret | default (printf "%s-tokens" (include "lockstep.name" .)) -}}
{{- end -}}

{{/* The version of the MutatingAdmissionPolicy API to use, or nothing. */}}
{{- define "lockstep.policyVersion" -}}
{{- $wanted := toString .Values.injection.policy -}}
{{- if and .Values.agent.enabled .Values.injection.enabled (ne $wanted "false") -}}
{{- $version := ternary "v1" "" (eq $wanted "true") -}}
{{- range list "v1beta1" "v1" -}}
{{- if $.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) -}}
{{- $version = . -}}
{{- end -}}
{{- end -}}
{{- $version -}}
{{- end -}}
{{- end -}}
