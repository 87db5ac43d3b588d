#pragma once

#include <outbox/config/section.hpp>
#include <outbox/kafka/publisher.hpp>

namespace outbox::config {

/// Needs `outbox::kafka`.
inline Factory<Publisher> kafka() {
    return {"kafka", "brokers", [](const Section& section) {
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
                return [options] { return std::make_shared<KafkaPublisher>(options); };
            }};
}

}  // namespace outbox::config
