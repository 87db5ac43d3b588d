outbox_add_component(kafka admin.cpp client.cpp exactly_once_channel.cpp fenced_channel.cpp findings.cpp
  outgoing.cpp producer.cpp publisher.cpp sender.cpp session.cpp settings.cpp topic_inspector.cpp topic_limits.cpp
  transactions.cpp transactions_topic.cpp wire.cpp)
target_link_libraries(outbox_kafka PRIVATE RdKafka::rdkafka)
