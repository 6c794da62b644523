# promtool test rules deploy/prometheus/alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a home that is busy and well raises nothing
    interval: 1m
    input_series:
      - { series: 'mnemolog_overdue_erasures', values: 0+0x40 }
      - { series: 'mnemolog_refused_deletions', values: 0+0x40 }
      - { series: 'mnemolog_worker_healthy', values: 1+0x40 }
      - { series: 'mnemolog_log_reachable', values: 1+0x40 }
      - { series: 'mnemolog_troubles', values: 0+0x40 }
      - { series: 'mnemolog_lag_entries', values: 9000-100x40 }
      - { series: 'mnemolog_dead_letters', values: 5+0x40 }
      - { series: 'mnemolog_http_requests_total{status="404"}', values: 0+99x40 }
      - { series: 'mnemolog_http_requests_total{status="503"}', values: 0+1x40 }
      - { series: 'mnemolog_model_calls_total', values: 0+9x40 }
      - { series: 'mnemolog_model_failures_total', values: 0+1x40 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []
  - name: each fault raises its alert
    interval: 1m
    input_series:
      - { series: 'mnemolog_overdue_erasures', values: 1+0x40 }
      - { series: 'mnemolog_refused_deletions', values: 1+0x40 }
      - { series: 'mnemolog_worker_healthy', values: 0+0x40 }
      - { series: 'mnemolog_log_reachable', values: 0+0x40 }
      - { series: 'mnemolog_troubles', values: 1+0x40 }
      - { series: 'mnemolog_lag_entries', values: 9000+100x40 }
      - { series: 'mnemolog_dead_letters', values: 5+1x40 }
      - { series: 'mnemolog_http_requests_total{status="404"}', values: 0+99x40 }
      - { series: 'mnemolog_http_requests_total{status="503"}', values: 0+9x40 }
      - { series: 'mnemolog_model_calls_total', values: 0+9x40 }
      - { series: 'mnemolog_model_failures_total', values: 0+8x40 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="MnemologErasureOverdue"}', value: 1 }
          - { labels: '{alertname="MnemologDeletionRefused"}', value: 1 }
          - { labels: '{alertname="MnemologNoWorker"}', value: 1 }
          - { labels: '{alertname="MnemologLogUnreachable"}', value: 1 }
          - { labels: '{alertname="MnemologServerErrors"}', value: 1 }
          - { labels: '{alertname="MnemologProcessorStalled"}', value: 1 }
          - { labels: '{alertname="MnemologFallingBehind"}', value: 1 }
          - { labels: '{alertname="MnemologDeadLetters"}', value: 1 }
          - { labels: '{alertname="MnemologModelFailing"}', value: 1 }
