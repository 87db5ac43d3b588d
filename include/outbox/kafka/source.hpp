#pragma once

#include <outbox/kafka/options.hpp>
#include <outbox/spi/source.hpp>

#include <memory>

namespace outbox {

/// The committed records of a Kafka cluster, for `Outbox::add_source`. Of the options it uses `brokers`, `settings`,
/// `credentials` and `token_provider`, so it can share them with a `KafkaPublisher`.
class KafkaSource final : public Source {
public:
    /// Does not connect. Throws `ConfigError`.
    explicit KafkaSource(KafkaOptions options);

    std::unique_ptr<SourceSession> open(const SourceContext& context) override;

private:
    std::shared_ptr<const KafkaOptions> options_;
};

}  // namespace outbox
