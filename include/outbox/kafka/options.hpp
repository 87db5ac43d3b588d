#pragma once

#include <outbox/base/credentials.hpp>
#include <outbox/base/time.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>

namespace outbox {

struct OAuthToken {
    std::string value{};
    std::chrono::system_clock::time_point expires_at{};
    std::string principal{};
    /// SASL extensions.
    std::map<std::string, std::string> extensions{};
};

/// Which topics are written in Kafka transactions, so that a record from an earlier owner of the route cannot land
/// behind newer ones.
enum class KafkaFencing : std::uint8_t {
    /// Those that are compacted, or whose policy cannot be read.
    compacted,
    all,
    /// None. A compacted topic can then end on an old value of a key.
    off,
};

struct KafkaOptions {
    /// `host:port`, separated by commas.
    std::string brokers{};
    /// Goes before each topic's name, as `outbox.event.` does with Debezium's outbox router.
    std::string topic_prefix{};
    /// Any librdkafka producer settings, such as TLS, SASL and compression. Those that would break a guarantee are
    /// refused.
    std::map<std::string, std::string> settings{};
    /// For SASL PLAIN and SCRAM. Called for each new client, and again after a failed login.
    CredentialProvider credentials{};
    /// For SASL OAUTHBEARER. Called on a thread of librdkafka's, at the start and before each token expires.
    std::function<OAuthToken()> token_provider{};
    /// A topic that confirms nothing for this long, while the cluster answers, is parked. Keep it below the
    /// breaker's `stall_timeout`, or one leaderless partition counts as an outage of every topic.
    Duration topic_timeout = std::chrono::seconds{8};
    /// Exactly-once: the compacted topic where each transaction leaves its token. Created if it is missing.
    std::string transactions_topic = "outbox.transactions";
    /// A route with `exactly_once` is always fenced.
    KafkaFencing fencing = KafkaFencing::compacted;
    /// Each fenced topic needs a producer, with its threads and connections. Beyond this many for one partition of a
    /// route, the topics take turns.
    std::size_t max_fenced_producers = 32;
};

}  // namespace outbox
