#pragma once

// Kafka as others see it. None of this uses the library's own Kafka code.

#include <librdkafka/rdkafka.h>
#include <cstdint>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace support {

using KafkaSettings = std::map<std::string, std::string>;
using KafkaHandle = std::unique_ptr<rd_kafka_t, decltype(&rd_kafka_destroy)>;

std::string brokers();

KafkaHandle kafka_client(rd_kafka_type_t type, KafkaSettings settings,
                         const std::function<void(rd_kafka_conf_t*)>& adjust = {});

/// The group's offset in the topic's first partition. Negative if it has none.
std::int64_t committed_offset(const std::string& group, const std::string& topic);

/// Each call returns once the change can be seen, and throws if it cannot be made.
class KafkaAdmin {
public:
    explicit KafkaAdmin(const std::string& servers = brokers());

    std::string create_topic(const KafkaSettings& config = {}, int count = 12, const std::string& name = {},
                             int replicas = -1);
    void delete_topic(const std::string& topic);
    /// Those of its first partition before that offset.
    void delete_records(const std::string& topic, std::int64_t before);
    void configure(const std::string& topic, const std::string& name, const std::string& value);
    /// Denies everyone the operation, or lifts that.
    void forbid(const std::string& topic, rd_kafka_AclOperation_t operation, bool forbidden);
    /// The same for the transactional ids that start with `prefix`.
    void forbid_transactions(const std::string& prefix, bool forbidden);
    /// The value in force. Empty if the topic does not exist.
    std::string setting(const std::string& topic, const std::string& name);
    /// The number of replicas of its first partition.
    int replicas(const std::string& topic);
    void set_password(const std::string& user, const std::string& password);
    /// 0 if it does not exist or a partition has no leader.
    int partitions(const std::string& topic);
    /// The sum of the partitions' end offsets.
    std::int64_t size(const std::string& topic);

private:
    void request(const std::function<void(rd_kafka_queue_t*)>& send,
                 const std::function<void(rd_kafka_event_t*)>& read = {});
    void deny(rd_kafka_ResourceType_t type, const std::string& name, rd_kafka_ResourcePatternType_t pattern,
              rd_kafka_AclOperation_t operation, bool denied);
    /// Not called if there is no answer.
    void visit_metadata(const std::string& topic, const std::function<void(const rd_kafka_metadata_topic&)>& visit);

    KafkaHandle client_;
};

struct Received {
    std::string id;
    int partition = 0;
    std::optional<std::string> key;
    std::optional<std::string> payload;
    /// With `id`.
    std::vector<std::pair<std::string, std::optional<std::string>>> headers;
};

/// Reads the committed records of a topic from the beginning.
class TopicReader {
public:
    explicit TopicReader(const std::string& topic, int partitions = 12, const std::string& servers = brokers());

    /// Visits the records that have come, waiting a little for the first. Keeps none.
    void poll(const std::function<void(const rd_kafka_message_t&)>& visit, int wait_ms = 20);

    /// All records so far, duplicates too.
    const std::vector<Received>& records();

    /// The payloads with each id's first appearance, of one key or of all.
    std::vector<std::string> firsts(std::optional<std::string_view> key = {});

    /// Waits for that many distinct ids.
    bool reaches(std::size_t count, int seconds = 60);

private:
    KafkaHandle client_;
    std::unique_ptr<rd_kafka_queue_t, decltype(&rd_kafka_queue_destroy)> queue_;
    std::vector<Received> records_;
};

}  // namespace support
