# Alert rules for Prometheus. Put the address of your copy of the manual in front of each runbook_url.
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
          runbook_url: docs/operations.md#outboxstoreunreachable
      - alert: OutboxLagging
        expr: max without (instance) (outbox_lag_seconds) > 60
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Route {{ $labels.route }} has a message that is over a minute late"
          runbook_url: docs/operations.md#outboxlagging
      - alert: OutboxUnowned
        expr: max without (instance) (outbox_unowned_readers unless outbox_paused == 1) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "No instance runs route {{ $labels.route }}"
          runbook_url: docs/operations.md#outboxunowned
      - alert: OutboxDeadMessages
        expr: max without (instance) (outbox_dead_messages) > 0
        for: 0m
        labels:
          severity: critical
        annotations:
          summary: "Route {{ $labels.route }} has dead messages, which hold their keys"
          runbook_url: docs/operations.md#outboxdeadmessages
      - alert: OutboxTopicParked
        expr: max without (instance) (outbox_parked_topics) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Route {{ $labels.route }} has a topic that takes no message"
          runbook_url: docs/operations.md#outboxtopicparked
      - alert: OutboxUnrouted
        expr: max without (instance) (outbox_unrouted_messages) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "There are messages that no route takes"
          runbook_url: docs/operations.md#outboxunrouted
      - alert: OutboxNotDurable
        expr: increase(outbox_durability_violations_total[5m]) > 0
        for: 0m
        labels:
          severity: critical
        annotations:
          summary: "The store is set up in a way that can lose messages"
          runbook_url: docs/operations.md#outboxnotdurable
      - alert: OutboxStoreLostData
        expr: increase(outbox_store_losses_total[1h]) > 0
        for: 0m
        labels:
          severity: critical
        annotations:
          summary: "The store came back without its routes, and without what they had yet to deliver"
          runbook_url: docs/operations.md#outboxstorelostdata
      - alert: OutboxSourceMissedRecords
        expr: increase(outbox_source_gaps_total[1h]) > 0
        for: 0m
        labels:
          severity: critical
        annotations:
          summary: "Kafka deleted or lost records before {{ $labels.instance }} had copied them"
          runbook_url: docs/operations.md#outboxsourcemissedrecords
      - alert: OutboxBreakerOpen
        expr: max_over_time(outbox_breaker_state[1m]) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Route {{ $labels.route }} cannot reach its destination"
          runbook_url: docs/operations.md#outboxbreakeropen
      - alert: OutboxRetrying
        expr: max without (instance) (outbox_retrying_messages) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Route {{ $labels.route }} keeps having messages to try again"
          runbook_url: docs/operations.md#outboxretrying
      - alert: OutboxHeldLanes
        expr: max without (instance) (outbox_held_lanes) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Route {{ $labels.route }} has had keys held for 15 minutes"
          runbook_url: docs/operations.md#outboxheldlanes
      - alert: OutboxMessagesExpired
        expr: increase(outbox_expired_messages_total[15m]) > 0
        for: 0m
        labels:
          severity: warning
        annotations:
          summary: "Route {{ $labels.route }} gave up messages that had expired"
          runbook_url: docs/operations.md#outboxmessagesexpired
      - alert: OutboxPurgerBlocked
        expr: max without (instance) (outbox_blocks_purger) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Route {{ $labels.route }} keeps the log from being purged"
          runbook_url: docs/operations.md#outboxpurgerblocked
      - alert: OutboxTickFailing
        expr: increase(outbox_tick_failures_total[10m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.tick }} tick keeps failing"
          runbook_url: docs/operations.md#outboxtickfailing
      - alert: OutboxDegraded
        expr: outbox_health > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is not healthy: run outboxctl status"
          runbook_url: docs/operations.md#outboxdegraded
