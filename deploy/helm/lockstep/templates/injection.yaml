{{- with include "lockstep.policyVersion" . }}
{{- $name := printf "%s-inject" (include "lockstep.clusterName" $) }}
{{- $labels := include "lockstep.labels" (list $ "injection") }}
apiVersion: admissionregistration.k8s.io/{{ . }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  # A pod without the library is better than no pod.
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    objectSelector:
      matchExpressions:
        - {key: lockstep.io/inject, operator: In, values: [sampled, on-demand, "off"]}
    # These levels refuse a pod that has a hostPath volume.
    namespaceSelector:
      matchExpressions:
        - {key: pod-security.kubernetes.io/enforce, operator: NotIn, values: [baseline, restricted]}
  matchConditions:
    - name: lacks-the-library
      expression: >-
        !object.spec.?volumes.orValue([]).exists(v, v.name == "lockstep-library") &&
        !object.spec.containers.exists(c,
          c.?volumeMounts.orValue([]).exists(m, m.mountPath == "/opt/lockstep/lib"))
  mutations:
    # A folder, not the file: it mounts on a node without lockstep, and shows a new library.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (has(object.spec.volumes) ? [] : [JSONPatch{op: "add", path: "/spec/volumes", value: []}]) +
          [JSONPatch{op: "add", path: "/spec/volumes/-", value: Object.spec.volumes{
            name: "lockstep-library",
            hostPath: Object.spec.volumes.hostPath{
              path: {{ $.Values.injection.hostPath | quote }}, type: "DirectoryOrCreate"}}}]
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          object.spec.containers.transformList(i, c, !has(c.volumeMounts),
            JSONPatch{op: "add", path: "/spec/containers/" + string(i) + "/volumeMounts", value: []}) +
          object.spec.containers.transformList(i, c,
            JSONPatch{op: "add", path: "/spec/containers/" + string(i) + "/volumeMounts/-",
              value: Object.spec.containers.volumeMounts{
                name: "lockstep-library", mountPath: "/opt/lockstep/lib", readOnly: true}})
    # A variable that a container sets itself is left alone.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          object.spec.containers.transformList(i, c, !has(c.env),
            JSONPatch{op: "add", path: "/spec/containers/" + string(i) + "/env", value: []})
          {{- $variables := dict "LOCKSTEP_GPU_MODE" `object.metadata.labels["lockstep.io/inject"]` }}
          {{- range list "CUDA_INJECTION64_PATH" "NVTX_INJECTION64_PATH" "NCCL_PROFILER_PLUGIN" }}
          {{- $_ := set $variables . `"/opt/lockstep/lib/liblockstep.so"` }}
          {{- end }}
          {{- range $variable, $value := $variables }} +
          object.spec.containers.transformList(i, c,
            !c.?env.orValue([]).exists(e, e.name == "{{ $variable }}"),
            JSONPatch{op: "add", path: "/spec/containers/" + string(i) + "/env/-",
              value: Object.spec.containers.env{
                name: "{{ $variable }}", value: {{ $value }}}})
          {{- end }}
---
apiVersion: admissionregistration.k8s.io/{{ . }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  policyName: {{ $name }}
{{- end }}
