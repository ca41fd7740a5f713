rule_files: [../../deploy/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'lockstep_findings{kind="hang",instance="c"}', values: 0x4 1x30}
      - {series: 'lockstep_findings{kind="straggler",instance="c"}', values: 0x35}
      - {series: 'lockstep_nodes{instance="c"}', values: 2x4 0x30}
      - {series: 'lockstep_agent_processes{instance="a"}', values: 8x35}
      - {series: 'lockstep_agent_spool_bytes{instance="a"}', values: 10x4 90x30}
      - {series: 'lockstep_agent_spool_limit_bytes{instance="a"}', values: 100x35}
      - {series: 'lockstep_agent_overhead_ratio{instance="a"}', values: 0.002x4 0.02x30}
      - {series: 'lockstep_agent_overhead_budget_ratio{instance="a"}', values: 0.005x35}
      - {series: 'lockstep_agent_losses_total{instance="a",loss="messages_dropped"}', values: 0x4 1+1x30}
      - {series: 'lockstep_agent_losses_total{instance="a",loss="stacks_truncated"}', values: 0+1x35}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 4m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="LockstepJobStuck"}', value: 1}
          - {labels: '{alertname="LockstepHearsNoAgent"}', value: 1}
          - {labels: '{alertname="LockstepSpoolFilling"}', value: 1}
          - {labels: '{alertname="LockstepOverBudget"}', value: 1}
          - {labels: '{alertname="LockstepLosingData"}', value: 1}
