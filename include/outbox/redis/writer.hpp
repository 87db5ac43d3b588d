#pragma once

#include <outbox/base/error.hpp>
#include <outbox/redis/command.hpp>
#include <outbox/redis/options.hpp>

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace outbox {

struct RedisReply {
    enum class Type : std::uint8_t { nil, text, integer, array, error };

    Type type = Type::nil;
    /// For `text` and `error`.
    std::string text{};
    std::int64_t integer = 0;
    std::vector<RedisReply> elements{};
};

struct RedisCommit {
    /// One for each message enqueued and each deadline scheduled.
    std::vector<Uuid> ids{};
    /// One for each command added.
    std::vector<RedisReply> replies{};
    /// One for each `cancel`, `cancel_all` and `reschedule`: how many messages it reached before they joined the log.
    std::vector<std::size_t> reached{};
};

/// The connection failed after the write was sent, or too few replicas or disks confirmed it in time.
/// It may have been applied: to repeat it safely, give messages a `dedup_key`.
class OutcomeUnknown : public StoreError {
public:
    using StoreError::StoreError;
};

/// Redis does not roll back: part of the transaction failed, and all the rest was applied.
class PartialCommit : public StoreError {
public:
    PartialCommit(const std::string& what, RedisCommit applied)
        : StoreError{what}, applied_{std::make_shared<const RedisCommit>(std::move(applied))} {}

    /// Failed commands have an `error` reply. `ids` and `reached` lack those of the outbox's commands that failed.
    [[nodiscard]] const RedisCommit& applied() const { return *applied_; }

private:
    std::shared_ptr<const RedisCommit> applied_;
};

/// What goes into one `MULTI`. On a Cluster, its keys must carry the outbox's hash tag.
class RedisTransaction {
public:
    RedisTransaction() = default;
    RedisTransaction(const RedisTransaction&) = delete;
    RedisTransaction& operator=(const RedisTransaction&) = delete;
    virtual ~RedisTransaction() = default;

    /// Runs at once, outside the `MULTI`: for `WATCH` and for reads. Throws `StoreError` if Redis refuses it.
    virtual RedisReply query(const RedisWords& command) = 0;
    /// Runs with the commit.
    virtual void add(RedisWords command) = 0;
    /// Throws `InvalidMessage`, which leaves the transaction usable.
    virtual void enqueue(const Message& message) = 0;

    /// Returns the deadline's id. Throws `InvalidMessage`.
    virtual Uuid schedule(const Deadline& deadline) = 0;

    /// Whether these won the race with firing is known only after the commit: see `RedisCommit::reached`.
    virtual void cancel(const Uuid& id) = 0;
    virtual void cancel_all(const std::string& name, const std::optional<Scope>& scope) = 0;
    void cancel_all(const std::string& name) { cancel_all(name, std::nullopt); }
    virtual void reschedule(const Uuid& id, const Due& due) = 0;
};

struct RedisWriterOptions {
    RedisEnqueueOptions enqueue{};
    /// A commit returns only once this many replicas have it.
    int wait_replicas = 0;
    /// ...and once it is in the append-only file on disk, on the primary and on those replicas. Needs Redis 7.2.
    bool wait_fsync = false;
    Duration wait_timeout = std::chrono::seconds{2};
    /// Names of durability checks whose findings are accepted.
    std::vector<std::string> waive{};
};

/// Enqueues on connections of its own, alone or with your commands. It has no thread, and threads can share one.
///
/// A plain `StoreError` means that nothing was written. See also `OutcomeUnknown` and `PartialCommit`.
class RedisWriter {
public:
    /// Connects, and throws `DurabilityError` if the server could lose messages.
    explicit RedisWriter(RedisOptions redis, RedisWriterOptions options = {});
    RedisWriter(RedisWriter&&) noexcept;
    RedisWriter& operator=(RedisWriter&&) noexcept;
    ~RedisWriter();

    /// Returns the message's id, or the first one's if it repeats a `dedup_key`.
    Uuid enqueue(const Message& message) const { return enqueue_many({&message, 1}).front(); }

    /// In order, and all or none.
    std::vector<Uuid> enqueue_many(std::span<const Message> messages) const;

    Uuid schedule(const Deadline& deadline) const { return schedule_many({&deadline, 1}).front(); }
    std::vector<Uuid> schedule_many(std::span<const Deadline> deadlines) const;

    /// For a scheduled message or a deadline. True if it will never be sent.
    bool cancel(const Uuid& id) const;

    /// Cancels the deadlines of that name, in one scope or in all. Returns how many will never fire.
    std::size_t cancel_all(const std::string& name, const std::optional<Scope>& scope = {}) const;

    /// False if it is no longer scheduled.
    bool reschedule(const Uuid& id, const Due& due) const;

    /// Commits what `prepare` adds and enqueues, in one round trip. If a watched key changes or the primary moves,
    /// nothing is written and `prepare` runs again, until `timeout`. If it throws, nothing is written.
    RedisCommit transact(const std::function<void(RedisTransaction&)>& prepare) const;

private:
    struct Parts;
    std::unique_ptr<Parts> parts_;
};

}  // namespace outbox
