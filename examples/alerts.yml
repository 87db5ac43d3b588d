# Alert rules for Prometheus. docs/operations.md says what to do about each.
groups:
  - name: outbox
    rules:
      - alert: OutboxStoreUnreachable
        expr: outbox_store_up == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot reach its store"
      - alert: OutboxLagging
        expr: max without (instance) (outbox_lag_seconds) > 60
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Route {{ $labels.route }} is over a minute behind"
      - alert: OutboxUnowned
        expr: max without (instance) (outbox_unowned_readers unless outbox_paused == 1) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "No instance runs route {{ $labels.route }}"
      - alert: OutboxDeadMessages
        expr: max without (instance) (outbox_dead_messages) > 0
        for: 0m
        labels:
          severity: critical
        annotations:
          summary: "Route {{ $labels.route }} has dead messages, which hold their keys"
      - alert: OutboxNotDurable
        expr: increase(outbox_durability_violations_total[5m]) > 0
        for: 0m
        labels:
          severity: critical
        annotations:
          summary: "The store is set up in a way that can lose messages"
      - alert: OutboxStoreLostData
        expr: increase(outbox_store_losses_total[1h]) > 0
        for: 0m
        labels:
          severity: critical
        annotations:
          summary: "The store came back without its routes, and without what they had yet to deliver"
      - alert: OutboxSourceMissedRecords
        expr: increase(outbox_source_gaps_total[1h]) > 0
        for: 0m
        labels:
          severity: critical
        annotations:
          summary: "Kafka deleted or lost records before {{ $labels.instance }} had copied them"
      - alert: OutboxBreakerOpen
        expr: max_over_time(outbox_breaker_state[1m]) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Route {{ $labels.route }} cannot reach its destination"
      - alert: OutboxHeldLanes
        expr: max without (instance) (outbox_held_lanes) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Route {{ $labels.route }} has had keys held for 15 minutes"
      - alert: OutboxPurgerBlocked
        expr: max without (instance) (outbox_blocks_purger) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Route {{ $labels.route }} keeps the log from being purged"
      - alert: OutboxTickFailing
        expr: increase(outbox_tick_failures_total[10m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.tick }} tick keeps failing"
      - alert: OutboxDegraded
        expr: outbox_health > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is not healthy: run outboxctl status"
