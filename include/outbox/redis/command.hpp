#pragma once

// Enqueueing through any Redis client.

#include <outbox/base/time.hpp>
#include <outbox/message/intake.hpp>
#include <outbox/message/message.hpp>
#include <outbox/message/uuid.hpp>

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
    HeaderHook add_headers{};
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

    /// `prefix` is that of `RedisOptions`. Throws `ConfigError`.
    explicit RedisCommands(const std::string& prefix = "outbox", const RedisEnqueueOptions& options = {});

    /// Throws `InvalidMessage`.
    [[nodiscard]] RedisCommand enqueue(const Message& message) const { return enqueue_many({&message, 1}); }

    /// Keeps their order. If one is invalid, throws `InvalidMessage`.
    [[nodiscard]] RedisCommand enqueue_many(std::span<const Message> messages) const;

    /// Throws `InvalidMessage`, as do all below. The deadline's id is the command's only one.
    [[nodiscard]] RedisCommand schedule(const Deadline& deadline) const { return schedule_many({&deadline, 1}); }
    [[nodiscard]] RedisCommand schedule_many(std::span<const Deadline> deadlines) const;

    /// For a scheduled message or a deadline. The command returns 1 if it will never be sent, else 0.
    [[nodiscard]] RedisCommand cancel(const Uuid& id) const;

    /// For the deadlines of that name, in one scope or in all. The command returns how many will never fire.
    [[nodiscard]] RedisCommand cancel_all(const std::string& name, const std::optional<Scope>& scope = {}) const;

    /// The command returns 0 if the message is no longer scheduled, else 1.
    [[nodiscard]] RedisCommand reschedule(const Uuid& id, const Due& due) const;

private:
    [[nodiscard]] RedisCommand batch(std::span<const Message> messages) const;
    [[nodiscard]] RedisWords call(std::string_view script, const RedisWords& arguments,
                                  std::size_t keys = SIZE_MAX) const;

    spi::Intake intake_;
    RedisWords keys_;
    /// How an enqueue starts: plain, with deduplication, and with due times too.
    RedisWords plain_;
    RedisWords deduplicating_;
    RedisWords scheduling_;
};

}  // namespace outbox
