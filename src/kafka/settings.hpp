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

/// Our defaults, then the user's settings, then those that the guarantees rest on. Throws `ConfigError`
/// naming a setting that would break one.
Settings producer_settings(const KafkaOptions& options);

/// Of a reader with `exactly_once`. Those of its fenced topics start with it.
std::string transactional_id(const Reader& reader);

/// For the one producer of a reader with `exactly_once`.
Settings exactly_once_settings(const KafkaOptions& options, const Reader& reader);

/// For the producer of one fenced topic. Its transactional id is the same for every owner of the reader.
Settings fenced_settings(Settings settings, const Reader& reader, std::string_view topic);

/// For a producer that sends each record by itself, and goes on after the broker has refused one.
Settings trial_settings(Settings settings);

/// The setting must be there. 0 if it is no number, which librdkafka refuses.
std::size_t number_in(const Settings& settings, const std::string& name);

/// Lowers `batch.size` to that, if it is higher.
void limit_batches(Settings& settings, std::size_t bytes);

bool compresses(const Settings& settings);

/// Those of `settings` that suit a client which does not produce.
Settings reader_settings(Settings settings);

inline std::string name_in_kafka(const KafkaOptions& options, const std::string& topic) {
    return topic == options.transactions_topic ? topic : options.topic_prefix + topic;
}

/// The function that `settings` names.
Partitioner partitioner_of(const Settings& settings);

}  // namespace outbox::kafka
