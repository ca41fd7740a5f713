# Prometheus alert rules for lockstep. docs/reference/monitoring.md says what to do about each.
groups:
  - name: lockstep-jobs
    rules:
      - alert: LockstepJobStuck
        expr: max by (kind) (lockstep_findings{kind=~"hang|dead_rank"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} open finding(s) of kind {{ $labels.kind }}"
          description: "`lockstep jobs` lists them, and `lockstep report JOB` names the ranks."
      - alert: LockstepJobHasFindings
        expr: max by (workload) (lockstep_job_findings) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.workload }} has had an open finding for 10 minutes"
      - alert: LockstepGpusIdle
        expr: max by (workload) (lockstep_job_gpu_idle_ratio) > 0.5
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "The GPUs of {{ $labels.workload }} are {{ $value | humanizePercentage }} idle"
  - name: lockstep-itself
    rules:
      - alert: LockstepOverBudget
        expr: avg_over_time(lockstep_agent_overhead_ratio[10m]) > lockstep_agent_overhead_budget_ratio
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "lockstep takes {{ $value | humanizePercentage }} of a thread on {{ $labels.instance }}"
      - alert: LockstepLosingData
        expr: >-
          increase(lockstep_agent_losses_total{loss=~"messages_.*|samples_dropped|process_records_dropped|events_dropped|pods_unknown"}[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps counting {{ $labels.loss }}"
      - alert: LockstepNotShipping
        expr: lockstep_agent_shipping_delay_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: "Kafka has taken nothing from {{ $labels.instance }} for {{ $value | humanizeDuration }}"
      - alert: LockstepSpoolFilling
        expr: lockstep_agent_spool_bytes / lockstep_agent_spool_limit_bytes > 0.8
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The spool on {{ $labels.instance }} is {{ $value | humanizePercentage }} full"
      - alert: LockstepPodWatchDown
        expr: lockstep_agent_pod_watch_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot watch pods, so it leaves new ones out"
      - alert: LockstepCollectorLagging
        expr: lockstep_collector_lag_seconds > 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is {{ $value | humanizeDuration }} behind"
      - alert: LockstepStoreDown
        expr: lockstep_collector_store_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use its store"
      - alert: LockstepMessagesSetAside
        expr: increase(lockstep_collector_messages_set_aside_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not read some messages; is an agent newer than it?"
      - alert: LockstepHearsNoAgent
        expr: max(lockstep_nodes) == 0 and on () count(lockstep_agent_processes) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Agents are running, but no collector hears from them"
