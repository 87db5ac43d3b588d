#include "findings.hpp"

#include "admin.hpp"
#include "client.hpp"
#include "fencing_policy.hpp"
#include "transactions.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

namespace outbox::kafka {
namespace {

/// Uses a transactional id that no relay has, so that the check fences no relay.
bool may_fence(const KafkaOptions& options) {
    const Client client{RD_KAFKA_PRODUCER, options,
                        fenced_settings(producer_settings(options), {.route = "doctor"}, "check"), nullptr};
    rd_kafka_error_destroy(rd_kafka_init_transactions(client.get(), 5000));
    return !transactions_are_forbidden(client.get());
}

void examine_fencing(const KafkaOptions& options, const Client& client, std::span<const std::string> names,
                     std::vector<Finding>& findings) {
    if (names.empty()) return;
    std::optional<bool> allowed;
    for (const auto& topic : describe_topics(client.get(), names, {})) {
        const auto need = need_to_fence(options.fencing, topic.config.policy);
        if (need == FenceNeed::none) continue;
        if (!allowed) allowed = may_fence(options);
        if (!*allowed) findings.push_back({"fencing", explain_unfenced(topic.name, need)});
    }
}

}  // namespace

/// Fetches the metadata of all topics, because a request that names a topic can create it.
std::vector<Finding> examine_topics(const KafkaOptions& options, std::span<const std::string> topics) {
    const Client client{RD_KAFKA_PRODUCER, options, producer_settings(options), nullptr};
    const rd_kafka_metadata_t* answer = nullptr;
    if (const auto error = rd_kafka_metadata(client.get(), 1, nullptr, &answer, 5000)) {
        return {{"destination",
                 fmt::format("Kafka does not answer ({}): check brokers, TLS and the login", rd_kafka_err2str(error))}};
    }
    const MetadataHandle owner{answer};
    const std::span known{answer->topics, static_cast<std::size_t>(answer->topic_cnt)};
    std::vector<Finding> findings;
    std::vector<std::string> present;
    for (const auto& topic : topics) {
        const auto name = name_in_kafka(options, topic);
        if (std::ranges::any_of(known, [&](const auto& one) { return one.topic == name; })) {
            present.push_back(name);
        } else {
            findings.push_back(
                {"topic",
                 fmt::format("Kafka has no topic {} that this login may see: create it, or grant access", name)});
        }
    }
    examine_fencing(options, client, present, findings);
    return findings;
}

}  // namespace outbox::kafka
