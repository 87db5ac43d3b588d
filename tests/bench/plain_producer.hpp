#pragma once

#include "support/kafka.hpp"

#include <stdexcept>
#include <string>
#include <string_view>

namespace bench {

/// librdkafka as the references use it: as durable as ours, and with the same `id` header.
class PlainProducer {
public:
    explicit PlainProducer(const std::string& topic)
        : client_{support::kafka_client(
              RD_KAFKA_PRODUCER,
              {{"enable.idempotence", "true"}, {"partitioner", "murmur2_random"}, {"linger.ms", "5"}},
              [](auto* config) { rd_kafka_conf_set_dr_msg_cb(config, check); })},
          topic_{rd_kafka_topic_new(client_.get(), topic.c_str(), nullptr), rd_kafka_topic_destroy} {}

    /// `payload` must live until `flush`.
    void send(std::string_view id, std::string_view key, std::string_view payload) {
        while (rd_kafka_producev(client_.get(), RD_KAFKA_VTYPE_RKT, topic_.get(), RD_KAFKA_VTYPE_KEY, key.data(),
                                 key.size(), RD_KAFKA_VTYPE_VALUE, payload.data(), payload.size(),
                                 RD_KAFKA_VTYPE_HEADER, "id", id.data(), std::ssize(id),
                                 RD_KAFKA_VTYPE_END) == RD_KAFKA_RESP_ERR__QUEUE_FULL) {
            rd_kafka_poll(client_.get(), 1);
        }
        if (++sent_ % 1024 == 0) rd_kafka_poll(client_.get(), 0);
    }

    /// Does not wait for `linger.ms`.
    void flush() {
        while (rd_kafka_outq_len(client_.get()) > 0) rd_kafka_flush(client_.get(), 1000);
    }

private:
    /// A failure shows as a missing record when the topic is checked.
    static void check(rd_kafka_t* /*client*/, const rd_kafka_message_t* /*message*/, void* /*opaque*/) {}

    support::KafkaHandle client_;
    std::unique_ptr<rd_kafka_topic_t, decltype(&rd_kafka_topic_destroy)> topic_;
    std::size_t sent_ = 0;
};

}  // namespace bench
