#pragma once

#include <outbox/kafka/options.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

struct rd_kafka_topic_s;

namespace outbox::kafka {

using Settings = std::map<std::string, std::string>;
using Partitioner = std::int32_t (*)(const rd_kafka_topic_s*, const void*, std::size_t, std::int32_t, void*, void*);

/// Our defaults, then the user's settings, then those that the guarantees rest on. Throws `ConfigError`
/// naming a setting that would break one.
Settings producer_settings(const KafkaOptions& options);

/// Those of `settings` that suit a client which does not produce.
Settings reader_settings(Settings settings);

inline std::string name_in_kafka(const KafkaOptions& options, const std::string& topic) {
    return topic == options.transactions_topic ? topic : options.topic_prefix + topic;
}

/// The function that `settings` names.
Partitioner partitioner_of(const Settings& settings);

}  // namespace outbox::kafka
