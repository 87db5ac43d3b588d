outbox_add_component(kafka admin.cpp client.cpp connection_monitor.cpp exactly_once_channel.cpp fenced_channel.cpp
  fencing_policy.cpp findings.cpp group_member.cpp outgoing.cpp partition_survey.cpp producer.cpp publisher.cpp
  sender.cpp session.cpp settings.cpp source.cpp source_session.cpp
  topic_config_cache.cpp topic_limits.cpp transactions.cpp transactions_topic.cpp)
target_link_libraries(outbox_kafka PRIVATE RdKafka::rdkafka)
