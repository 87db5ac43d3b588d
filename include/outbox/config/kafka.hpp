#pragma once

#include <outbox/config/factory.hpp>
#include <outbox/kafka/publisher.hpp>
#include <outbox/kafka/source.hpp>

namespace outbox::config {

inline KafkaOptions read_kafka(const Section& section) {
    KafkaOptions options{.credentials = section.credentials()};
    section.read("brokers", options.brokers);
    section.read("topic_prefix", options.topic_prefix);
    section.read("settings", options.settings);
    section.read("topic_timeout", options.topic_timeout);
    section.read("transactions_topic", options.transactions_topic);
    section.read_choice(
        "fencing", options.fencing,
        {{"compacted", KafkaFencing::compacted}, {"all", KafkaFencing::all}, {"off", KafkaFencing::off}});
    section.read("max_fenced_producers", options.max_fenced_producers);
    return options;
}

/// Needs `outbox::kafka`.
inline Factory<Publisher> kafka() {
    const auto read = [](const Section& section) {
        return [options = read_kafka(section)] { return std::make_shared<KafkaPublisher>(options); };
    };
    const auto read_operations = [](const Section& section) {
        return Operations<Publisher>{
            .make_source = [options = read_kafka(section)] { return std::make_shared<KafkaSource>(options); }};
    };
    return {.name = "kafka", .address_key = "brokers", .read = read, .read_operations = read_operations};
}

}  // namespace outbox::config
