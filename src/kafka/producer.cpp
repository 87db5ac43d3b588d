#include "producer.hpp"

#include <outbox/message/headers.hpp>

#include <algorithm>
#include <array>
#include <utility>

namespace outbox::kafka {
namespace {

/// Runs at the moment of a failure, on the thread that finds it.
rd_kafka_resp_err_t note_failure(rd_kafka_t* /*client*/, rd_kafka_message_t* message, void* /*opaque*/) {
    const auto& record = *static_cast<Record*>(message->_private);
    // Nothing of its lane is behind a record that is in doubt.
    if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR && !record.doubtful) record.topic->failed = true;
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

rd_kafka_resp_err_t intercept(rd_kafka_t* client, const rd_kafka_conf_t* /*config*/, void* /*opaque*/, char* /*error*/,
                              std::size_t /*size*/) {
    return rd_kafka_interceptor_add_on_acknowledgement(client, "outbox", note_failure, nullptr);
}

/// Failures that never reach the broker, such as a missing topic, do not stop the producer. They happen under the
/// topic's lock, as this does, so naming a partition that does not exist reliably keeps later records out.
std::int32_t choose_partition(const rd_kafka_topic_t* topic, const void* key, std::size_t size, std::int32_t partitions,
                              void* partitioner, void* record) {
    Topic& ours = *static_cast<Record*>(record)->topic;
    ours.partitions_seen.store(partitions, std::memory_order_relaxed);
    if (key != nullptr && ours.failed) return partitions;
    return (*static_cast<Partitioner*>(partitioner))(topic, key, size, partitions, nullptr, nullptr);
}

/// To librdkafka a null pointer is an absent value, and an empty view may have one.
void* pointer_to(std::optional<std::string_view> bytes) {
    if (!bytes) return nullptr;
    return const_cast<char*>(bytes->empty() ? "" : bytes->data());
}

/// Why the topic takes nothing, as far as its metadata shows.
///
/// A try on a topic that is short of replicas ties up its room for the whole `topic_timeout`.
/// So after a stall the next waits until a replica has come back, or for a minute.
std::optional<std::string> fault_of(Topic& topic, const rd_kafka_metadata_topic& metadata) {
    if (metadata.err != RD_KAFKA_RESP_ERR_NO_ERROR) return rd_kafka_err2str(metadata.err);
    int in_sync = 0;
    int replicas = 0;
    for (const auto& partition : std::span{metadata.partitions, static_cast<std::size_t>(metadata.partition_cnt)}) {
        if (partition.leader < 0) return "a partition has no leader";
        in_sync += partition.isr_cnt;
        replicas += partition.replica_cnt;
    }
    if (!topic.stalled) return std::nullopt;
    auto& [at, before] = *topic.stalled;
    before = before.value_or(in_sync);
    if (in_sync < replicas && in_sync <= before && std::chrono::steady_clock::now() < at + std::chrono::minutes{1}) {
        return "a partition lacks in-sync replicas";
    }
    topic.stalled.reset();
    return std::nullopt;
}

}  // namespace

Producer::Producer(const KafkaOptions& options, const Settings& settings, const SessionContext& context)
    : options_{options},
      transactional_{settings.contains("transactional.id")},
      partitioner_{partitioner_of(settings)},
      client_{RD_KAFKA_PRODUCER, options, settings, context.logger,
              [this](rd_kafka_conf_t* config) {
                  rd_kafka_conf_set_events(config, RD_KAFKA_EVENT_DR | RD_KAFKA_EVENT_ERROR);
                  rd_kafka_conf_interceptor_add_on_new(config, "outbox", intercept, nullptr);
                  wire_.watch(config);
                  auto* topic = rd_kafka_conf_get_default_topic_conf(config);
                  rd_kafka_topic_conf_set_partitioner_cb(topic, choose_partition);
                  rd_kafka_topic_conf_set_opaque(topic, static_cast<void*>(&partitioner_));
              }},
      queue_{client_, context.wake},
      inquirer_{client_.get(), context.wake} {
    // A new producer asks for its id when metadata comes from a broker that it is still connected to, and otherwise
    // only after 500 ms. The first answer comes too early for that.
    for (int i = 0; i < 3; ++i) inquirer_.ask({});
}

Producer::~Producer() {
    // librdkafka frees a transaction's state before it stops its brokers' threads, and a refusal that one of them
    // handles in between frees it again. After a purge, no answer is being handled or awaited.
    if (transactional_) rd_kafka_purge(handle(), RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
}

rd_kafka_topic_t* Producer::handle_of(const Topic& topic) {
    auto& handle = topics_[&topic];
    if (!handle) handle.reset(rd_kafka_topic_new(client_.get(), name_in_kafka(options_, topic.name).c_str(), nullptr));
    if (!handle) throw Error{"librdkafka refuses the topic " + topic.name};
    return handle.get();
}

rd_kafka_resp_err_t Producer::send(Record& record) {
    const Entry& entry = *record.entry;
    const auto id = entry.id.characters();
    Handle<rd_kafka_headers_t, rd_kafka_headers_destroy> headers{rd_kafka_headers_new(1)};
    rd_kafka_header_add(headers.get(), "id", 2, id.data(), id.size());
    for_each_header(entry.headers, [&](std::string_view name, std::optional<std::string_view> value) {
        rd_kafka_header_add(headers.get(), name.data(), std::ssize(name), pointer_to(value),
                            std::ssize(value.value_or("")));
    });
    const std::array<rd_kafka_vu_t, 5> fields{{
        {RD_KAFKA_VTYPE_RKT, {.rkt = handle_of(*record.topic)}},
        {RD_KAFKA_VTYPE_KEY, {.mem = {pointer_to(entry.key), entry.key.value_or("").size()}}},
        {RD_KAFKA_VTYPE_VALUE, {.mem = {pointer_to(entry.payload), entry.payload.value_or("").size()}}},
        {RD_KAFKA_VTYPE_HEADERS, {.headers = headers.get()}},
        {RD_KAFKA_VTYPE_OPAQUE, {.ptr = &record}},
    }};
    if (const ErrorHandle error{rd_kafka_produceva(client_.get(), fields.data(), fields.size())}) {
        return rd_kafka_error_code(error.get());
    }
    [[maybe_unused]] const auto* owned_by_the_message = headers.release();
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

void Producer::poll(const std::function<void(std::span<const Report>)>& on_batch) {
    while (const auto event = queue_.next()) {
        const auto type = rd_kafka_event_type(event.get());
        if (type == RD_KAFKA_EVENT_DR) {
            reports_.clear();
            while (const auto* message = rd_kafka_event_message_next(event.get())) {
                reports_.push_back(
                    {static_cast<Record*>(message->_private), message->err, message->partition, message->offset});
            }
            on_batch(reports_);
        } else if (type == RD_KAFKA_EVENT_ERROR) {
            note_error(event.get());
        }
    }
    for (const auto& inquiry : inquirer_.take_finished()) {
        const auto& [topic, handle, answer] = inquiry;
        asking_about_.erase(topic);
        if (answer) {
            const auto now = std::chrono::steady_clock::now();
            if (now > answered_at_ + options_.topic_timeout / 2) answering_since_ = now;
            answered_at_ = now;
            live_brokers_ = inquiry.brokers();
        }
        if (topic == nullptr) continue;
        // With no answer, sending is the way to find out.
        topic->doubted = false;
        if (answer && answer->topic_cnt == 1) topic->outage = fault_of(*topic, answer->topics[0]);
    }
}

void Producer::ping(const Topic& about) {
    if (asking_about_.insert(nullptr).second) inquirer_.ask({nullptr, handle_of(about)});
}

void Producer::examine(Topic& topic) {
    if (asking_about_.insert(&topic).second) inquirer_.ask({&topic, handle_of(topic)});
}

bool Producer::has_silent_broker(Cutoff now) const {
    return std::ranges::any_of(live_brokers_, [&](std::int32_t broker) { return wire_.silent(broker, now); });
}

void Producer::note_error(rd_kafka_event_t* event) {
    if (rd_kafka_event_error_is_fatal(event) != 0) {
        fatal_ = rd_kafka_event_error_string(event);
    } else if (wire_.note_error(event)) {
        client_.renew_credentials();
    }
}

}  // namespace outbox::kafka
