{{- if and .Values.collector.enabled (not .Values.collector.tokens.existingSecret) }}
{{- $name := include "lockstep.tokensSecret" . }}
{{- /* What the cluster has is kept, with any lines that were added to `tokens`. */}}
{{- $kept := dig "data" (dict) (lookup "v1" "Secret" .Release.Namespace $name) }}
{{- $read := get $kept "read" | b64dec | default (randAlphaNum 32) }}
{{- $capture := get $kept "capture" | b64dec | default (randAlphaNum 32) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "lockstep.labels" (list . "collector") | nindent 4 }}
data:
  read: {{ b64enc $read }}
  capture: {{ b64enc $capture }}
  tokens: {{ get $kept "tokens" | default (printf "read %s\nread,capture %s\n" $read $capture | b64enc) }}
{{- end }}
