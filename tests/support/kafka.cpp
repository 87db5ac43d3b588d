#include "kafka.hpp"

#include "process.hpp"

#include <outbox/testing/eventually.hpp>

#include <algorithm>
#include <array>
#include <set>
#include <span>
#include <stdexcept>

namespace support {
namespace {

using outbox::testing::eventually;

std::optional<std::string> copy(const void* data, std::size_t size) {
    if (data == nullptr) return std::nullopt;
    return std::string{static_cast<const char*>(data), size};
}

auto first_partition(const std::string& topic, std::int64_t offset) {
    std::unique_ptr<rd_kafka_topic_partition_list_t, decltype(&rd_kafka_topic_partition_list_destroy)> list{
        rd_kafka_topic_partition_list_new(1), rd_kafka_topic_partition_list_destroy};
    rd_kafka_topic_partition_list_add(list.get(), topic.c_str(), 0)->offset = offset;
    return list;
}

void check(bool holds, const std::string& what) {
    if (!holds) throw std::runtime_error{"Kafka: " + what};
}

}  // namespace

std::string brokers() { return variable("OUTBOX_KAFKA_BROKERS"); }

KafkaHandle kafka_client(rd_kafka_type_t type, KafkaSettings settings,
                         const std::function<void(rd_kafka_conf_t*)>& adjust) {
    if (!settings.contains("bootstrap.servers")) settings["bootstrap.servers"] = brokers();
    settings.emplace("reconnect.backoff.max.ms", "500");
    std::array<char, 512> error{};
    auto* config = rd_kafka_conf_new();
    for (const auto& [name, value] : settings) {
        const auto result = rd_kafka_conf_set(config, name.c_str(), value.c_str(), error.data(), error.size());
        check(result == RD_KAFKA_CONF_OK, error.data());
    }
    rd_kafka_conf_set_log_cb(config, [](const rd_kafka_t*, int, const char*, const char*) {});
    if (adjust) adjust(config);
    KafkaHandle client{rd_kafka_new(type, config, error.data(), error.size()), rd_kafka_destroy};
    check(client != nullptr, error.data());
    return client;
}

std::int64_t committed_offset(const std::string& group, const std::string& topic) {
    const auto client = kafka_client(RD_KAFKA_CONSUMER, {{"group.id", group}});
    const auto list = first_partition(topic, RD_KAFKA_OFFSET_INVALID);
    rd_kafka_committed(client.get(), list.get(), 30'000);
    return list->elems->offset;
}

KafkaAdmin::KafkaAdmin(const std::string& servers)
    : client_{
          kafka_client(RD_KAFKA_PRODUCER, {{"bootstrap.servers", servers}, {"allow.auto.create.topics", "false"}})} {}

void KafkaAdmin::request(const std::function<void(rd_kafka_queue_t*)>& send,
                         const std::function<void(rd_kafka_event_t*)>& read) {
    auto* queue = rd_kafka_queue_new(client_.get());
    std::string error;
    const auto succeeds = [&] {
        send(queue);
        auto* event = rd_kafka_queue_poll(queue, -1);
        error = rd_kafka_event_error(event) == RD_KAFKA_RESP_ERR_NO_ERROR ? "" : rd_kafka_event_error_string(event);
        if (error.empty() && read) read(event);
        rd_kafka_event_destroy(event);
        return error.empty();
    };
    eventually(succeeds);
    rd_kafka_queue_destroy(queue);
    check(error.empty(), error);
}

std::string KafkaAdmin::create_topic(const KafkaSettings& config, int count, const std::string& name, int replicas) {
    auto topic = name.empty() ? unique_name() : name;
    auto* wanted = rd_kafka_NewTopic_new(topic.c_str(), count, replicas, nullptr, 0);
    for (const auto& [key, value] : config) rd_kafka_NewTopic_set_config(wanted, key.c_str(), value.c_str());
    // A broker that has only just started refuses for a moment.
    const bool created = eventually([&] {
        request([&](auto* queue) { rd_kafka_CreateTopics(client_.get(), &wanted, 1, nullptr, queue); });
        return partitions(topic) == count;
    });
    rd_kafka_NewTopic_destroy(wanted);
    check(created, "cannot create " + topic);
    return topic;
}

void KafkaAdmin::delete_topic(const std::string& topic) {
    auto* unwanted = rd_kafka_DeleteTopic_new(topic.c_str());
    request([&](auto* queue) { rd_kafka_DeleteTopics(client_.get(), &unwanted, 1, nullptr, queue); });
    rd_kafka_DeleteTopic_destroy(unwanted);
    check(eventually([&] { return partitions(topic) == 0; }), "cannot delete " + topic);
}

void KafkaAdmin::delete_records(const std::string& topic, std::int64_t before) {
    auto* unwanted = rd_kafka_DeleteRecords_new(first_partition(topic, before).get());
    request([&](auto* queue) { rd_kafka_DeleteRecords(client_.get(), &unwanted, 1, nullptr, queue); });
    rd_kafka_DeleteRecords_destroy(unwanted);
}

void KafkaAdmin::configure(const std::string& topic, const std::string& name, const std::string& value) {
    auto* resource = rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic.c_str());
    rd_kafka_ConfigResource_add_incremental_config(resource, name.c_str(), RD_KAFKA_ALTER_CONFIG_OP_TYPE_SET,
                                                   value.c_str());
    request([&](auto* queue) { rd_kafka_IncrementalAlterConfigs(client_.get(), &resource, 1, nullptr, queue); });
    rd_kafka_ConfigResource_destroy(resource);
    // The broker applies metadata in order, so a later change shows that this one is in force.
    create_topic({}, 1);
}

std::string KafkaAdmin::setting(const std::string& topic, const std::string& name) {
    auto* resource = rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic.c_str());
    std::string value;
    request([&](auto* queue) { rd_kafka_DescribeConfigs(client_.get(), &resource, 1, nullptr, queue); },
            [&](rd_kafka_event_t* event) {
                std::size_t count = 0;
                const auto* answer = *rd_kafka_DescribeConfigs_result_resources(event, &count);
                const auto* entries = rd_kafka_ConfigResource_configs(answer, &count);
                for (const auto* entry : std::span{entries, count}) {
                    if (rd_kafka_ConfigEntry_name(entry) == name) value = rd_kafka_ConfigEntry_value(entry);
                }
            });
    rd_kafka_ConfigResource_destroy(resource);
    return value;
}

void KafkaAdmin::forbid(const std::string& topic, rd_kafka_AclOperation_t operation, bool forbidden) {
    deny(RD_KAFKA_RESOURCE_TOPIC, topic, RD_KAFKA_RESOURCE_PATTERN_LITERAL, operation, forbidden);
}

void KafkaAdmin::forbid_transactions(const std::string& prefix, bool forbidden) {
    deny(RD_KAFKA_RESOURCE_TRANSACTIONAL_ID, prefix, RD_KAFKA_RESOURCE_PATTERN_PREFIXED, RD_KAFKA_ACL_OPERATION_ALL,
         forbidden);
}

void KafkaAdmin::deny(rd_kafka_ResourceType_t type, const std::string& name, rd_kafka_ResourcePatternType_t pattern,
                      rd_kafka_AclOperation_t operation, bool denied) {
    // A resource with any rule denies whatever no rule allows.
    const auto rule = [&](rd_kafka_AclOperation_t covered, rd_kafka_AclPermissionType_t permission) {
        return rd_kafka_AclBinding_new(type, name.c_str(), pattern, "User:*", "*", covered, permission, nullptr, 0);
    };
    std::array rules{rule(RD_KAFKA_ACL_OPERATION_ALL, RD_KAFKA_ACL_PERMISSION_TYPE_ALLOW),
                     rule(operation, RD_KAFKA_ACL_PERMISSION_TYPE_DENY)};
    const auto change = denied ? rd_kafka_CreateAcls : rd_kafka_DeleteAcls;
    request([&](auto* queue) { change(client_.get(), rules.data(), rules.size(), nullptr, queue); });
    rd_kafka_AclBinding_destroy_array(rules.data(), rules.size());
    create_topic({}, 1);
}

void KafkaAdmin::set_password(const std::string& user, const std::string& password) {
    const std::vector<unsigned char> bytes{password.begin(), password.end()};
    auto* change = rd_kafka_UserScramCredentialUpsertion_new(user.c_str(), RD_KAFKA_SCRAM_MECHANISM_SHA_256, 4096,
                                                             bytes.data(), bytes.size(), nullptr, 0);
    request([&](auto* queue) { rd_kafka_AlterUserScramCredentials(client_.get(), &change, 1, nullptr, queue); });
    rd_kafka_UserScramCredentialAlteration_destroy(change);
    create_topic({}, 1);
}

void KafkaAdmin::visit_metadata(const std::string& topic,
                                const std::function<void(const rd_kafka_metadata_topic&)>& visit) {
    auto* handle = rd_kafka_topic_new(client_.get(), topic.c_str(), nullptr);
    const rd_kafka_metadata_t* metadata = nullptr;
    if (rd_kafka_metadata(client_.get(), 0, handle, &metadata, 5000) == RD_KAFKA_RESP_ERR_NO_ERROR) {
        visit(*metadata->topics);
        rd_kafka_metadata_destroy(metadata);
    }
    rd_kafka_topic_destroy(handle);
}

int KafkaAdmin::partitions(const std::string& topic) {
    int count = 0;
    visit_metadata(topic, [&](const rd_kafka_metadata_topic& found) {
        const std::span all{found.partitions, static_cast<std::size_t>(found.partition_cnt)};
        if (std::ranges::all_of(all, [](const auto& one) { return one.leader >= 0; })) count = found.partition_cnt;
    });
    return count;
}

int KafkaAdmin::replicas(const std::string& topic) {
    int count = 0;
    visit_metadata(topic, [&](const rd_kafka_metadata_topic& found) {
        if (found.partition_cnt > 0) count = found.partitions->replica_cnt;
    });
    return count;
}

std::int64_t KafkaAdmin::size(const std::string& topic) {
    std::int64_t total = 0;
    for (int partition = partitions(topic); partition-- > 0;) {
        std::int64_t low = 0;
        std::int64_t high = 0;
        const auto answered = [&] {
            return rd_kafka_query_watermark_offsets(client_.get(), topic.c_str(), partition, &low, &high, 5000) ==
                   RD_KAFKA_RESP_ERR_NO_ERROR;
        };
        if (!outbox::testing::eventually(answered)) throw std::runtime_error{"Kafka gave no size for " + topic};
        total += high;
    }
    return total;
}

TopicReader::TopicReader(const std::string& topic, int partitions, const std::string& servers)
    : client_{kafka_client(RD_KAFKA_CONSUMER, {{"bootstrap.servers", servers},
                                               {"group.id", unique_name()},
                                               {"enable.auto.commit", "false"},
                                               {"auto.offset.reset", "earliest"},
                                               {"isolation.level", "read_committed"},
                                               {"fetch.wait.max.ms", "100"},
                                               {"fetch.error.backoff.ms", "50"},
                                               {"fetch.queue.backoff.ms", "5"},
                                               {"topic.metadata.refresh.interval.ms", "1000"}})},
      queue_{rd_kafka_queue_get_consumer(client_.get()), rd_kafka_queue_destroy} {
    auto* list = rd_kafka_topic_partition_list_new(partitions);
    for (int i = 0; i < partitions; ++i) rd_kafka_topic_partition_list_add(list, topic.c_str(), i)->offset = 0;
    rd_kafka_assign(client_.get(), list);
    rd_kafka_topic_partition_list_destroy(list);
}

void TopicReader::poll(const std::function<void(const rd_kafka_message_t&)>& visit, int wait_ms) {
    for (int left = 100'000; left > 0; --left, wait_ms = 0) {
        const std::unique_ptr<rd_kafka_message_t, decltype(&rd_kafka_message_destroy)> message{
            rd_kafka_consume_queue(queue_.get(), wait_ms), rd_kafka_message_destroy};
        if (!message) return;
        if (message->err == RD_KAFKA_RESP_ERR_NO_ERROR) visit(*message);
    }
}

const std::vector<Received>& TopicReader::records() {
    poll([&](const rd_kafka_message_t& message) {
        Received record{
            {}, message.partition, copy(message.key, message.key_len), copy(message.payload, message.len), {}};
        rd_kafka_headers_t* headers = nullptr;
        rd_kafka_message_headers(&message, &headers);
        const char* name = nullptr;
        const void* value = nullptr;
        std::size_t size = 0;
        for (std::size_t i = 0; headers != nullptr && rd_kafka_header_get_all(headers, i, &name, &value, &size) == 0;
             ++i) {
            record.headers.emplace_back(name, copy(value, size));
            if (record.headers.back().first == "id") record.id = copy(value, size).value_or("");
        }
        records_.push_back(std::move(record));
    });
    return records_;
}

std::vector<std::string> TopicReader::firsts(std::optional<std::string_view> key) {
    std::vector<std::string> payloads;
    std::set<std::string_view> seen;
    for (const auto& record : records()) {
        if ((!key || record.key == key) && seen.insert(record.id).second)
            payloads.push_back(record.payload.value_or(""));
    }
    return payloads;
}

bool TopicReader::reaches(std::size_t count, int seconds) {
    return eventually([&] { return records().size() >= count && firsts().size() >= count; },
                      std::chrono::seconds{seconds});
}

}  // namespace support
