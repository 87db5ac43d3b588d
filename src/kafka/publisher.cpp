#include "findings.hpp"
#include "session.hpp"

#include <outbox/kafka/publisher.hpp>
#include <outbox/util/require.hpp>

namespace outbox {

KafkaPublisher::KafkaPublisher(KafkaOptions options) : options_{std::make_shared<KafkaOptions>(std::move(options))} {
    util::require_duration(options_->topic_timeout, "topic_timeout");
    util::require(spi::is_legal_name(options_->transactions_topic), "transactions_topic", spi::name_rule);
    util::require(options_->topic_prefix.empty() || spi::is_legal_name(options_->topic_prefix), "topic_prefix",
                  spi::name_rule);
    util::require(options_->max_fenced_producers >= 1, "max_fenced_producers", "must be at least 1");
    const auto settings = kafka::producer_settings(*options_);
    kafka::validate_client(RD_KAFKA_PRODUCER, *options_, settings);
    if (options_->fencing != KafkaFencing::off)
        kafka::validate_client(RD_KAFKA_PRODUCER, *options_, kafka::fenced_settings(settings, {}, "check"));
}

void KafkaPublisher::validate_for_transactions() const {
    kafka::validate_client(RD_KAFKA_PRODUCER, *options_, kafka::exactly_once_settings(*options_, {}));
}

std::vector<Finding> KafkaPublisher::examine(std::span<const std::string> topics) const {
    return kafka::examine_topics(*options_, topics);
}

std::unique_ptr<Session> KafkaPublisher::open(const SessionContext& context) {
    return std::make_unique<kafka::KafkaSession>(options_, context);
}

}  // namespace outbox
