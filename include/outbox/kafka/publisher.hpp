#pragma once

#include <outbox/kafka/options.hpp>
#include <outbox/spi/publisher.hpp>

#include <memory>
#include <string>

namespace outbox {

/// Delivers each message to the Kafka topic of the same name, with `acks=all`. The record goes to the partition that
/// Java's producer would choose, and has the message's id in the header `id`.
class KafkaPublisher final : public Publisher {
public:
    /// Does not connect. Throws `ConfigError`.
    explicit KafkaPublisher(KafkaOptions options);

    [[nodiscard]] std::string kind() const override { return "kafka"; }
    [[nodiscard]] bool transactional() const override { return true; }
    void validate_for_transactions() const override;
    [[nodiscard]] std::vector<Finding> examine(std::span<const std::string> topics) const override;
    std::unique_ptr<Session> open(const SessionContext& context) override;

private:
    std::shared_ptr<const KafkaOptions> options_;
};

}  // namespace outbox
