outbox_add_component(kafka client.cpp outgoing.cpp producer.cpp publisher.cpp session.cpp settings.cpp
  transactions.cpp)
target_link_libraries(outbox_kafka PRIVATE RdKafka::rdkafka)
