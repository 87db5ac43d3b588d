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
    try_out(*options_);
}

std::unique_ptr<Session> KafkaPublisher::open(const SessionContext& context) {
    return std::make_unique<kafka::KafkaSession>(options_, context);
}

}  // namespace outbox
