# Prometheus rules for the metrics in docs/telemetry.md.
groups:
  - name: amends
    rules:
      - alert: AmendsDead
        expr: max by (consumer) (amends_dead) > 0
        for: 1m
      - alert: AmendsNotDraining
        expr: |
          max by (consumer) (min_over_time(amends_backlog[5m])) > 0
            unless sum by (consumer) (rate(amends_verdicts_total[5m])) > 0
            unless max by (consumer) (amends_paused) == 1
        for: 1m
      - alert: AmendsOldMessage
        expr: max by (consumer) (amends_oldest_age_seconds) > 900
      - alert: AmendsUnsettled
        expr: max by (consumer) (amends_unsettled) > 0
        for: 10m
      - alert: AmendsSagaStuck
        expr: max by (saga) (amends_sagas{status="stuck"}) > 0
      - alert: AmendsAppNeedsPerson # such as a payout batch that is held, or whose export is failing
        expr: max by (app, kind) (amends_app_findings) > 0
        for: 2m
      - alert: AmendsUnready
        expr: amends_ready == 0 or amends_gauges_age_seconds > 300 or absent(amends_ready)
        for: 2m
      - alert: AmendsNotDelivering # Redis or the database is away
        expr: amends_delivering == 0
        for: 2m
