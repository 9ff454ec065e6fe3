# Rule tests for promtool. Each case lists every alert that fires, so that one which fires in vain fails it too.
rule_files: [../../docs/guides/alerts.yaml]
tests:
  - name: a healthy pipeline, a long copy and a finished migration
    interval: 1m
    input_series:
      - &node { series: 'syncflow_build_info{instance="a"}', values: 1x60 }
      - { series: 'syncflow_pipeline_status{pipeline="shop",status="running"}', values: 1x60 }
      - { series: 'syncflow_pipeline_status{pipeline="shop",status="stopped"}', values: 0x60 }
      - { series: 'syncflow_pipeline_caught_up_timestamp_seconds{pipeline="shop"}', values: 0+60x60 }
      - { series: 'syncflow_audit_ok{pipeline="shop"}', values: 1x60 }
      - { series: 'syncflow_pipeline_status{pipeline="new",status="running"}', values: 1x60 }
      - { series: 'syncflow_pipeline_waiting{pipeline="new",code="pipeline.copying"}', values: 1x60 }
      - { series: 'syncflow_pipeline_status{pipeline="moved",status="stopped"}', values: 1x60 }
      - { series: 'syncflow_pipeline_cut_over{pipeline="moved"}', values: 1x60 }
      - { series: 'syncflow_pipeline_caught_up_timestamp_seconds{pipeline="moved"}', values: 0x60 }
    promql_expr_test:
      - { expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 50m, exp_samples: [] }

  - name: a pipeline that was left stopped, and one left paused
    interval: 1m
    input_series:
      - *node
      - { series: 'syncflow_pipeline_status{pipeline="shop",status="stopped"}', values: 1x60 }
      - { series: 'syncflow_pipeline_cut_over{pipeline="shop"}', values: 0x60 }
      - { series: 'syncflow_pipeline_status{pipeline="feed",status="paused"}', values: 1x60 }
      - { series: 'syncflow_pipeline_waiting{pipeline="feed",code="pipeline.paused"}', values: 1x60 }
    promql_expr_test:
      - { expr: *firing, eval_time: 10m, exp_samples: [] }
      - { expr: *firing, eval_time: 20m, exp_samples: [{ labels: '{alertname="SyncFlowPipelineStopped"}', value: 2 }] }

  - name: a suspended table that two nodes report, and that is tried again now and then
    interval: 1m
    input_series:
      - *node
      - {
          series: 'syncflow_pipeline_tables{instance="a",pipeline="shop",state="suspended"}',
          values: 1 1 1 0 1 1 1 0 1,
        }
      - {
          series: 'syncflow_pipeline_tables{instance="b",pipeline="shop",state="suspended"}',
          values: 1 1 1 0 1 1 1 0 1,
        }
    promql_expr_test:
      - { expr: *firing, eval_time: 7m, exp_samples: [{ labels: '{alertname="SyncFlowTableSuspended"}', value: 1 }] }

  - name: an audit that finds a difference, and one that cannot finish
    interval: 1m
    input_series:
      - *node
      - { series: 'syncflow_audit_ok{pipeline="shop"}', values: 0x60 }
      - { series: 'syncflow_pipeline_problems{pipeline="other",code="pipeline.audit-failed"}', values: 1x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="SyncFlowAuditFoundProblems"}', value: 1 }
          - { labels: '{alertname="SyncFlowAuditFailing"}', value: 1 }

  - name: a service that is no longer scraped at all
    interval: 1m
    input_series:
      - { series: 'syncflow_build_info{instance="a"}', values: 1x5 }
    promql_expr_test:
      - { expr: *firing, eval_time: 5m, exp_samples: [] }
      - { expr: *firing, eval_time: 20m, exp_samples: [{ labels: '{alertname="SyncFlowSilent"}', value: 1 }] }

  - name: a lock that holds a running pipeline
    interval: 1m
    input_series:
      - *node
      - { series: 'syncflow_pipeline_status{pipeline="shop",status="running"}', values: 1x60 }
      - { series: 'syncflow_pipeline_waiting{pipeline="shop",code="destination.lock-wait"}', values: 1x60 }
      - { series: 'syncflow_pipeline_caught_up_timestamp_seconds{pipeline="shop"}', values: 0x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="SyncFlowWaiting"}', value: 1 }
          - { labels: '{alertname="SyncFlowNotCurrent"}', value: 1 }

  - name: a failure, an outage and a node that is down
    interval: 1m
    input_series:
      - *node
      - { series: 'up{job="syncflow",instance="b"}', values: 0x60 }
      - { series: 'syncflow_pipeline_status{pipeline="shop",status="failed"}', values: 1x60 }
      - { series: 'syncflow_pipeline_error{pipeline="shop"}', values: 1x60 }
      - { series: 'syncflow_pipeline_status{pipeline="feed",status="running"}', values: 1x60 }
      - { series: 'syncflow_pipeline_error{pipeline="feed"}', values: 1x60 }
      - { series: 'syncflow_pipeline_waiting{pipeline="feed",code="source.unreachable"}', values: 1x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="SyncFlowPipelineFailed"}', value: 1 }
          - { labels: '{alertname="SyncFlowOutage"}', value: 1 }
          - { labels: '{alertname="SyncFlowNodeDown"}', value: 1 }
