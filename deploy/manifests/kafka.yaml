# A small Kafka for those who have none: one node, no encryption, and a day of messages.
# It serves kafka:9092 in the namespace lockstep, and only to lockstep's pods.
apiVersion: v1
kind: Service
metadata: {name: kafka, namespace: lockstep}
spec:
  selector: {app.kubernetes.io/name: kafka}
  ports: [{name: kafka, port: 9092}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: kafka, namespace: lockstep}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: kafka}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: lockstep}
      ports: [{port: 9092}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: kafka, namespace: lockstep}
spec:
  serviceName: kafka
  selector:
    matchLabels: {app.kubernetes.io/name: kafka}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kafka}
    spec:
      # The image would take the Service's KAFKA_PORT for a setting.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000}
      containers:
        - name: kafka
          image: docker.io/apache/kafka:4.1.0
          env:
            - {name: KAFKA_HEAP_OPTS, value: -Xmx1g}
            - {name: KAFKA_NODE_ID, value: "1"}
            - {name: KAFKA_PROCESS_ROLES, value: "broker,controller"}
            - {name: KAFKA_LISTENERS, value: "PLAINTEXT://:9092,CONTROLLER://localhost:9093"}
            - {name: KAFKA_ADVERTISED_LISTENERS, value: "PLAINTEXT://kafka.lockstep.svc:9092"}
            - {name: KAFKA_CONTROLLER_LISTENER_NAMES, value: CONTROLLER}
            - {name: KAFKA_CONTROLLER_QUORUM_VOTERS, value: "1@localhost:9093"}
            - {name: KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR, value: "1"}
            - {name: KAFKA_AUTO_CREATE_TOPICS_ENABLE, value: "false"}
            - {name: KAFKA_LOG_DIRS, value: /var/lib/kafka/data/log}
            - {name: KAFKA_LOG_RETENTION_HOURS, value: "24"}
            - {name: KAFKA_LOG_RETENTION_BYTES, value: "1073741824"}
            - {name: KAFKA_LOG_SEGMENT_BYTES, value: "134217728"}
          ports: [{name: kafka, containerPort: 9092}]
          readinessProbe:
            tcpSocket: {port: kafka}
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: data, mountPath: /var/lib/kafka/data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 30Gi}
