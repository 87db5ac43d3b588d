#include "producer.hpp"

#include <outbox/message/headers.hpp>

#include <algorithm>
#include <array>
#include <utility>

namespace outbox::kafka {
namespace {

/// librdkafka calls this the moment a record succeeds or fails, on the thread that learns of it.
rd_kafka_resp_err_t note_failure(rd_kafka_t* /*client*/, rd_kafka_message_t* message, void* /*opaque*/) {
    const auto& record = *static_cast<Record*>(message->_private);
    // No record of a risky record's lane is in the producer behind it, so its failure need not stop the topic.
    if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR && !record.risky) record.topic->failed = true;
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

rd_kafka_resp_err_t intercept(rd_kafka_t* client, const rd_kafka_conf_t* /*config*/, void* /*opaque*/, char* /*error*/,
                              std::size_t /*size*/) {
    return rd_kafka_interceptor_add_on_acknowledgement(client, "outbox", note_failure, nullptr);
}

/// Keeps a keyed record out of a topic that has failed, by choosing a partition that does not exist. This is needed
/// because a failure that never reaches the broker, such as a missing topic, does not stop the producer. It is reliable
/// because such failures and this call both run under librdkafka's lock for the topic.
std::int32_t choose_partition(const rd_kafka_topic_t* topic, const void* key, std::size_t size, std::int32_t partitions,
                              void* partitioner, void* record) {
    Topic& ours = *static_cast<Record*>(record)->topic;
    ours.partitions_seen.store(partitions, std::memory_order_relaxed);
    if (key != nullptr && ours.failed) return partitions;
    return (*static_cast<Partitioner*>(partitioner))(topic, key, size, partitions, nullptr, nullptr);
}

/// librdkafka takes a null pointer for an absent value, and an empty view may have a null pointer.
void* pointer_to(std::optional<std::string_view> bytes) {
    if (!bytes) return nullptr;
    return const_cast<char*>(bytes->empty() ? "" : bytes->data());
}

/// A try on a topic that is short of replicas takes up its room for the whole `topic_timeout`. So after a stall, the
/// next try waits until a replica has come back, or for a minute.
bool still_lacks_replicas(Topic::Stall& stall, int in_sync, int replicas) {
    if (!stall.in_sync) stall.in_sync = in_sync;
    return in_sync < replicas && in_sync <= *stall.in_sync &&
           std::chrono::steady_clock::now() < stall.at + std::chrono::minutes{1};
}

/// Why the topic is unavailable, as far as its metadata shows.
std::optional<std::string> find_outage(Topic& topic, const rd_kafka_metadata_topic& metadata) {
    if (metadata.err != RD_KAFKA_RESP_ERR_NO_ERROR) return rd_kafka_err2str(metadata.err);
    int in_sync = 0;
    int replicas = 0;
    for (const auto& partition : std::span{metadata.partitions, static_cast<std::size_t>(metadata.partition_cnt)}) {
        if (partition.leader < 0) return "a partition has no leader";
        in_sync += partition.isr_cnt;
        replicas += partition.replica_cnt;
    }
    if (topic.stalled && still_lacks_replicas(*topic.stalled, in_sync, replicas))
        return "a partition lacks in-sync replicas";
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
                  monitor_.attach(config);
                  auto* topic = rd_kafka_conf_get_default_topic_conf(config);
                  rd_kafka_topic_conf_set_partitioner_cb(topic, choose_partition);
                  rd_kafka_topic_conf_set_opaque(topic, static_cast<void*>(&partitioner_));
              }},
      queue_{client_, context.wake},
      metadata_fetcher_{client_.get(), context.wake} {
    // A new producer asks for its producer id when metadata arrives from a broker that it is still connected to, and
    // otherwise only after 500 ms. The first answer comes too early for that, so there are three requests.
    for (int i = 0; i < 3; ++i) metadata_fetcher_.request({});
}

Producer::~Producer() {
    // librdkafka frees a transaction's state before it stops its broker threads. If one of those threads handles a
    // refusal in between, the state is freed twice. After a purge, no answer is being handled or awaited.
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
        if (type == RD_KAFKA_EVENT_DR) on_batch(read_reports(event.get()));
        if (type == RD_KAFKA_EVENT_ERROR) note_error(event.get());
    }
    for (const auto& request : metadata_fetcher_.take_finished()) note_metadata(request);
}

/// The result is valid until the next call.
std::span<const Producer::Report> Producer::read_reports(rd_kafka_event_t* event) {
    reports_.clear();
    while (const auto* message = rd_kafka_event_message_next(event)) {
        reports_.push_back({.record = static_cast<Record*>(message->_private),
                            .error = message->err,
                            .partition = message->partition,
                            .offset = message->offset});
    }
    return reports_;
}

void Producer::note_metadata(const MetadataFetcher::Request& request) {
    const auto& [topic, handle, metadata] = request;
    pending_requests_.erase(topic);
    if (metadata) {
        const auto now = std::chrono::steady_clock::now();
        if (now > answered_at_ + options_.topic_timeout / 2) answering_since_ = now;
        answered_at_ = now;
        live_brokers_ = request.brokers();
    } else {
        client_.recover_brokers(std::chrono::seconds{1});
    }
    if (topic == nullptr) return;
    // If the cluster did not answer, sending a record is the only way to learn the topic's state.
    topic->needs_check = false;
    if (metadata && metadata->topic_cnt == 1) topic->outage = find_outage(*topic, metadata->topics[0]);
}

void Producer::ping(const Topic& about) {
    if (pending_requests_.insert(nullptr).second) metadata_fetcher_.request({.handle = handle_of(about)});
}

void Producer::check_topic(Topic& topic) {
    if (pending_requests_.insert(&topic).second)
        metadata_fetcher_.request({.topic = &topic, .handle = handle_of(topic)});
}

bool Producer::has_silent_broker(Cutoff now) const {
    return std::ranges::any_of(live_brokers_, [&](std::int32_t broker) { return monitor_.is_silent(broker, now); });
}

void Producer::note_error(rd_kafka_event_t* event) {
    if (rd_kafka_event_error_is_fatal(event) != 0) {
        fatal_ = rd_kafka_event_error_string(event);
    } else if (monitor_.note_error(event)) {
        client_.renew_credentials();
    }
}

}  // namespace outbox::kafka
