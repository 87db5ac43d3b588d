#pragma once

#include <outbox/base/error.hpp>
#include <outbox/base/time.hpp>
#include <outbox/spi/entry.hpp>
#include <outbox/spi/finding.hpp>
#include <outbox/spi/lease.hpp>
#include <outbox/spi/reader.hpp>
#include <outbox/spi/throttle.hpp>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace outbox {

class Logger;
class PoisonStore;
class Tracer;

enum class Outcome : std::uint8_t {
    /// The destination confirmed it.
    delivered,
    /// This message failed. Costs an attempt.
    retry,
    /// This message can never succeed as things are: dead at once.
    rejected,
    /// Try again after `Result::delay`. Costs no attempt.
    later,
    /// The topic takes nothing at present, so it is parked. Costs no attempt.
    topic_unavailable,
    /// The destination takes nothing at present. Costs no attempt, and counts towards opening the breaker.
    unavailable,
    /// Not delivered, because an earlier message of its lane was not.
    skipped,
    /// The destination has it in a transaction that the session has yet to commit. A `Settlement` follows.
    staged,
    /// Not sent, because it has expired. The rest of its lane goes on.
    expired,
};

struct Result {
    /// The address of the entry as it was submitted, not of a copy.
    const Entry* entry = nullptr;
    Outcome outcome = Outcome::delivered;
    /// Stored and logged, so it must hold no payload or secret.
    std::string reason{};
    Duration delay{};
};

/// What became of all the entries of a topic that have been answered `staged` since its last settlement.
struct Settlement {
    std::string topic{};
    /// If false, the relay reads them again. The same `poll` has then answered every entry of the topic.
    bool committed = true;
    /// Why not.
    std::string reason{};
};

/// Exactly-once: what a session adds if its deliveries count only once they are committed. The first entry
/// submitted opens a transaction. No call blocks: each is repeated, between polls, until it has its answer.
class Transactions {
public:
    Transactions() = default;
    Transactions(const Transactions&) = delete;
    Transactions& operator=(const Transactions&) = delete;
    virtual ~Transactions() = default;

    /// Ends whatever transaction this reader has open, in any process, and shuts earlier owners out. Then says
    /// whether the transaction of `receipt` committed: false if that is empty. Comes first, and after every reload.
    virtual std::optional<bool> recover(std::string_view receipt) = 0;

    /// Adds a unique token to the open transaction, and returns what `recover` needs to look it up.
    /// Nothing more is submitted until the commit.
    virtual std::optional<std::string> seal() = 0;

    /// True once committed. Throws if it failed or the outcome is unknown.
    virtual bool commit() = 0;

    /// The open transaction is void, with all that was answered `delivered` in it. The `poll` that makes this
    /// true answers every entry. It stays true until `recover`.
    [[nodiscard]] virtual bool aborted() const = 0;
};

/// One relay's connection to a destination. Only that relay's thread calls it, and no call blocks.
/// After any exception the relay destroys it and opens another.
///
/// Order is the session's duty too. A lane's entries reach the destination, and are answered, in
/// the order submitted. Once one fails, nothing submitted behind it may get ahead of it, and the
/// `poll` that reports the failure answers all of those with `skipped`.
class Session {
public:
    Session() = default;
    Session(const Session&) = delete;
    Session& operator=(const Session&) = delete;
    /// Stops sending. What was not answered may or may not have arrived.
    virtual ~Session() = default;

    /// Each entry stays valid, at its address, until it is answered or the session is destroyed.
    virtual void submit(std::span<const Entry> entries) = 0;

    /// Answers each entry once. Called after `SessionContext::wake`, and every 100 ms while entries are unanswered.
    virtual std::vector<Result> poll() = 0;

    /// Asks the session to commit what it has staged. It may be called again before that is done.
    virtual void commit_staged() {}

    /// Called after each `poll`. A settlement covers the results of that poll too.
    virtual std::vector<Settlement> take_settlements() { return {}; }

    /// Whether the relay should keep this session through a stall, and through the outage that it reports below.
    /// That suits a session which can keep its own late requests from doing harm, where its successor could not.
    /// It must be false once every entry is answered.
    [[nodiscard]] virtual bool outlasts_stalls() const { return false; }

    /// For such a session: why it is keeping its entries unanswered until the destination is back, or empty.
    [[nodiscard]] virtual std::string outage() const { return {}; }

    /// The relay is about to stop or reload, and submits no more. A session may answer what it has not begun with
    /// `skipped`.
    virtual void wind_down() {}

    /// True if an answer may take any time, because the session runs users' code. A new session would be no quicker,
    /// so the relay does not replace this one after a stall.
    [[nodiscard]] virtual bool may_block() const { return false; }

    /// For such a session: what is taking too long, or empty.
    [[nodiscard]] virtual std::string slow_reason() const { return {}; }

    /// Null unless the session runs users' code.
    [[nodiscard]] virtual Throttle* throttle() { return nullptr; }

    /// Only for a session that was opened `transactional`.
    virtual Transactions& transactions() { throw ConfigError{"this publisher has no transactions"}; }
};

struct SessionContext {
    Reader reader{};
    /// Asks for a `poll`. Safe from any thread, for as long as the session lives.
    std::function<void()> wake{};
    /// Outlives the session.
    Logger* logger = nullptr;
    bool transactional = false;
    /// Whether the lease that the session was opened under still holds. Safe from any thread, and does no I/O.
    /// A session that fences earlier ones asks before and after it does so: without the lease, it would fence its
    /// own successor.
    std::function<bool()> holds_lease = [] { return true; };
    /// The store's timeline. When that changes, the session is replaced.
    Timeline timeline = 0;
    /// The outbox's clock. Safe from any thread.
    std::function<TimePoint()> now = [] { return std::chrono::floor<Duration>(std::chrono::steady_clock::now()); };
    /// Null, or it outlives the session.
    Tracer* tracer = nullptr;

    /// No entry has expired when it is submitted. A session in which entries can wait asks again before it sends one.
    [[nodiscard]] bool has_expired(const Entry& entry) const {
        return entry.expires_at != never && now() >= entry.expires_at;
    }
};

/// A destination. It is shared by a route's relays, so `open` may be called from several threads.
class Publisher {
public:
    Publisher() = default;
    Publisher(const Publisher&) = delete;
    Publisher& operator=(const Publisher&) = delete;
    virtual ~Publisher() = default;

    /// Stored with the route, so that a deploy cannot point its backlog at another kind of destination by mistake.
    [[nodiscard]] virtual std::string kind() const = 0;

    /// Whether its sessions can have `Transactions`, which `exactly_once` needs.
    [[nodiscard]] virtual bool transactional() const { return false; }

    /// Throws `ConfigError` if its settings rule transactions out. Does not connect.
    virtual void validate_for_transactions() const {}

    /// What would keep those topics from the destination. Waits for it, and changes nothing there.
    [[nodiscard]] virtual std::vector<Finding> examine(std::span<const std::string> /*topics*/) const { return {}; }

    /// For a destination whose consumers set messages aside there. Null for any other. Does not connect.
    [[nodiscard]] virtual std::shared_ptr<PoisonStore> poison() const { return nullptr; }

    /// Does not wait for the destination: an outage shows in the results.
    virtual std::unique_ptr<Session> open(const SessionContext& context) = 0;
};

}  // namespace outbox
