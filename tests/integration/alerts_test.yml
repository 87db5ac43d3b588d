# For `promtool test rules`. Each series turns bad in minute 6. Its alert must be silent until the rule's time has passed.
rule_files: [../../examples/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'outbox_store_up{instance="a"}', values: 1x5 0x40}
    alert_rule_test:
      - {alertname: OutboxStoreUnreachable, eval_time: 7m}
      - alertname: OutboxStoreUnreachable
        eval_time: 8m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: "a cannot reach its store"
              runbook_url: docs/operations.md#outboxstoreunreachable
  - interval: 1m
    input_series:
      - {series: 'outbox_lag_seconds{instance="a",route="r"}', values: 60x5 61x40}
    alert_rule_test:
      - {alertname: OutboxLagging, eval_time: 10m}
      - alertname: OutboxLagging
        eval_time: 11m
        exp_alerts:
          - exp_labels: {route: r, severity: critical}
            exp_annotations:
              summary: "Route r has a message that is over a minute late"
              runbook_url: docs/operations.md#outboxlagging
  - interval: 1m
    input_series:
      - {series: 'outbox_unowned_readers{instance="a",route="r"}', values: 1x45}
      - {series: 'outbox_paused{instance="a",route="r"}', values: 1x5 0x40}
    alert_rule_test:
      - {alertname: OutboxUnowned, eval_time: 7m}
      - alertname: OutboxUnowned
        eval_time: 8m
        exp_alerts:
          - exp_labels: {route: r, severity: critical}
            exp_annotations:
              summary: "No instance runs route r"
              runbook_url: docs/operations.md#outboxunowned
  - interval: 1m
    input_series:
      - {series: 'outbox_dead_messages{instance="a",route="r"}', values: 0x5 1x40}
    alert_rule_test:
      - {alertname: OutboxDeadMessages, eval_time: 5m}
      - alertname: OutboxDeadMessages
        eval_time: 6m
        exp_alerts:
          - exp_labels: {route: r, severity: critical}
            exp_annotations:
              summary: "Route r has dead messages, which hold their keys"
              runbook_url: docs/operations.md#outboxdeadmessages
  - interval: 1m
    input_series:
      - {series: 'outbox_parked_topics{instance="a",route="r"}', values: 0x5 1x40}
    alert_rule_test:
      - {alertname: OutboxTopicParked, eval_time: 7m}
      - alertname: OutboxTopicParked
        eval_time: 8m
        exp_alerts:
          - exp_labels: {route: r, severity: critical}
            exp_annotations:
              summary: "Route r has a topic that takes no message"
              runbook_url: docs/operations.md#outboxtopicparked
  - interval: 1m
    input_series:
      - {series: 'outbox_unrouted_messages{instance="a"}', values: 0x5 1x40}
    alert_rule_test:
      - {alertname: OutboxUnrouted, eval_time: 10m}
      - alertname: OutboxUnrouted
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "There are messages that no route takes"
              runbook_url: docs/operations.md#outboxunrouted
  - interval: 1m
    input_series:
      - {series: 'outbox_durability_violations_total{instance="a"}', values: 0x5 1+1x40}
    alert_rule_test:
      - {alertname: OutboxNotDurable, eval_time: 5m}
      - alertname: OutboxNotDurable
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: "The store is set up in a way that can lose messages"
              runbook_url: docs/operations.md#outboxnotdurable
  - interval: 1m
    input_series:
      - {series: 'outbox_store_losses_total{instance="a"}', values: 0x5 1x40}
    alert_rule_test:
      - {alertname: OutboxStoreLostData, eval_time: 5m}
      - alertname: OutboxStoreLostData
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: "The store came back without its routes, and without what they had yet to deliver"
              runbook_url: docs/operations.md#outboxstorelostdata
  - interval: 1m
    input_series:
      - {series: 'outbox_source_gaps_total{instance="a"}', values: 0x5 1x40}
    alert_rule_test:
      - {alertname: OutboxSourceMissedRecords, eval_time: 5m}
      - alertname: OutboxSourceMissedRecords
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: "Kafka deleted or lost records before a had copied them"
              runbook_url: docs/operations.md#outboxsourcemissedrecords
  - interval: 1m
    input_series:
      - {series: 'outbox_breaker_state{instance="a",route="r"}', values: 0x5 1x40}
    alert_rule_test:
      - {alertname: OutboxBreakerOpen, eval_time: 10m}
      - alertname: OutboxBreakerOpen
        eval_time: 11m
        exp_alerts:
          - exp_labels: {instance: a, route: r, severity: warning}
            exp_annotations:
              summary: "Route r cannot reach its destination"
              runbook_url: docs/operations.md#outboxbreakeropen
  - interval: 1m
    input_series:
      - {series: 'outbox_retrying_messages{instance="a",route="r"}', values: 0x5 1x40}
    alert_rule_test:
      - {alertname: OutboxRetrying, eval_time: 10m}
      - alertname: OutboxRetrying
        eval_time: 11m
        exp_alerts:
          - exp_labels: {route: r, severity: warning}
            exp_annotations:
              summary: "Route r keeps having messages to try again"
              runbook_url: docs/operations.md#outboxretrying
  - interval: 1m
    input_series:
      - {series: 'outbox_held_lanes{instance="a",route="r"}', values: 0x5 1x40}
    alert_rule_test:
      - {alertname: OutboxHeldLanes, eval_time: 20m}
      - alertname: OutboxHeldLanes
        eval_time: 21m
        exp_alerts:
          - exp_labels: {route: r, severity: warning}
            exp_annotations:
              summary: "Route r has had keys held for 15 minutes"
              runbook_url: docs/operations.md#outboxheldlanes
  - interval: 1m
    input_series:
      - {series: 'outbox_expired_messages_total{instance="a",route="r"}', values: 0x5 1x40}
    alert_rule_test:
      - {alertname: OutboxMessagesExpired, eval_time: 5m}
      - alertname: OutboxMessagesExpired
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, route: r, severity: warning}
            exp_annotations:
              summary: "Route r gave up messages that had expired"
              runbook_url: docs/operations.md#outboxmessagesexpired
  - interval: 1m
    input_series:
      - {series: 'outbox_blocks_purger{instance="a",route="r"}', values: 0x5 1x40}
    alert_rule_test:
      - {alertname: OutboxPurgerBlocked, eval_time: 20m}
      - alertname: OutboxPurgerBlocked
        eval_time: 21m
        exp_alerts:
          - exp_labels: {route: r, severity: warning}
            exp_annotations:
              summary: "Route r keeps the log from being purged"
              runbook_url: docs/operations.md#outboxpurgerblocked
  - interval: 1m
    input_series:
      - {series: 'outbox_tick_failures_total{instance="a",tick="purger"}', values: 0x5 1+1x40}
    alert_rule_test:
      - {alertname: OutboxTickFailing, eval_time: 20m}
      - alertname: OutboxTickFailing
        eval_time: 21m
        exp_alerts:
          - exp_labels: {instance: a, tick: purger, severity: warning}
            exp_annotations:
              summary: "The purger tick keeps failing"
              runbook_url: docs/operations.md#outboxtickfailing
  - interval: 1m
    input_series:
      - {series: 'outbox_health{instance="a"}', values: 0x5 1x40}
    alert_rule_test:
      - {alertname: OutboxDegraded, eval_time: 20m}
      - alertname: OutboxDegraded
        eval_time: 21m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "a is not healthy: run outboxctl status"
              runbook_url: docs/operations.md#outboxdegraded
