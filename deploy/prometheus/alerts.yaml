# Every process reports the same home-wide gauges, hence max(). With several homes in one
# Prometheus, add the label that tells them apart to each `by`.
groups:
  - name: mnemolog
    rules:
      - alert: MnemologErasureOverdue
        expr: max(mnemolog_overdue_erasures) > 0
        labels: { severity: critical }
        annotations:
          summary: An erasure has missed erase_within. `mnemolog erasures` says what it waits for.
      - alert: MnemologDeletionRefused
        expr: max(mnemolog_refused_deletions) > 0
        labels: { severity: critical }
        annotations:
          summary: A deletion request was refused, and nothing was deleted. See `mnemolog dead-letters`.
      - alert: MnemologNoWorker
        expr: absent(mnemolog_worker_healthy == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No worker is healthy, so nothing is indexed, expired or purged.
      - alert: MnemologLogUnreachable
        expr: mnemolog_log_reachable == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: This process cannot reach Kafka, so its calls fail.
      - alert: MnemologServerErrors
        expr: >-
          sum(rate(mnemolog_http_requests_total{status=~"5.."}[5m]))
          / sum(rate(mnemolog_http_requests_total[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: More than 5% of requests fail.
      - alert: MnemologProcessorStalled
        expr: max(mnemolog_troubles) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A processor keeps failing. `mnemolog status` gives the reason.
      - alert: MnemologFallingBehind
        expr: >-
          max by (processor) (mnemolog_lag_entries) > 1000
          and max by (processor) (deriv(mnemolog_lag_entries[10m])) >= 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A processor is behind and is not catching up. Add workers.
      - alert: MnemologDeadLetters
        expr: max(delta(mnemolog_dead_letters[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: A client sends what cannot be read. See `mnemolog dead-letters`.
      - alert: MnemologModelFailing
        expr: sum(rate(mnemolog_model_failures_total[10m])) / sum(rate(mnemolog_model_calls_total[10m])) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Most calls to the language model fail. Events are safe, and facts wait.
