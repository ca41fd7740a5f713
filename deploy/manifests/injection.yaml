# `make manifests` renders this from deploy/helm/lockstep. See docs/kubernetes.md.
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: lockstep-inject
  labels:
    app.kubernetes.io/name: lockstep
    app.kubernetes.io/instance: "lockstep"
    app.kubernetes.io/component: injection
    app.kubernetes.io/version: "0.1.0"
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
              path: "/var/lib/lockstep/lib", type: "DirectoryOrCreate"}}}]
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
            JSONPatch{op: "add", path: "/spec/containers/" + string(i) + "/env", value: []}) +
          object.spec.containers.transformList(i, c,
            !c.?env.orValue([]).exists(e, e.name == "CUDA_INJECTION64_PATH"),
            JSONPatch{op: "add", path: "/spec/containers/" + string(i) + "/env/-",
              value: Object.spec.containers.env{
                name: "CUDA_INJECTION64_PATH", value: "/opt/lockstep/lib/liblockstep.so"}}) +
          object.spec.containers.transformList(i, c,
            !c.?env.orValue([]).exists(e, e.name == "LOCKSTEP_GPU_MODE"),
            JSONPatch{op: "add", path: "/spec/containers/" + string(i) + "/env/-",
              value: Object.spec.containers.env{
                name: "LOCKSTEP_GPU_MODE", value: object.metadata.labels["lockstep.io/inject"]}}) +
          object.spec.containers.transformList(i, c,
            !c.?env.orValue([]).exists(e, e.name == "NCCL_PROFILER_PLUGIN"),
            JSONPatch{op: "add", path: "/spec/containers/" + string(i) + "/env/-",
              value: Object.spec.containers.env{
                name: "NCCL_PROFILER_PLUGIN", value: "/opt/lockstep/lib/liblockstep.so"}}) +
          object.spec.containers.transformList(i, c,
            !c.?env.orValue([]).exists(e, e.name == "NVTX_INJECTION64_PATH"),
            JSONPatch{op: "add", path: "/spec/containers/" + string(i) + "/env/-",
              value: Object.spec.containers.env{
                name: "NVTX_INJECTION64_PATH", value: "/opt/lockstep/lib/liblockstep.so"}})
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: lockstep-inject
  labels:
    app.kubernetes.io/name: lockstep
    app.kubernetes.io/instance: "lockstep"
    app.kubernetes.io/component: injection
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: lockstep-inject
