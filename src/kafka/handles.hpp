#pragma once

#include <librdkafka/rdkafka.h>

#include <memory>

namespace outbox::kafka {

template <auto destroy>
struct Destroy {
    void operator()(auto* handle) const { destroy(handle); }
};

template <class Type, auto destroy>
using Handle = std::unique_ptr<Type, Destroy<destroy>>;

/// A consumer would otherwise wait, for as long as it takes, to leave its group.
inline void destroy_client(rd_kafka_t* client) { rd_kafka_destroy_flags(client, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE); }

/// Destroying a client hangs while any of its topics, queues or events is alive, so declare the client first.
using ClientHandle = Handle<rd_kafka_t, destroy_client>;
using ConfigHandle = Handle<rd_kafka_conf_t, rd_kafka_conf_destroy>;
using ErrorHandle = Handle<rd_kafka_error_t, rd_kafka_error_destroy>;
using EventHandle = Handle<rd_kafka_event_t, rd_kafka_event_destroy>;
using MetadataHandle = Handle<const rd_kafka_metadata_t, rd_kafka_metadata_destroy>;
using QueueHandle = Handle<rd_kafka_queue_t, rd_kafka_queue_destroy>;
using TopicHandle = Handle<rd_kafka_topic_t, rd_kafka_topic_destroy>;

}  // namespace outbox::kafka
