groups:
  - name: syncflow
    rules:
      - alert: SyncFlowNodeDown
        expr: up{job="syncflow"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer."
      - alert: SyncFlowSilent
        expr: absent(syncflow_build_info)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No SyncFlow node reports metrics, so no other alert here can fire."
      - alert: SyncFlowNotReady
        expr: syncflow_ready == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot reach its control database or broker."
      - alert: SyncFlowPipelineFailed
        expr: max by (pipeline) (syncflow_pipeline_status{status="failed"}) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pipeline }} has failed. Its status names the fix."
      - alert: SyncFlowPipelineStopped
        expr: max by (pipeline) (syncflow_pipeline_status{status=~"stopped|stopping|paused"}) == 1 unless on (pipeline) syncflow_pipeline_cut_over == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} is stopped or paused, and its source keeps its log meanwhile."
      - alert: SyncFlowTableSuspended
        expr: max by (pipeline) (max_over_time(syncflow_pipeline_tables{state="suspended"}[3m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pipeline }} has suspended tables: {{ $value }}. Its status names the fix."
      - alert: SyncFlowWaiting
        expr: max by (pipeline) (syncflow_pipeline_waiting{code!~"pipeline.(copying|stopped|stopping|paused)|destination.index-building"}) == 1 unless on (pipeline) syncflow_pipeline_error == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} is held up. lag.cause in its status says by what."
      - alert: SyncFlowNotCurrent
        expr: time() - max by (pipeline) (syncflow_pipeline_caught_up_timestamp_seconds) > 1800 and on (pipeline) syncflow_pipeline_status{status=~"starting|running"} == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pipeline }} was last current {{ $value | humanizeDuration }} ago."
      - alert: SyncFlowOutage
        expr: max by (pipeline) (syncflow_pipeline_error and ignoring (status) syncflow_pipeline_status{status="running"} == 1) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} is waiting out an outage."
      - alert: SyncFlowLagging
        expr: max by (pipeline) (syncflow_pipeline_lag_seconds) > 60 unless on (pipeline) syncflow_pipeline_status{status="stopped"} == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} is {{ $value | humanizeDuration }} behind."
      - alert: SyncFlowRetainedLog
        expr: max by (pipeline) (syncflow_pipeline_retained_bytes) > 5 * 2 ^ 30
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The source of {{ $labels.pipeline }} keeps {{ $value | humanize1024 }}B of log."
      - alert: SyncFlowDeadLetters
        expr: max by (pipeline) (syncflow_pipeline_dead_letters) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} has dead letters pending: {{ $value }}."
      - alert: SyncFlowAuditFoundProblems
        expr: min by (pipeline) (syncflow_audit_ok) == 0
        labels: { severity: critical }
        annotations:
          summary: "The copy of {{ $labels.pipeline }} did not pass its audit. Its status names the tables."
      - alert: SyncFlowAuditFailing
        expr: max by (pipeline) (syncflow_pipeline_problems{code="pipeline.audit-failed"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The audit of {{ $labels.pipeline }} cannot be finished. Its status says why."
      - alert: SyncFlowAuditOverdue
        expr: time() - max by (pipeline) (syncflow_audit_last_timestamp_seconds) > 2 * 86400
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} was last audited {{ $value | humanizeDuration }} ago."
