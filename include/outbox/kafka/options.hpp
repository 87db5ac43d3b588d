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

/// Which topics are fenced. A fenced topic is written in Kafka transactions, so that a late record from an earlier
/// owner of the route cannot arrive after newer records.
enum class KafkaFencing : std::uint8_t {
    /// Topics that are compacted, or whose cleanup policy cannot be read.
    compacted,
    all,
    /// No topic. A key in a compacted topic can then end on an old value.
    off,
};

struct KafkaOptions {
    /// `host:port`, separated by commas.
    std::string brokers{};
    /// Is put before each topic's name, like `outbox.event.` in Debezium's outbox router.
    std::string topic_prefix{};
    /// Any librdkafka settings, such as TLS, SASL and compression. A setting that would break a guarantee is
    /// refused.
    std::map<std::string, std::string> settings{};
    /// For SASL PLAIN and SCRAM. Called for each new client, and again after a failed login.
    CredentialProvider credentials{};
    /// For SASL OAUTHBEARER. Called on a thread of librdkafka's, at the start and before each token expires.
    std::function<OAuthToken()> token_provider{};
    /// A topic is parked if it confirms nothing for this long while the cluster answers. Keep this below the breaker's
    /// `stall_timeout`, or one partition with no leader counts as an outage of every topic.
    Duration topic_timeout = std::chrono::seconds{8};
    /// For `exactly_once`: the compacted topic where each transaction writes a token, which later shows whether the
    /// transaction committed. The topic is created if it is missing.
    std::string transactions_topic = "outbox.transactions";
    /// A route with `exactly_once` is always fenced.
    KafkaFencing fencing = KafkaFencing::compacted;
    /// Each fenced topic needs a producer, with its own threads and connections. If one partition of a route has more
    /// fenced topics than this, the topics take turns.
    std::size_t max_fenced_producers = 32;
};

}  // namespace outbox
