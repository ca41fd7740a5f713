apiVersion: v2
name: lockstep
description: An always-on profiler for GPU clusters
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
keywords: [profiling, gpu, cuda, ebpf]
