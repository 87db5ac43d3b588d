#pragma once

// Enqueueing through any Redis client.

#include <outbox/message.hpp>
#include <outbox/time.hpp>
#include <outbox/uuid.hpp>

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace outbox {

/// A command and its arguments, each any bytes.
using RedisWords = std::vector<std::string>;

struct RedisEnqueueOptions {
    std::size_t max_message_bytes = default_max_message_bytes;
    /// How long a `dedup_key` is remembered.
    Duration dedup_window = std::chrono::hours{24};
};

/// An `EVAL` to send alone or inside your `MULTI`. It carries its script, since an `EVALSHA` that the server had
/// forgotten would fail only after your other commands had run.
struct RedisCommand {
    RedisWords words{};
    /// One for each message. They stand unless a message repeats a `dedup_key`: see `ids_from`.
    std::vector<Uuid> ids{};

    /// The messages' ids, given the string that the command returned. Throws `FormatError`.
    [[nodiscard]] std::vector<Uuid> ids_from(std::string_view returned) const;
};

/// Validates messages and builds the commands that enqueue them. Immutable, so threads can share one.
class RedisCommands {
public:
    /// The most that one command takes. Redis does nothing else while it runs.
    static constexpr std::size_t max_batch_messages = 10'000;
    static constexpr std::size_t max_batch_bytes = std::size_t{256} << 20U;

    /// `prefix` is that of `RedisOptions`. Throws `ConfigError`.
    explicit RedisCommands(const std::string& prefix = "outbox", const RedisEnqueueOptions& options = {});

    /// Throws `InvalidMessage`.
    [[nodiscard]] RedisCommand enqueue(const Message& message) const { return enqueue_many({&message, 1}); }

    /// Keeps their order. If one is invalid, throws `InvalidMessage`.
    [[nodiscard]] RedisCommand enqueue_many(std::span<const Message> messages) const;

private:
    RedisEnqueueOptions options_;
    /// How a command starts, without deduplication and with it.
    RedisWords plain_;
    RedisWords deduplicating_;
};

}  // namespace outbox
