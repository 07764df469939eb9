# For `promtool test rules`. Each test asks which alerts fire, so that none fires beside the one that should.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a healthy installation, with one of two web processes down
    interval: 1m
    input_series:
      - {series: 'up{job="agentflow",instance="a"}', values: 1x60}
      - {series: 'up{job="agentflow",instance="b"}', values: 0x60}
      - {series: 'agentflow_attention{kind="failed"}', values: 0x60}
      - {series: 'agentflow_approved_calls_waiting{why="held"}', values: 3x60}
      - {series: 'agentflow_approval_lapses_in_seconds{why="held"}', values: 86400-60x60}
      - {series: agentflow_worker_threads, values: 64x60}
      - {series: agentflow_worker_threads_busy, values: 50x60}
      - {series: 'agentflow_run_events_total{workflow="pay",event="failed"}', values: 0+1x60}
      - {series: 'agentflow_run_events_total{workflow="pay",event="completed"}', values: 0+5x60}
      - {series: 'agentflow_queue_lag_seconds_bucket{workflow="pay",le="30.0"}', values: 0+99x60}
      - {series: 'agentflow_queue_lag_seconds_bucket{workflow="pay",le="60.0"}', values: 0+100x60}
      - {series: 'agentflow_queue_lag_seconds_bucket{workflow="pay",le="+Inf"}', values: 0+100x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 50m, exp_samples: []}

  - name: nothing answers
    interval: 1m
    input_series:
      - {series: 'up{job="agentflow",instance="a"}', values: 1 0x10}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="AgentflowUnreachable"}', value: 1}]

  - name: a restart is no alert, and a silence is one however many are scraped
    interval: 1m
    input_series:
      - &up {series: 'up{job="agentflow",instance="a"}', values: 1x60}
      - {series: 'agentflow_attention{kind="no_worker",instance="a"}', values: 0 1 0 0 0 0}
      - {series: 'agentflow_attention{kind="no_scheduler",instance="a"}', values: 0 0 0 1 1 1}
      - {series: 'agentflow_attention{kind="no_scheduler",instance="b"}', values: 0 0 0 1 1 1}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m, exp_samples: []}
      - {expr: *firing, eval_time: 5m, exp_samples: [{labels: '{alertname="AgentflowNoScheduler"}', value: 1}]}

  - name: every line that lasts
    interval: 1m
    input_series:
      - *up
      - {series: 'agentflow_attention{kind="restored"}', values: 1x20}
      - {series: 'agentflow_attention{kind="no_worker"}', values: 1x20}
      - {series: 'agentflow_attention{kind="stopped"}', values: 1x20}
      - {series: 'agentflow_attention{kind="no_code"}', values: 1x20}
      - {series: 'agentflow_attention{kind="unserved"}', values: 1x20}
      - {series: 'agentflow_attention{kind="in_doubt"}', values: 1x20}
      - {series: 'agentflow_attention{kind="undo_failed"}', values: 1x20}
      - {series: 'agentflow_attention{kind="repeat"}', values: 1x20}
      - {series: 'agentflow_attention{kind="failed"}', values: 12x20}
      - {series: 'agentflow_attention{kind="undecidable"}', values: 1x20}
      - {series: 'agentflow_attention{kind="overdue"}', values: 1x20}
      - {series: 'agentflow_attention{kind="schedule_failing"}', values: 1x20}
      - {series: 'agentflow_attention{kind="undelivered"}', values: 1x20}
      - {series: 'agentflow_attention{kind="late_seal"}', values: 1x20}
      - {series: 'agentflow_approved_calls_waiting{why="paused"}', values: 1x20}
      - {series: 'agentflow_approval_lapses_in_seconds{why="paused"}', values: 4000-60x20}
    alert_rule_test:
      - alertname: AgentflowFailedRuns
        eval_time: 20m
        exp_alerts:
          - exp_labels: {kind: failed, severity: warning}
            exp_annotations:
              summary: 12 runs have failed
              description: Mend the cause, and retry or cancel each group on the dashboard.
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="AgentflowRestored"}', value: 1}
          - {labels: '{alertname="AgentflowNoWorker"}', value: 1}
          - {labels: '{alertname="AgentflowStopped"}', value: 1}
          - {labels: '{alertname="AgentflowRunsWithoutWorker"}', value: 2}
          - {labels: '{alertname="AgentflowCallsNeedAnOperator"}', value: 3}
          - {labels: '{alertname="AgentflowApprovedNotRun"}', value: 1}
          - {labels: '{alertname="AgentflowApprovalLapsing"}', value: 1}
          - {labels: '{alertname="AgentflowFailedRuns"}', value: 1}
          - {labels: '{alertname="AgentflowUndecidable"}', value: 1}
          - {labels: '{alertname="AgentflowOverdue"}', value: 1}
          - {labels: '{alertname="AgentflowScheduleFailing"}', value: 1}
          - {labels: '{alertname="AgentflowUndelivered"}', value: 1}
          - {labels: '{alertname="AgentflowLateSeal"}', value: 1}

  - name: overload, in which one workflow fails and another has had one mishap
    interval: 1m
    input_series:
      - *up
      - {series: agentflow_worker_threads, values: 64x60}
      - {series: agentflow_worker_threads_busy, values: 64x60}
      - {series: 'agentflow_run_events_total{workflow="pay",event="failed"}', values: 0+2x60}
      - {series: 'agentflow_run_events_total{workflow="pay",event="completed"}', values: 0+5x60}
      - {series: 'agentflow_run_events_total{workflow="rare",event="failed"}', values: 0x30 1x30}
      - {series: 'agentflow_run_events_total{workflow="rare",event="completed"}', values: 0x60}
      - {series: 'agentflow_queue_lag_seconds_bucket{workflow="pay",le="30.0"}', values: 0+90x60}
      - {series: 'agentflow_queue_lag_seconds_bucket{workflow="pay",le="60.0"}', values: 0+100x60}
      - {series: 'agentflow_queue_lag_seconds_bucket{workflow="pay",le="+Inf"}', values: 0+100x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="AgentflowQueueLag"}', value: 1}
          - {labels: '{alertname="AgentflowManyRunsFail"}', value: 1}
          - {labels: '{alertname="AgentflowWorkersFull"}', value: 1}
