{{- if .Values.agent.enabled }}
{{- $labels := include "lockstep.labels" (list . "agent") }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "lockstep.name" . }}-agent
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- $labels | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "lockstep.clusterName" . }}-agent
  labels:
    {{- $labels | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "lockstep.clusterName" . }}-agent
  labels:
    {{- $labels | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "lockstep.clusterName" . }}-agent
subjects:
  - kind: ServiceAccount
    name: {{ include "lockstep.name" . }}-agent
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
