#include "findings.hpp"
#include "session.hpp"

#include <outbox/kafka/publisher.hpp>
#include <outbox/util/require.hpp>

namespace outbox {
namespace {

/// Has librdkafka check the settings now, by creating a client that has no broker and calls none of the user's code.
void validate_with_librdkafka(KafkaOptions options, const kafka::Settings& settings) {
    options.brokers.clear();
    if (options.credentials) options.credentials = [] { return Credentials{"user", "password"}; };
    if (options.token_provider) options.token_provider = []() -> OAuthToken { throw Error{"not asked yet"}; };
    const kafka::Client client{RD_KAFKA_PRODUCER, options, settings, nullptr};
}

}  // namespace

KafkaPublisher::KafkaPublisher(KafkaOptions options) : options_{std::make_shared<KafkaOptions>(std::move(options))} {
    util::require(options_->brokers.find_first_not_of(" ,") != std::string::npos, "brokers",
                  "must be set, as in host:9092");
    util::require_duration(options_->topic_timeout, "topic_timeout");
    util::require(spi::is_legal_name(options_->transactions_topic), "transactions_topic", spi::name_rule);
    util::require(options_->topic_prefix.empty() || spi::is_legal_name(options_->topic_prefix), "topic_prefix",
                  spi::name_rule);
    util::require(options_->max_fenced_producers >= 1, "max_fenced_producers", "must be at least 1");
    const auto settings = kafka::producer_settings(*options_);
    validate_with_librdkafka(*options_, settings);
    if (options_->fencing != KafkaFencing::off)
        validate_with_librdkafka(*options_, kafka::fenced_settings(settings, {}, "check"));
}

void KafkaPublisher::validate_for_transactions() const {
    validate_with_librdkafka(*options_, kafka::exactly_once_settings(*options_, {}));
}

std::vector<Finding> KafkaPublisher::examine(std::span<const std::string> topics) const {
    return kafka::examine_topics(*options_, topics);
}

std::unique_ptr<Session> KafkaPublisher::open(const SessionContext& context) {
    return std::make_unique<kafka::KafkaSession>(options_, context);
}

}  // namespace outbox
