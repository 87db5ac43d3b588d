#include "admin.hpp"

#include <outbox/base/error.hpp>

#include <cstdlib>
#include <map>

namespace outbox::kafka {
namespace {

TopicDescription description_of(const rd_kafka_ConfigResource_t* resource) {
    TopicDescription found{.name = rd_kafka_ConfigResource_name(resource),
                           .error = rd_kafka_ConfigResource_error(resource)};
    std::size_t count = 0;
    const auto* entries = rd_kafka_ConfigResource_configs(resource, &count);
    for (const auto* entry : std::span{entries, count}) {
        const std::string_view name = rd_kafka_ConfigEntry_name(entry);
        const char* value = rd_kafka_ConfigEntry_value(entry);
        if (value == nullptr) continue;
        if (name == "max.message.bytes") found.config.max_bytes = std::strtoull(value, nullptr, 10);
        if (name == "cleanup.policy") {
            found.cleanup_policy = value;
            const bool compacted = found.cleanup_policy.find("compact") != std::string::npos;
            found.config.policy = compacted ? CleanupPolicy::compacted : CleanupPolicy::ordinary;
        }
    }
    return found;
}

}  // namespace

void check_stop(const std::stop_token& stop) {
    if (stop.stop_requested()) throw Error{"interrupted by a stop"};
}

void request_descriptions(rd_kafka_t* client, std::span<const std::string> names, rd_kafka_queue_t* queue,
                          std::optional<std::int32_t> broker) {
    std::vector<rd_kafka_ConfigResource_t*> resources;
    resources.reserve(names.size());
    for (const auto& name : names)
        resources.push_back(rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, name.c_str()));
    const Handle<rd_kafka_AdminOptions_t, rd_kafka_AdminOptions_destroy> options{
        rd_kafka_AdminOptions_new(client, RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS)};
    rd_kafka_AdminOptions_set_request_timeout(options.get(), 4000, nullptr, 0);
    if (broker) rd_kafka_AdminOptions_set_broker(options.get(), *broker, nullptr, 0);
    rd_kafka_DescribeConfigs(client, resources.data(), resources.size(), options.get(), queue);
    rd_kafka_ConfigResource_destroy_array(resources.data(), resources.size());
}

std::vector<TopicDescription> descriptions_in(rd_kafka_event_t* event, std::span<const std::string> names) {
    std::size_t count = 0;
    const auto* resources = rd_kafka_DescribeConfigs_result_resources(event, &count);
    std::map<std::string_view, const rd_kafka_ConfigResource_t*> answered;
    for (const auto* resource : std::span{resources, count})
        answered.emplace(rd_kafka_ConfigResource_name(resource), resource);
    const auto error = rd_kafka_event_error(event);
    std::vector<TopicDescription> all;
    all.reserve(names.size());
    for (const auto& name : names) {
        const auto found = answered.find(name);
        all.push_back(found != answered.end() ? description_of(found->second)
                                              : TopicDescription{.name = name, .error = error});
    }
    return all;
}

std::vector<TopicDescription> describe_topics(rd_kafka_t* client, std::span<const std::string> names,
                                              const std::stop_token& stop) {
    const QueueHandle queue{rd_kafka_queue_new(client)};
    request_descriptions(client, names, queue.get());
    return descriptions_in(await_answer(queue, stop).get(), names);
}

EventHandle await_answer(const QueueHandle& queue, const std::stop_token& stop) {
    while (true) {
        if (EventHandle event{rd_kafka_queue_poll(queue.get(), stop_check_ms)}) return event;
        check_stop(stop);
    }
}

}  // namespace outbox::kafka
