#pragma once

#include "kafka.hpp"

#include <outbox/message/message.hpp>

#include <stdexcept>

namespace support {

/// Another program's producer, which may send any headers. A key goes to the partition that Java's would choose.
class KafkaWriter {
public:
    explicit KafkaWriter(KafkaSettings settings = {}) : client_{open(std::move(settings))} {}

    /// Returns once the broker has them all.
    void send(const std::vector<outbox::Message>& messages) {
        for (const auto& [topic, key, payload, headers, dedup_key, due, expires] : messages) {
            auto* list = rd_kafka_headers_new(headers.size());
            for (const auto& [name, value] : headers)
                rd_kafka_header_add(list, name.c_str(), -1, data(value), value ? std::ssize(*value) : 0);
            check(rd_kafka_producev(get(), RD_KAFKA_VTYPE_TOPIC, topic.c_str(), RD_KAFKA_VTYPE_KEY, data(key),
                                    key ? key->size() : 0, RD_KAFKA_VTYPE_VALUE, data(payload),
                                    payload ? payload->size() : 0, RD_KAFKA_VTYPE_HEADERS, list, RD_KAFKA_VTYPE_END));
        }
        check(rd_kafka_flush(get(), 60'000));
    }

    /// Needs the setting `transactional.id`.
    void send_in_transaction(const std::vector<outbox::Message>& messages, bool commits) {
        if (!std::exchange(has_transactions_, true)) check(rd_kafka_init_transactions(get(), 60'000));
        check(rd_kafka_begin_transaction(get()));
        send(messages);
        check(commits ? rd_kafka_commit_transaction(get(), -1) : rd_kafka_abort_transaction(get(), -1));
    }

private:
    static KafkaHandle open(KafkaSettings settings) {
        settings.insert({{"enable.idempotence", "true"}, {"partitioner", "murmur2_random"}});
        return kafka_client(RD_KAFKA_PRODUCER, std::move(settings));
    }

    [[nodiscard]] rd_kafka_t* get() const { return client_.get(); }
    static const char* data(const std::optional<std::string>& bytes) { return bytes ? bytes->data() : nullptr; }

    static void check(rd_kafka_resp_err_t error) {
        if (error != RD_KAFKA_RESP_ERR_NO_ERROR) throw std::runtime_error{rd_kafka_err2str(error)};
    }

    static void check(rd_kafka_error_t* error) {
        const auto code = rd_kafka_error_code(error);
        rd_kafka_error_destroy(error);
        check(code);
    }

    KafkaHandle client_;
    bool has_transactions_ = false;
};

}  // namespace support
