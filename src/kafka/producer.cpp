#include "producer.hpp"

#include <outbox/headers.hpp>

#include <algorithm>
#include <array>
#include <utility>

namespace outbox::kafka {
namespace {

/// Runs at the moment of a failure, on the thread that finds it.
rd_kafka_resp_err_t note_failure(rd_kafka_t* /*client*/, rd_kafka_message_t* message, void* /*opaque*/) {
    if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR) static_cast<Record*>(message->_private)->topic->failed = true;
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
    if (key != nullptr && static_cast<Record*>(record)->topic->failed) return partitions;
    return (*static_cast<Partitioner*>(partitioner))(topic, key, size, partitions, nullptr, nullptr);
}

/// To librdkafka a null pointer is an absent value, and an empty view may have one.
void* pointer_to(std::optional<std::string_view> bytes) {
    if (!bytes) return nullptr;
    return const_cast<char*>(bytes->empty() ? "" : bytes->data());
}

/// A question goes to one broker, which may be the one that is down.
AdminOptionsHandle question(rd_kafka_t* client) {
    AdminOptionsHandle options{rd_kafka_AdminOptions_new(client, RD_KAFKA_ADMIN_OP_ANY)};
    rd_kafka_AdminOptions_set_request_timeout(options.get(), 3000, nullptr, 0);
    return options;
}

std::optional<std::string> fault_of(const rd_kafka_TopicDescription_t* topic) {
    if (const auto error = rd_kafka_error_code(rd_kafka_TopicDescription_error(topic))) return rd_kafka_err2str(error);
    std::size_t count = 0;
    const auto* allowed = rd_kafka_TopicDescription_authorized_operations(topic, &count);
    if (allowed != nullptr && std::count(allowed, allowed + count, RD_KAFKA_ACL_OPERATION_WRITE) == 0) {
        return rd_kafka_err2str(RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED);
    }
    const auto* partitions = rd_kafka_TopicDescription_partitions(topic, &count);
    if (!std::all_of(partitions, partitions + count, rd_kafka_TopicPartitionInfo_leader))
        return "a partition has no leader";
    return std::nullopt;
}

/// A try on a topic that is short of replicas ties up a producer, and a transaction, for the whole `topic_timeout`.
/// So after a stall the next waits until a replica has come back, or for a minute.
bool still_stalls(Topic& topic, const rd_kafka_TopicDescription_t* description) {
    if (!topic.stalled) return false;
    std::size_t count = 0;
    const auto* partitions = rd_kafka_TopicDescription_partitions(description, &count);
    std::size_t in_sync = 0;
    std::size_t replicas = 0;
    for (const auto* partition : std::span{partitions, count}) {
        std::size_t size = 0;
        rd_kafka_TopicPartitionInfo_isr(partition, &size);
        in_sync += size;
        rd_kafka_TopicPartitionInfo_replicas(partition, &size);
        replicas += size;
    }
    auto& [at, before] = *topic.stalled;
    before = before.value_or(in_sync);
    if (in_sync < replicas && in_sync <= before && std::chrono::steady_clock::now() < at + std::chrono::minutes{1})
        return true;
    topic.stalled.reset();
    return false;
}

}  // namespace

Producer::Producer(const KafkaOptions& options, const Settings& settings, const SessionContext& context)
    : partitioner_{partitioner_of(settings)},
      client_{RD_KAFKA_PRODUCER, options, settings, context.log,
              [this](rd_kafka_conf_t* config) {
                  rd_kafka_conf_set_events(config, RD_KAFKA_EVENT_DR | RD_KAFKA_EVENT_ERROR);
                  rd_kafka_conf_interceptor_add_on_new(config, "outbox", intercept, nullptr);
                  auto* topic = rd_kafka_conf_get_default_topic_conf(config);
                  rd_kafka_topic_conf_set_partitioner_cb(topic, choose_partition);
                  rd_kafka_topic_conf_set_opaque(topic, static_cast<void*>(&partitioner_));
              }},
      queue_{rd_kafka_queue_get_main(client_.get())} {
    const auto wake = [](rd_kafka_t*, void* call) { (*static_cast<const std::function<void()>*>(call))(); };
    rd_kafka_queue_cb_event_enable(queue_.get(), wake, const_cast<std::function<void()>*>(&context.wake));
    ping();
}

Producer::~Producer() { rd_kafka_queue_cb_event_enable(queue_.get(), nullptr, nullptr); }

rd_kafka_topic_t* Producer::handle_of(const Topic& topic) {
    auto& handle = topics_[&topic];
    if (!handle) handle.reset(rd_kafka_topic_new(client_.get(), topic.name.c_str(), nullptr));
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
    while (const EventHandle event{rd_kafka_queue_poll(queue_.get(), 0)}) {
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
        } else if (type == RD_KAFKA_EVENT_DESCRIBETOPICS_RESULT) {
            note_description(event.get());
        } else if (type == RD_KAFKA_EVENT_DESCRIBECLUSTER_RESULT) {
            pinging_ = false;
            if (rd_kafka_event_error(event.get()) != RD_KAFKA_RESP_ERR_NO_ERROR) continue;
            answered_at_ = std::chrono::steady_clock::now();
            // A new producer asks for its id when metadata comes from a broker that it is still connected
            // to, and otherwise only after 500 ms. The first answer comes too early for that.
            if (++pings_answered_ < 3) ping();
        }
    }
}

void Producer::ping() {
    if (std::exchange(pinging_, true)) return;
    rd_kafka_DescribeCluster(client_.get(), question(client_.get()).get(), queue_.get());
}

void Producer::examine(Topic& topic) {
    if (!examining_.insert(&topic).second) return;
    // Having a handle makes librdkafka ask for the topic too, which is what creates it on a broker that does so.
    handle_of(topic);
    const char* name = topic.name.c_str();
    const Handle<rd_kafka_TopicCollection_t, rd_kafka_TopicCollection_destroy> names{
        rd_kafka_TopicCollection_of_topic_names(&name, 1)};
    const auto options = question(client_.get());
    rd_kafka_AdminOptions_set_opaque(options.get(), &topic);
    const ErrorHandle none{rd_kafka_AdminOptions_set_include_authorized_operations(options.get(), 1)};
    rd_kafka_DescribeTopics(client_.get(), names.get(), options.get(), queue_.get());
}

void Producer::note_description(rd_kafka_event_t* event) {
    auto& topic = *static_cast<Topic*>(rd_kafka_event_opaque(event));
    examining_.erase(&topic);
    std::size_t count = 0;
    const auto* descriptions = rd_kafka_DescribeTopics_result_topics(event, &count);
    // With no answer, sending is the way to find out.
    topic.doubted = false;
    if (count != 1) return;
    topic.outage = fault_of(descriptions[0]);
    if (!topic.outage && still_stalls(topic, descriptions[0])) topic.outage = "a partition lacks in-sync replicas";
}

void Producer::note_error(rd_kafka_event_t* event) {
    const auto error = rd_kafka_event_error(event);
    const std::string text = rd_kafka_event_error_string(event);
    if (rd_kafka_event_error_is_fatal(event) != 0) {
        fatal_ = text;
    } else if (error == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN) {
        outage_ = outage_.value_or(last_error_.empty() ? text : last_error_);
    } else if (error == RD_KAFKA_RESP_ERR__AUTHENTICATION) {
        outage_ = text;
    } else {
        last_error_ = text;
    }
}

}  // namespace outbox::kafka
