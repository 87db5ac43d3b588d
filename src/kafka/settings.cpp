#include "settings.hpp"

#include <outbox/util/require.hpp>

#include <librdkafka/rdkafka.h>

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <span>
#include <string_view>
#include <vector>

namespace outbox::kafka {
namespace {

struct FixedSetting {
    std::string_view name;
    /// Empty if the setting must stay unset.
    std::string_view value;
    std::string_view why;
};

constexpr std::string_view for_order = "a later message could overtake one that failed";
constexpr std::string_view for_memory = "relay.in_flight_bytes bounds the queue";

constexpr std::array fixed_producer_settings{
    FixedSetting{.name = "acks", .value = "all", .why = "a message could be lost after it was confirmed"},
    FixedSetting{.name = "enable.idempotence", .value = "true", .why = for_order},
    FixedSetting{.name = "enable.gapless.guarantee", .value = "true", .why = for_order},
    FixedSetting{.name = "message.timeout.ms", .value = "0", .why = for_order},
    FixedSetting{.name = "retries", .value = "2147483647", .why = for_order},
    FixedSetting{.name = "queuing.strategy", .value = "", .why = for_order},
    FixedSetting{.name = "delivery.report.only.error", .value = "false", .why = "no delivery would be confirmed"},
    FixedSetting{.name = "queue.buffering.max.messages", .value = "0", .why = for_memory},
    FixedSetting{.name = "queue.buffering.max.kbytes", .value = "2147483647", .why = for_memory},
    FixedSetting{.name = "transactional.id", .value = "", .why = "use the route option exactly_once"},
};

constexpr std::array fixed_consumer_settings{
    FixedSetting{.name = "group.id", .value = "", .why = "the source's option `group` sets it"},
    FixedSetting{.name = "enable.auto.commit", .value = "false", .why = "only what the store has may be committed"},
    FixedSetting{.name = "auto.offset.reset", .value = "error", .why = "use the source's option start_from"},
    FixedSetting{.name = "isolation.level", .value = "read_committed", .why = "aborted records would be handled"},
    FixedSetting{.name = "enable.partition.eof", .value = "true", .why = "the lag would never reach 0"},
};

constexpr std::array fixed_client_settings{
    FixedSetting{.name = "enabled_events", .value = "", .why = "the library serves the events"},
    FixedSetting{.name = "log.queue", .value = "", .why = "the library serves the log"},
    FixedSetting{.name = "bootstrap.servers", .value = "", .why = "the option `brokers` sets it"},
};

/// librdkafka has two names for some settings, and accepts the prefix `topic.` on a topic's settings.
std::string canonical_name(std::string name) {
    static const Settings aliases{{"request.required.acks", "acks"},
                                  {"delivery.timeout.ms", "message.timeout.ms"},
                                  {"message.send.max.retries", "retries"},
                                  {"metadata.broker.list", "bootstrap.servers"},
                                  {"queue.buffering.max.ms", "linger.ms"},
                                  {"compression.codec", "compression.type"},
                                  {"max.in.flight.requests.per.connection", "max.in.flight"}};
    if (name.starts_with("topic.") && !name.starts_with("topic.metadata.") && name != "topic.blacklist")
        name.erase(0, 6);
    const auto alias = aliases.find(name);
    return alias == aliases.end() ? name : alias->second;
}

/// Adds the defaults of every client, then the user's settings, and then the fixed ones.
Settings with_users(Settings settings, const KafkaOptions& options, std::span<const FixedSetting> own_rules) {
    settings.insert({
        {"client.id", "outbox"},
        {"socket.nagle.disable", "true"},
        {"socket.keepalive.enable", "true"},
        {"reconnect.backoff.max.ms", "1000"},
    });
    std::vector<FixedSetting> rules{own_rules.begin(), own_rules.end()};
    std::ranges::copy(fixed_client_settings, std::back_inserter(rules));
    for (const auto& [given, value] : options.settings) {
        const auto name = canonical_name(given);
        if (const auto rule = std::ranges::find(rules, name, &FixedSetting::name); rule != rules.end()) {
            const bool same = (!value.empty() && value == rule->value) || (name == "acks" && value == "-1");
            util::require(same, "Kafka setting " + util::quote(given), fmt::format("is refused: {}", rule->why));
        }
        settings[name] = value;
    }
    for (const auto& rule : rules) {
        if (!rule.value.empty()) settings[std::string{rule.name}] = rule.value;
    }
    return settings;
}

Settings transactional(Settings settings, std::string id) {
    settings["transactional.id"] = std::move(id);
    // If an owner dies and has no successor, consumers wait this long for its transaction to abort.
    settings.try_emplace("transaction.timeout.ms", "30000");
    // In a transaction, a failure aborts the transaction and so leaves no gap.
    settings.erase("enable.gapless.guarantee");
    return settings;
}

/// librdkafka refuses a socket timeout that outlasts the transaction.
void fit_socket_timeout(Settings& settings) {
    if (number_in(settings, "socket.timeout.ms") > number_in(settings, "transaction.timeout.ms"))
        settings.erase("socket.timeout.ms");
}

}  // namespace

Settings producer_settings(const KafkaOptions& options) {
    Settings settings{
        {"partitioner", "murmur2_random"},
        // A page is submitted at once, and batches form while requests are in flight.
        {"linger.ms", "0"},
        // Only the broker decides whether a record is too large.
        {"message.max.bytes", "1000000000"},
        {"batch.size", "1000000"},
        // How long messages for a missing topic take up room. If the topic appears later, a probe finds it.
        {"topic.metadata.propagation.max.ms", "1500"},
        // A producer is kept through a stall, so only this timeout ends a connection that has gone silent.
        {"socket.timeout.ms", "20000"},
    };
    settings = with_users(std::move(settings), options, fixed_producer_settings);
    partitioner_of(settings);
    return settings;
}

Settings consumer_settings(const KafkaOptions& options, const std::string& group) {
    Settings defaults{
        {"queued.max.messages.kbytes", "8192"},
        {"fetch.queue.backoff.ms", "10"},
        // How soon a new topic or partition is found.
        {"topic.metadata.refresh.interval.ms", "10000"},
        {"socket.timeout.ms", "20000"},
    };
    // The store fences a member that was taken for dead too soon, so that costs only a rebalance. In the newer protocol
    // the broker sets these.
    if (const auto protocol = options.settings.find("group.protocol");
        protocol == options.settings.end() || protocol->second == "classic")
        defaults.insert({{"session.timeout.ms", "10000"}, {"heartbeat.interval.ms", "1000"}});
    auto settings = non_producer_settings(with_users(std::move(defaults), options, fixed_consumer_settings));
    settings["group.id"] = group;
    return settings;
}

std::string transactional_id(const Reader& reader) { return fmt::format("outbox.{}.{}", reader.route, reader.id); }

Settings exactly_once_settings(const KafkaOptions& options, const Reader& reader) {
    auto settings = transactional(producer_settings(options), transactional_id(reader));
    if (!options.settings.contains("socket.timeout.ms")) fit_socket_timeout(settings);
    // A broker would create the transactions topic without compaction. `TopicConfigCache` has the other topics created.
    settings["allow.auto.create.topics"] = "false";
    return settings;
}

Settings fenced_settings(Settings settings, const Reader& reader, std::string_view topic) {
    settings = transactional(std::move(settings), fmt::format("{}.{}", transactional_id(reader), topic));
    fit_socket_timeout(settings);
    return settings;
}

Settings unbatched_settings(Settings settings) {
    settings.erase("enable.gapless.guarantee");
    settings["batch.num.messages"] = "1";
    settings["max.in.flight"] = "1";
    settings["linger.ms"] = "0";
    return settings;
}

std::size_t number_in(const Settings& settings, const std::string& name) {
    return std::strtoull(settings.at(name).c_str(), nullptr, 0);
}

void limit_batches(Settings& settings, std::size_t bytes) {
    if (bytes < number_in(settings, "batch.size"))
        settings["batch.size"] = std::to_string(std::max<std::size_t>(bytes, 1));
}

bool compresses(const Settings& settings) {
    const auto codec = settings.find("compression.type");
    return codec != settings.end() && codec->second != "none";
}

Settings non_producer_settings(Settings settings) {
    for (const auto& rule : fixed_producer_settings) settings.erase(std::string{rule.name});
    settings.erase("message.max.bytes");
    return settings;
}

Partitioner partitioner_of(const Settings& settings) {
    const auto& name = settings.at("partitioner");
    if (name == "murmur2_random") return rd_kafka_msg_partitioner_murmur2_random;
    if (name == "murmur2") return rd_kafka_msg_partitioner_murmur2;
    if (name == "fnv1a_random") return rd_kafka_msg_partitioner_fnv1a_random;
    if (name == "fnv1a") return rd_kafka_msg_partitioner_fnv1a;
    util::require(name == "consistent", "Kafka setting \"partitioner\"",
                  "is refused: a key, even an empty one, must always go to one partition; "
                  "use murmur2_random, murmur2, fnv1a_random, fnv1a or consistent");
    return rd_kafka_msg_partitioner_consistent;
}

}  // namespace outbox::kafka
