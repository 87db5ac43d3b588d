#pragma once

#include <outbox/message/message.hpp>
#include <outbox/redis/options.hpp>
#include <outbox/redis/stream_fields.hpp>
#include <outbox/spi/publisher.hpp>

#include <map>

namespace outbox {

struct StreamPublisherOptions {
    /// From topic to stream. Any other topic goes to the stream of its own name.
    std::map<std::string, std::string> streams{};
    StreamFields fields{};
    /// Names of durability checks whose findings are accepted. With any other finding the server counts as down.
    /// `fencing` accepts that a late request may add an old entry behind newer ones.
    std::vector<std::string> waive{};
};

/// Adds each message to a Redis stream, from a route of either backend or directly. Thread-safe.
class RedisStreamPublisher final : public Publisher {
public:
    /// Does not connect, and ignores `prefix`. Throws `ConfigError`.
    explicit RedisStreamPublisher(RedisOptions redis, StreamPublisherOptions options = {});

    /// Adds it now, with no outbox and no transaction of yours, and returns its id. Throws `InvalidMessage`,
    /// `DurabilityError`, or `StoreError`, after which it may have been added.
    Uuid add(const Message& message) const;

    /// Stands for a stored retention with no end.
    static constexpr Duration forever = Duration::max();

    /// The longest retention that any of the stream's consumers has set explicitly. Absent if none has.
    /// Throws `StoreError`.
    [[nodiscard]] std::optional<Duration> retention(const std::string& stream) const;

    /// Replaces the stored retention, or with `std::nullopt` removes it. A running consumer that sets a longer one
    /// stores that again. Throws `ConfigError` or `StoreError`.
    void set_retention(const std::string& stream, std::optional<Duration> retention) const;

    [[nodiscard]] std::string kind() const override { return "streams"; }
    [[nodiscard]] std::vector<Finding> examine(std::span<const std::string> topics) const override;
    [[nodiscard]] std::shared_ptr<PoisonStore> poison() const override;
    std::unique_ptr<Session> open(const SessionContext& context) override;

private:
    struct Parts;
    std::shared_ptr<Parts> parts_;
};

}  // namespace outbox
