#include "transactions_topic.hpp"

#include "admin.hpp"
#include "client.hpp"

#include <outbox/spi/logger.hpp>

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <thread>

namespace outbox::kafka {
namespace {

int count_brokers(rd_kafka_t* client, const std::stop_token& stop) {
    for (;; check_stop(stop)) {
        const rd_kafka_metadata_t* answer = nullptr;
        if (rd_kafka_metadata(client, 0, nullptr, &answer, 400) != RD_KAFKA_RESP_ERR_NO_ERROR) continue;
        const MetadataHandle owner{answer};
        if (answer->broker_cnt > 0) return answer->broker_cnt;
    }
}

/// Returns the broker's reason if it refuses, or else an empty string. The topic gets no other settings, because hosted
/// clusters may refuse them.
std::string create_compacted(rd_kafka_t* client, const std::string& topic, const std::stop_token& stop) {
    // The number is explicit, because a broker's default is one replica.
    const int replicas = std::min(count_brokers(client, stop), 3);
    const Handle<rd_kafka_NewTopic_t, rd_kafka_NewTopic_destroy> wanted{
        rd_kafka_NewTopic_new(topic.c_str(), 1, replicas, nullptr, 0)};
    rd_kafka_NewTopic_set_config(wanted.get(), "cleanup.policy", "compact");
    auto* one = wanted.get();
    const QueueHandle queue{rd_kafka_queue_new(client)};
    rd_kafka_CreateTopics(client, &one, 1, nullptr, queue.get());
    const auto event = await_answer(queue, stop);
    std::size_t count = 0;
    const auto* results = rd_kafka_CreateTopics_result_topics(event.get(), &count);
    if (count == 0) return rd_kafka_event_error_string(event.get());
    const auto error = rd_kafka_topic_result_error(results[0]);
    if (error == RD_KAFKA_RESP_ERR_NO_ERROR || error == RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS) return {};
    const char* text = rd_kafka_topic_result_error_string(results[0]);
    return text != nullptr ? text : rd_kafka_err2str(error);
}

/// Reads the first record at or after the receipt's offset.
class TokenReader {
public:
    TokenReader(const Receipt& receipt, const KafkaOptions& options, Logger& logger, const char* isolation)
        : receipt_{receipt}, client_{RD_KAFKA_CONSUMER, options, settings(options, isolation), &logger} {
        rd_kafka_consume_start(topic_.get(), receipt.partition, receipt.offset);
    }

    TokenReader(const TokenReader&) = delete;
    TokenReader& operator=(const TokenReader&) = delete;
    ~TokenReader() { rd_kafka_consume_stop(topic_.get(), receipt_.partition); }

    /// Whether that record is the token. With `wait_for_offset`, this keeps waiting if the partition ends before the
    /// offset.
    bool finds_token(bool wait_for_offset, const std::stop_token& stop) {
        for (;; check_stop(stop)) {
            const Handle<rd_kafka_message_t, rd_kafka_message_destroy> message{
                rd_kafka_consume(topic_.get(), receipt_.partition, stop_check_ms)};
            if (!message) continue;
            if (message->err == RD_KAFKA_RESP_ERR_NO_ERROR)
                return message->offset == receipt_.offset && has_token(*message);
            if (message->err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET ||
                message->err == RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION) {
                return false;
            }
            if (message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF) {
                throw Error{fmt::format("cannot read {}: {}", receipt_.topic, rd_kafka_message_errstr(message.get()))};
            }
            if (!wait_for_offset || message->offset > receipt_.offset) return false;
        }
    }

private:
    static Settings settings(const KafkaOptions& options, const char* isolation) {
        auto all = non_producer_settings(producer_settings(options));
        all["isolation.level"] = isolation;
        all["enable.partition.eof"] = "true";
        all["enable.auto.commit"] = "false";
        all["auto.commit.enable"] = "false";
        all["auto.offset.reset"] = "error";
        all["allow.auto.create.topics"] = "false";
        all["fetch.wait.max.ms"] = "20";
        return all;
    }

    [[nodiscard]] bool has_token(const rd_kafka_message_t& message) const {
        rd_kafka_headers_t* headers = nullptr;
        const void* id = nullptr;
        std::size_t size = 0;
        return rd_kafka_message_headers(&message, &headers) == RD_KAFKA_RESP_ERR_NO_ERROR &&
               rd_kafka_header_get_last(headers, "id", &id, &size) == RD_KAFKA_RESP_ERR_NO_ERROR &&
               std::string_view{static_cast<const char*>(id), size} == receipt_.token.text();
    }

    const Receipt& receipt_;
    Client client_;
    TopicHandle topic_{rd_kafka_topic_new(client_.get(), receipt_.topic.c_str(), nullptr)};
};

}  // namespace

void prepare_transactions_topic(rd_kafka_t* client, const std::string& topic, const std::stop_token& stop) {
    const auto describe = [&] { return describe_topics(client, {&topic, 1}, stop).front(); };
    const auto refuse = [&](const auto&... why) {
        throw Error{util::cat("exactly-once needs the topic ", topic, " with cleanup.policy=compact, ", why...)};
    };
    auto found = describe();
    if (found.error == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) {
        if (const auto why = create_compacted(client, topic, stop); !why.empty())
            refuse("and Kafka did not create it: ", why);
    }
    // The brokers learn of a new topic a moment after the controller does.
    for (int tries = 0; found.error == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART && tries < 20; ++tries) {
        std::this_thread::sleep_for(std::chrono::milliseconds{stop_check_ms});
        found = describe();
    }
    if (found.error != RD_KAFKA_RESP_ERR_NO_ERROR)
        refuse("and the right to describe it: ", rd_kafka_err2str(found.error));
    if (found.cleanup_policy != "compact") refuse("and its policy is ", found.cleanup_policy);
}

bool was_committed(const Receipt& receipt, const KafkaOptions& options, Logger& logger, const std::stop_token& stop) {
    // A consumer with `read_committed` stops at any open transaction, and so may have to wait. The first read shows
    // whether there is a token to wait for.
    if (TokenReader{receipt, options, logger, "read_uncommitted"}.finds_token(false, stop)) {
        return TokenReader{receipt, options, logger, "read_committed"}.finds_token(true, stop);
    }
    logger.warn("exactly-once",
                fmt::format("{} no longer has the token of the last transaction, so that is sent again. Unless it was "
                            "aborted and then compacted away, its messages appear twice",
                            receipt.topic));
    return false;
}

}  // namespace outbox::kafka
