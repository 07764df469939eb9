# Prometheus rules for a scrape job named agentflow. Every web process gives the same figures, so the rules drop
# `instance`, and each alert fires once however many are scraped.
groups:
  - name: agentflow
    rules:
      - alert: AgentflowUnreachable
        expr: absent(up{job="agentflow"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No web process gives its metrics"
          description: See that a web process and the database are running, and that the token is still valid.
      - alert: AgentflowRestored
        expr: max without (instance) (agentflow_attention{kind="restored"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "The database was restored, so no call starts"
          description: An admin must settle the forgotten calls, and then let calls start again.
      - alert: AgentflowNoWorker
        expr: max without (instance) (agentflow_attention{kind="no_worker"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No worker is taking messages"
          description: Start a worker, or see that the workers can reach Redis.
      - alert: AgentflowNoScheduler
        expr: max without (instance) (agentflow_attention{kind="no_scheduler"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No scheduler is running"
          description: Start a scheduler. Until then, deadlines, timers, notifications and seals wait.
      - alert: AgentflowStopped
        expr: max without (instance) (agentflow_attention{kind="stopped"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The stop switch is on"
          description: Turn it off once it is safe to go on.
      - alert: AgentflowRunsWithoutWorker
        expr: max without (instance) (agentflow_attention{kind=~"no_code|unserved"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No live worker can take {{ $value }} runs"
          description: Start a worker that loads their workflow and serves its queue.
      - alert: AgentflowCallsNeedAnOperator
        expr: max without (instance) (agentflow_attention{kind=~"in_doubt|undo_failed|repeat"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} calls wait for an operator ({{ $labels.kind }})"
          description: Look in the other system, and settle each in the inbox.
      - alert: AgentflowApprovedNotRun
        expr: max without (instance) (agentflow_approved_calls_waiting{why=~"stopped|no_worker|paused|failed"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} approved calls have not run ({{ $labels.why }})"
          description: The dashboard says why each waits.
      - alert: AgentflowApprovalLapsing
        expr: min without (instance) (agentflow_approval_lapses_in_seconds) < 3600
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "An approval lapses within the hour, and its call has not run ({{ $labels.why }})"
          description: Mend why it waits, or it must be approved again.
      - alert: AgentflowFailedRuns
        expr: max without (instance) (agentflow_attention{kind="failed"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} runs have failed"
          description: Mend the cause, and retry or cancel each group on the dashboard.
      - alert: AgentflowUndecidable
        expr: max without (instance) (agentflow_attention{kind="undecidable"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Too few people to decide {{ $value }} requests"
          description: An admin must add a reviewer to the group, or reassign the requests.
      - alert: AgentflowOverdue
        expr: max without (instance) (agentflow_attention{kind="overdue"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} requests were not decided in time"
          description: Tell the reviewers, and mark the requests as seen on the dashboard.
      - alert: AgentflowScheduleFailing
        expr: max without (instance) (agentflow_attention{kind="schedule_failing"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} schedules do not start as they should"
          description: The page of each says why.
      - alert: AgentflowUndelivered
        expr: max without (instance) (agentflow_attention{kind="undelivered"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} messages could not be delivered"
          description: Read the cause under Notifications, and retry or dismiss them.
      - alert: AgentflowLateSeal
        expr: max without (instance) (agentflow_attention{kind="late_seal"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The seal of the history is late"
          description: Look at the scheduler, and at the witness.
      - alert: AgentflowQueueLag
        expr: >-
          histogram_quantile(0.95, max without (instance) (rate(agentflow_queue_lag_seconds_bucket[10m]))) > 30
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Runs of {{ $labels.workflow }} wait over 30 s for a worker"
          description: Add a worker, unless a limit is meant to hold them back.
      - alert: AgentflowManyRunsFail
        expr: >-
          max without (instance, event) (increase(agentflow_run_events_total{event="failed"}[30m])) >= 5
          > 0.25 * max without (instance, event) (increase(agentflow_run_events_total{event="completed"}[30m]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over a fifth of the runs of {{ $labels.workflow }} fail"
          description: Read the error on the dashboard. The stop switch holds back further calls.
      - alert: AgentflowWorkersFull
        expr: max without (instance) (agentflow_worker_threads_busy / agentflow_worker_threads) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The workers are over 90% busy"
          description: Add a worker, or raise AGENTFLOW_WORKER_THREADS.
