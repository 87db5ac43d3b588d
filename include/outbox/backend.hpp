#pragma once

#include <outbox/records.hpp>

#include <functional>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace outbox {

class Log;

/// A store. It keeps state and applies changes atomically; what to deliver, retry or purge is decided by the core.
///
/// Any call may come from any thread, does a bounded amount of work, and throws `StoreError` if it
/// fails or `stop` is requested. Leases and due times go by the store's clock.
class OutboxBackend {
public:
    using Stop = std::stop_token;

    OutboxBackend() = default;
    OutboxBackend(const OutboxBackend&) = delete;
    OutboxBackend& operator=(const OutboxBackend&) = delete;
    virtual ~OutboxBackend() = default;

    /// Migrates the store if that is allowed, and checks that this release may run on it.
    virtual void prepare(const Stop& stop) = 0;

    /// Calls `announce` as things change, until `stop`. News can be lost; the poller makes up for that.
    virtual void listen(const std::function<void(News)>& announce, Log& log, const Stop& stop) = 0;

    virtual Catalog catalog(const Stop& stop) = 0;

    /// Adds and removes readers, with their held sets. False if the revision or timeline is no longer that of `seen`.
    virtual bool swap_readers(const Catalog& seen, std::span<const NewReader> add, std::span<const ReaderId> remove,
                              const Stop& stop) = 0;

    /// Raises the revision, and announces `leases`. False if the revision or timeline is no longer that of `seen`.
    virtual bool amend(const Catalog& seen, std::span<const Amendment> amendments, const Stop& stop) = 0;

    /// Replaces the stored retentions and raises the revision. False if the revision or timeline is no longer that of
    /// `seen`.
    virtual bool set_retentions(const Catalog& seen, const Retentions& retentions, const Stop& stop) = 0;

    /// Returns the leases that the owner holds afterwards.
    virtual std::vector<Lease> heartbeat(const Claim& claim, const Stop& stop) = 0;

    /// Refuses every earlier fence from now on. Absent if the lease has passed to another owner or timeline.
    virtual std::optional<Loaded> load(const Lease& lease, const Stop& stop) = 0;

    /// False if fenced. After true, the next fence has the next serial.
    virtual bool commit(const Fence& fence, const Change& change, const Stop& stop) = 0;

    /// The first entries that `cursor` has not passed, all from one snapshot and all durable.
    virtual Page read(const Cursor& cursor, const Budget& budget, const Stop& stop) = 0;

    virtual HeldSummary summarize_held(ReaderId reader, std::size_t lane_limit, const Stop& stop) = 0;

    /// Those of `lanes` that have held messages.
    virtual std::vector<LaneId> held(ReaderId reader, std::span<const LaneId> lanes, const Stop& stop) = 0;

    /// The messages of a topic's lanes whose head is due: lane after lane, longest due first, each in position order.
    virtual HeldPage due(ReaderId reader, std::string_view topic, const Budget& budget, const Stop& stop) = 0;

    /// Dead messages past `after`, in position order.
    virtual HeldPage dead(ReaderId reader, Position after, const Budget& budget, const Stop& stop) = 0;

    /// Held messages past `after`, or from the first: lane after lane in an order of the backend's own, each in
    /// position order.
    virtual HeldPage queued(ReaderId reader, std::optional<Release> after, const Budget& budget, const Stop& stop) = 0;

    /// Replays (due now, with no attempts spent) or deletes those of `positions` that are dead, and counts them.
    virtual std::size_t resolve(ReaderId reader, std::span<const Position> positions, Remedy remedy,
                                const Stop& stop) = 0;

    /// Moves due messages into the log atomically, by due time and then in the order scheduled.
    virtual Promotion promote(const Budget& budget, const Stop& stop) = 0;

    /// In the order that they will be moved.
    virtual Page scheduled(const ScheduledQuery& query, const Budget& budget, const Stop& stop) = 0;

    /// Deletes those that have not been moved yet, and counts them.
    virtual std::size_t unschedule(std::span<const Uuid> ids, const Stop& stop) = 0;

    /// Deletes log entries and counts them. Deletes none if the revision or timeline is no longer that of `seen`.
    virtual std::size_t erase(const Catalog& seen, const Ranges& positions, const Stop& stop) = 0;

    /// Deletes up to `limit` items of side data that have expired, such as deduplication keys, and counts them.
    virtual std::size_t expire(std::size_t limit, const Stop& stop) = 0;

    /// For a store with an inbox: deletes up to `limit` entries made before that time, and counts them.
    virtual std::size_t expire_inbox(Timestamp /*before*/, std::size_t /*limit*/, const Stop& /*stop*/) { return 0; }

    /// Mends the store's own inconsistencies, and counts them.
    virtual std::size_t repair(const Stop& stop) = 0;

    virtual std::vector<Finding> check_durability(const Stop& stop) = 0;

    virtual StoreStats stats(const Stop& stop) = 0;

    /// How many more bytes fit before the store counts as full. Absent if it has no limit, or cannot tell.
    virtual std::optional<std::size_t> room(const Stop& /*stop*/) { return std::nullopt; }

    /// What else is wrong with how the store is set up or used.
    virtual std::vector<Finding> examine(const Stop& /*stop*/) { return {}; }

    /// How long finished messages stay unless the options say.
    [[nodiscard]] virtual Duration default_retention() const { return std::chrono::hours{24}; }

    /// What an operator should know about right now. Does no I/O.
    [[nodiscard]] virtual std::vector<std::string> troubles() const = 0;
};

}  // namespace outbox
