#include "transactions.hpp"

#include "client.hpp"

#include <outbox/log.hpp>

#include <algorithm>
#include <span>
#include <thread>

namespace outbox::kafka {
namespace {

/// How long a blocking call runs before it looks for a stop request.
constexpr int slice_ms = 50;

void check_stop(const std::stop_token& stop) {
    if (stop.stop_requested()) throw Error{"interrupted by a stop"};
}

void check(const ErrorHandle& error, std::string_view doing) {
    if (error) throw Error{detail::cat("Kafka could not ", doing, ": ", rd_kafka_error_string(error.get()))};
}

/// librdkafka resumes a transactional call that timed out when it is made again.
void persist(rd_kafka_error_t* (*call)(rd_kafka_t*, int), rd_kafka_t* producer, std::string_view doing,
             const std::stop_token& stop) {
    while (true) {
        const ErrorHandle error{call(producer, slice_ms)};
        if (!error || rd_kafka_error_is_retriable(error.get()) == 0) return check(error, doing);
        check_stop(stop);
        if (rd_kafka_error_code(error.get()) != RD_KAFKA_RESP_ERR__TIMED_OUT) {
            std::this_thread::sleep_for(std::chrono::milliseconds{slice_ms});
        }
    }
}

EventHandle await_answer(const QueueHandle& queue, const std::stop_token& stop) {
    while (true) {
        if (EventHandle event{rd_kafka_queue_poll(queue.get(), slice_ms)}) return event;
        check_stop(stop);
    }
}

/// The topic's cleanup policy, or else why there is none to be had.
std::pair<bool, std::string> cleanup_policy(rd_kafka_t* client, const std::string& topic, const std::stop_token& stop) {
    const QueueHandle queue{rd_kafka_queue_new(client)};
    const Handle<rd_kafka_ConfigResource_t, rd_kafka_ConfigResource_destroy> resource{
        rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic.c_str())};
    auto* asked = resource.get();
    rd_kafka_DescribeConfigs(client, &asked, 1, nullptr, queue.get());
    const auto event = await_answer(queue, stop);
    std::size_t count = 0;
    const auto* resources = rd_kafka_DescribeConfigs_result_resources(event.get(), &count);
    if (count == 0) return {false, rd_kafka_event_error_string(event.get())};
    const auto* entries = rd_kafka_ConfigResource_configs(resources[0], &count);
    for (const auto* entry : std::span{entries, count}) {
        if (std::string_view{rd_kafka_ConfigEntry_name(entry)} == "cleanup.policy")
            return {true, rd_kafka_ConfigEntry_value(entry)};
    }
    return {false, rd_kafka_err2str(rd_kafka_ConfigResource_error(resources[0]))};
}

/// The first record at or past the receipt's offset.
class Lookup {
public:
    Lookup(const Receipt& receipt, const KafkaOptions& options, Log& log, const char* isolation)
        : receipt_{receipt}, client_{RD_KAFKA_CONSUMER, options, settings(options, isolation), &log} {
        rd_kafka_consume_start(topic_.get(), receipt.partition, receipt.offset);
    }

    Lookup(const Lookup&) = delete;
    Lookup& operator=(const Lookup&) = delete;
    ~Lookup() { rd_kafka_consume_stop(topic_.get(), receipt_.partition); }

    /// Whether the token is there. With `patient`, an end of the partition short of the offset is waited out.
    bool finds_token(bool patient, const std::stop_token& stop) {
        for (;; check_stop(stop)) {
            const Handle<rd_kafka_message_t, rd_kafka_message_destroy> message{
                rd_kafka_consume(topic_.get(), receipt_.partition, slice_ms)};
            if (!message) continue;
            if (message->err == RD_KAFKA_RESP_ERR_NO_ERROR)
                return message->offset == receipt_.offset && has_token(*message);
            if (message->err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET ||
                message->err == RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION) {
                return false;
            }
            if (message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF) {
                throw Error{detail::cat("cannot read ", receipt_.topic, ": ", rd_kafka_message_errstr(message.get()))};
            }
            if (!patient || message->offset > receipt_.offset) return false;
        }
    }

private:
    static Settings settings(const KafkaOptions& options, const char* isolation) {
        auto all = reader_settings(producer_settings(options));
        all["isolation.level"] = isolation;
        all["enable.partition.eof"] = "true";
        all["enable.auto.commit"] = "false";
        all["auto.commit.enable"] = "false";
        all["auto.offset.reset"] = "error";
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

void make_transactional(Settings& settings, const Reader& reader) {
    settings["transactional.id"] = detail::cat("outbox.", reader.route, ".", reader.id);
    // How long an owner that died with no successor keeps consumers waiting.
    settings.try_emplace("transaction.timeout.ms", "30000");
    // A failure aborts the transaction instead.
    settings.erase("enable.gapless.guarantee");
}

void prepare_transactions_topic(rd_kafka_t* client, const std::string& topic, const std::stop_token& stop) {
    auto [found, policy] = cleanup_policy(client, topic, stop);
    if (!found) {
        const Handle<rd_kafka_NewTopic_t, rd_kafka_NewTopic_destroy> wanted{
            rd_kafka_NewTopic_new(topic.c_str(), 1, -1, nullptr, 0)};
        rd_kafka_NewTopic_set_config(wanted.get(), "cleanup.policy", "compact");
        rd_kafka_NewTopic_set_config(wanted.get(), "segment.bytes", "16777216");
        auto* one = wanted.get();
        const QueueHandle queue{rd_kafka_queue_new(client)};
        rd_kafka_CreateTopics(client, &one, 1, nullptr, queue.get());
        await_answer(queue, stop);
    }
    // The brokers hear of a new topic a moment after the controller.
    for (int tries = 0; !found && tries < 20; ++tries) {
        std::this_thread::sleep_for(std::chrono::milliseconds{slice_ms});
        check_stop(stop);
        std::tie(found, policy) = cleanup_policy(client, topic, stop);
    }
    if (found && policy == "compact") return;
    throw Error{detail::cat("exactly-once needs the topic ", topic,
                            " with cleanup.policy=compact, and the right to describe it; found: ", policy)};
}

void fence_earlier_owners(rd_kafka_t* producer, const std::stop_token& stop) {
    persist(rd_kafka_init_transactions, producer, "start transactions", stop);
}

void begin_transaction(rd_kafka_t* producer) {
    check(ErrorHandle{rd_kafka_begin_transaction(producer)}, "begin a transaction");
}

void commit_transaction(rd_kafka_t* producer, const std::stop_token& stop) {
    persist(rd_kafka_commit_transaction, producer, "commit a transaction", stop);
}

bool was_committed(const Receipt& receipt, const KafkaOptions& options, Log& log, const std::stop_token& stop) {
    // A reader of committed records stops at any open transaction, so it must know that there is something to wait for.
    if (Lookup{receipt, options, log, "read_uncommitted"}.finds_token(false, stop)) {
        return Lookup{receipt, options, log, "read_committed"}.finds_token(true, stop);
    }
    log.warn("exactly-once",
             detail::cat(receipt.topic, " no longer has the token of the last transaction, so that is sent again. ",
                         "Unless it was aborted and then compacted away, its messages appear twice"));
    return false;
}

}  // namespace outbox::kafka
