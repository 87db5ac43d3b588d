#pragma once

#include <outbox/kafka/options.hpp>
#include <outbox/spi/reader.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

struct rd_kafka_topic_s;

namespace outbox::kafka {

using Settings = std::map<std::string, std::string>;
using Partitioner = std::int32_t (*)(const rd_kafka_topic_s*, const void*, std::size_t, std::int32_t, void*, void*);

/// Our defaults, overridden by the user's settings, plus the fixed settings that the guarantees need. Throws
/// `ConfigError`, naming the setting, if the user's settings would break a guarantee.
Settings producer_settings(const KafkaOptions& options);

/// The same for a source's two clients.
Settings consumer_settings(const KafkaOptions& options, const std::string& group);

/// The transactional id of a reader with `exactly_once`. It is also the prefix of the ids of a reader's fenced topics.
std::string transactional_id(const Reader& reader);

/// For the one producer of a reader with `exactly_once`.
Settings exactly_once_settings(const KafkaOptions& options, const Reader& reader);

/// For the producer of one fenced topic. Its transactional id is the same for every owner of the reader.
Settings fenced_settings(Settings settings, const Reader& reader, std::string_view topic);

/// For a producer that sends each record in a batch of its own, and goes on after the broker has refused a record.
Settings unbatched_settings(Settings settings);

/// The setting must exist. Returns 0 if its value is not a number, which librdkafka refuses later.
std::size_t number_in(const Settings& settings, const std::string& name);

/// Lowers `batch.size` to `bytes`, if it is higher.
void limit_batches(Settings& settings, std::size_t bytes);

bool compresses(const Settings& settings);

/// Removes the settings that suit only a client that produces.
Settings non_producer_settings(Settings settings);

inline std::string name_in_kafka(const KafkaOptions& options, const std::string& topic) {
    return topic == options.transactions_topic ? topic : options.topic_prefix + topic;
}

/// The partitioner that `settings` names. Throws `ConfigError` if it could send one key to several partitions.
Partitioner partitioner_of(const Settings& settings);

}  // namespace outbox::kafka
