#include "source_session.hpp"

#include <outbox/kafka/source.hpp>

namespace outbox {

KafkaSource::KafkaSource(KafkaOptions options) : options_{std::make_shared<KafkaOptions>(std::move(options))} {
    kafka::validate_client(RD_KAFKA_CONSUMER, *options_, kafka::consumer_settings(*options_, "check"));
}

std::unique_ptr<SourceSession> KafkaSource::open(const SourceContext& context) {
    return std::make_unique<kafka::KafkaSourceSession>(options_, context);
}

}  // namespace outbox
