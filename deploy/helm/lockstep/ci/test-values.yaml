# The required values, for `helm lint`, `helm template` and `make test-k8s`.
kafka:
  brokers: kafka:9092
