#include "partition_survey.hpp"

#include "admin.hpp"

#include <outbox/util/current_error.hpp>
#include <outbox/util/text.hpp>

#include <spdlog/fmt/fmt.h>

#include <ranges>
#include <vector>

namespace outbox::kafka {
namespace {

constexpr int survey_timeout_ms = 2000;

void require_answer(rd_kafka_resp_err_t error, std::string_view about) {
    if (error != RD_KAFKA_RESP_ERR_NO_ERROR)
        throw Error{fmt::format("Kafka did not say {}: {}", about, rd_kafka_err2str(error))};
}

/// With no topics, librdkafka would crash on the empty answer of a broker that is starting.
EventHandle describe_partitions(rd_kafka_t* client, const std::set<std::string>& topics, const std::stop_token& stop) {
    std::vector<const char*> names;
    names.reserve(topics.size());
    for (const auto& topic : topics) names.push_back(topic.c_str());
    const Handle<rd_kafka_TopicCollection_t, rd_kafka_TopicCollection_destroy> collection{
        rd_kafka_TopicCollection_of_topic_names(names.data(), names.size())};
    const Handle<rd_kafka_AdminOptions_t, rd_kafka_AdminOptions_destroy> options{
        rd_kafka_AdminOptions_new(client, RD_KAFKA_ADMIN_OP_DESCRIBETOPICS)};
    rd_kafka_AdminOptions_set_request_timeout(options.get(), 2 * survey_timeout_ms, nullptr, 0);
    const QueueHandle queue{rd_kafka_queue_new(client)};
    rd_kafka_DescribeTopics(client, collection.get(), options.get(), queue.get());
    auto answer = await_answer(queue, stop);
    require_answer(rd_kafka_event_error(answer.get()), "which topics it has");
    return answer;
}

std::string id_of(const rd_kafka_TopicDescription_t* topic) {
    const auto* id = rd_kafka_TopicDescription_topic_id(topic);
    const auto high = static_cast<std::uint64_t>(rd_kafka_Uuid_most_significant_bits(id));
    const auto low = static_cast<std::uint64_t>(rd_kafka_Uuid_least_significant_bits(id));
    return (high | low) == 0 ? "" : fmt::format("{:016x}{:016x}", high, low);
}

/// Notes the topics' ids, and returns the survey's partitions by their leader.
std::map<int, std::set<PartitionId>> find_leaders(PartitionSurvey& survey, rd_kafka_t* client,
                                                  const std::stop_token& stop) {
    const auto answer = describe_partitions(client, survey.topics, stop);
    std::map<int, std::set<PartitionId>> led;
    std::size_t count = 0;
    const auto* topics = rd_kafka_DescribeTopics_result_topics(answer.get(), &count);
    for (const auto* topic : std::span{topics, count}) {
        const std::string name = rd_kafka_TopicDescription_name(topic);
        if (const auto error = rd_kafka_error_code(rd_kafka_TopicDescription_error(topic))) {
            survey.trouble = fmt::format("topic {}: {}", util::quote(name), rd_kafka_err2str(error));
            continue;
        }
        survey.topic_ids[name] = id_of(topic);
        std::size_t size = 0;
        const auto* partitions = rd_kafka_TopicDescription_partitions(topic, &size);
        for (const auto* partition : std::span{partitions, size}) {
            const PartitionId id{name, rd_kafka_TopicPartitionInfo_partition(partition)};
            if (!survey.partitions.contains(id)) continue;
            const auto* leader = rd_kafka_TopicPartitionInfo_leader(partition);
            if (leader != nullptr && rd_kafka_Node_id(leader) >= 0) {
                led[rd_kafka_Node_id(leader)].insert(id);
            } else {
                survey.trouble = fmt::format("partition {} has no leader", id.name());
            }
        }
    }
    return led;
}

/// `time` is in milliseconds, or is one of librdkafka's names for the two ends.
Offsets offsets_at(rd_kafka_t* client, const std::set<PartitionId>& partitions, std::int64_t time,
                   const std::stop_token& stop) {
    if (partitions.empty()) return {};
    check_stop(stop);
    Offsets asked;
    for (const auto& id : partitions) asked[id] = time;
    const auto list = list_of(asked);
    require_answer(rd_kafka_offsets_for_times(client, list.get(), survey_timeout_ms),
                   "where its partitions start and end");
    return offsets_in(*list);
}

Offsets committed_offsets(rd_kafka_t* client, const std::set<PartitionId>& partitions, const std::stop_token& stop) {
    check_stop(stop);
    Offsets asked;
    for (const auto& id : partitions) asked[id] = RD_KAFKA_OFFSET_INVALID;
    const auto list = list_of(asked);
    require_answer(rd_kafka_committed(client, list.get(), survey_timeout_ms), "where the group stands");
    return offsets_in(*list);
}

std::set<PartitionId> common(std::set<PartitionId> some, const auto& others) {
    std::erase_if(some, [&](const PartitionId& id) { return !others.contains(id); });
    return some;
}

/// Each request fails whole if one of its partitions does.
void locate(PartitionSurvey& survey, const std::set<PartitionId>& some, rd_kafka_t* client,
            const std::stop_token& stop) {
    const auto ends = offsets_at(client, some, RD_KAFKA_OFFSET_END, stop);
    survey.ends.insert(ends.begin(), ends.end());
    const auto starts = offsets_at(client, common(survey.unplaced, ends), RD_KAFKA_OFFSET_BEGINNING, stop);
    survey.starts.insert(starts.begin(), starts.end());
    const auto beginners = common(survey.unmarked, starts);
    if (beginners.empty()) return;
    // The ends were read first, so a partition with no record from that time on has none before its end either.
    const auto from_since =
        survey.since
            ? offsets_at(client, beginners, survey.since->time_since_epoch() / std::chrono::milliseconds{1}, stop)
            : starts;
    for (const auto& [id, committed] : committed_offsets(client, common(beginners, from_since), stop))
        survey.first_places[id] = committed >= 0 ? committed : from_since.at(id) >= 0 ? from_since.at(id) : ends.at(id);
}

}  // namespace

void PartitionSurvey::run(rd_kafka_t* client, const std::stop_token& stop) {
    const auto succeeds = [this](const auto& ask) {
        try {
            ask();
            return true;
        } catch (const Error&) {
            trouble = util::current_error();
            return false;
        }
    };
    for (const auto& id : partitions) topics.insert(id.topic);
    std::map<int, std::set<PartitionId>> by_leader;
    if (!topics.empty()) succeeds([&] { by_leader = find_leaders(*this, client, stop); });
    for (const auto& some : by_leader | std::views::values) {
        // A broker that is silent fails slowly, and a single partition quickly.
        const auto give_up_at = std::chrono::steady_clock::now() + std::chrono::milliseconds{survey_timeout_ms};
        if (succeeds([&] { locate(*this, some, client, stop); })) continue;
        for (const auto& id : some) {
            if (std::chrono::steady_clock::now() < give_up_at) succeeds([&] { locate(*this, {id}, client, stop); });
        }
    }
}

}  // namespace outbox::kafka
