#include "session.hpp"

#include <outbox/detail/require.hpp>
#include <outbox/kafka/publisher.hpp>

namespace outbox {
namespace {

/// Lets librdkafka judge the settings now, with a client that has no broker and calls none of the user's code.
void try_out(KafkaOptions options) {
    options.brokers.clear();
    if (options.credentials) options.credentials = [] { return Credentials{"user", "password"}; };
    if (options.token_provider) options.token_provider = []() -> OAuthToken { throw Error{"not asked yet"}; };
    const kafka::Client client{RD_KAFKA_PRODUCER, options, kafka::producer_settings(options), nullptr};
}

}  // namespace

KafkaPublisher::KafkaPublisher(KafkaOptions options) : options_{std::make_shared<KafkaOptions>(std::move(options))} {
    detail::require(options_->brokers.find_first_not_of(" ,") != std::string::npos, "brokers",
                    "must be set, as in host:9092");
    detail::require_duration(options_->topic_timeout, "topic_timeout");
    detail::require(detail::is_legal_name(options_->transactions_topic), "transactions_topic", detail::name_rule);
    detail::require(options_->topic_prefix.empty() || detail::is_legal_name(options_->topic_prefix), "topic_prefix",
                    detail::name_rule);
    try_out(*options_);
}

/// Asks for every topic, since asking for one by name can create it.
std::vector<Finding> KafkaPublisher::examine(std::span<const std::string> topics) const {
    const kafka::Client client{RD_KAFKA_PRODUCER, *options_, kafka::producer_settings(*options_), nullptr};
    const rd_kafka_metadata_t* answer = nullptr;
    if (const auto error = rd_kafka_metadata(client.get(), 1, nullptr, &answer, 5000)) {
        return {{"destination", detail::cat("Kafka does not answer (", rd_kafka_err2str(error),
                                            "): check brokers, TLS and the login")}};
    }
    const kafka::Handle<const rd_kafka_metadata_t, rd_kafka_metadata_destroy> owner{answer};
    const std::span known{answer->topics, static_cast<std::size_t>(answer->topic_cnt)};
    std::vector<Finding> findings;
    for (const auto& topic : topics) {
        const auto name = kafka::name_in_kafka(*options_, topic);
        if (std::ranges::none_of(known, [&](const auto& one) { return one.topic == name; })) {
            findings.push_back({"topic", detail::cat("Kafka has no topic ", name,
                                                     " that this login may see: create it, or grant access")});
        }
    }
    return findings;
}

std::unique_ptr<Session> KafkaPublisher::open(const SessionContext& context) {
    return std::make_unique<kafka::KafkaSession>(options_, context);
}

}  // namespace outbox
