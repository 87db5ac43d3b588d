#pragma once

#include <outbox/spi/catalog.hpp>
#include <outbox/spi/census.hpp>
#include <outbox/spi/checkpoint.hpp>
#include <outbox/spi/finding.hpp>
#include <outbox/spi/held.hpp>
#include <outbox/spi/history.hpp>
#include <outbox/spi/lease.hpp>
#include <outbox/spi/page.hpp>
#include <outbox/spi/received.hpp>
#include <outbox/spi/schedule.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace outbox {

class Logger;

struct StoreStats {
    Timestamp now{};
    /// The highest position that has been given out.
    Position last_position = 0;
    std::uint64_t bytes = 0;
    /// Stops at `count_limit`, except in a `Snapshot`.
    std::size_t scheduled = 0;
    /// The inbox may have forgotten messages that were enqueued up to this time.
    std::optional<Timestamp> inbox_horizon{};
};

/// What a backend announces.
enum class Notification : std::uint8_t { log, held, leases, scheduled };

/// Keeps the readers and the retentions.
class CatalogStore {
public:
    /// Every reader, from one snapshot.
    virtual Catalog read_catalog(const std::stop_token& stop) = 0;

    /// Adds and removes readers, with their held sets. False if the revision or timeline is no longer that of `seen`.
    virtual bool swap_readers(const Catalog& seen, std::span<const NewReader> add, std::span<const ReaderId> remove,
                              const std::stop_token& stop) = 0;

    /// Raises the revision, and announces `leases`. False if the revision or timeline is no longer that of `seen`.
    virtual bool amend(const Catalog& seen, std::span<const Amendment> amendments, const std::stop_token& stop) = 0;

    /// Replaces the stored retentions and raises the revision. False if the revision or timeline is no longer that of
    /// `seen`.
    virtual bool set_retentions(const Catalog& seen, const Retentions& retentions, const std::stop_token& stop) = 0;

protected:
    ~CatalogStore() = default;
};

/// Keeps each reader's lease and checkpoint.
class ProgressStore {
public:
    /// One heartbeat. Returns the leases that the owner holds afterwards.
    virtual std::vector<Lease> renew_leases(const Claim& claim, const std::stop_token& stop) = 0;

    /// Refuses every earlier fence from now on. Absent if the lease has passed to another owner or timeline.
    virtual std::optional<Loaded> load(const Lease& lease, const std::stop_token& stop) = 0;

    /// False if fenced. After true, the next fence has the next serial.
    virtual bool commit(const Fence& fence, const Change& change, const std::stop_token& stop) = 0;

protected:
    ~ProgressStore() = default;
};

/// Keeps the committed messages.
class LogStore {
public:
    /// The first entries that `cursor` has not passed, all from one snapshot and all durable.
    virtual Page read(const Cursor& cursor, const Budget& budget, const std::stop_token& stop) = 0;

    /// Deletes log entries and counts them. Deletes none if the revision or timeline is no longer that of `seen`.
    virtual std::size_t erase(const Catalog& seen, const Ranges& positions, const std::stop_token& stop) = 0;

protected:
    ~LogStore() = default;
};

/// Reads each reader's held set, which `ProgressStore::commit` writes.
class HeldStore {
public:
    /// Which topics are held, and when each is due.
    virtual HeldSummary summarize_held(ReaderId reader, std::size_t lane_limit, const std::stop_token& stop) = 0;

    /// Those of `lanes` that have held messages.
    virtual std::vector<LaneId> find_held_lanes(ReaderId reader, std::span<const LaneId> lanes,
                                                const std::stop_token& stop) = 0;

    /// The messages of a topic's lanes whose head is due: lane after lane, longest due first, each in position order.
    virtual HeldPage read_due(ReaderId reader, const DueQuery& query, const Budget& budget,
                              const std::stop_token& stop) = 0;

    /// Dead messages past `after`, in position order.
    virtual HeldPage read_dead(ReaderId reader, Position after, const Budget& budget, const std::stop_token& stop) = 0;

    /// Held messages past `after`, or from the first: lane after lane in an order of the backend's own, each in
    /// position order.
    virtual HeldPage read_held(ReaderId reader, std::optional<Release> after, const Budget& budget,
                               const std::stop_token& stop) = 0;

    /// Applies the remedy, and counts the messages that it changed. Their records join the history atomically.
    virtual std::size_t resolve(ReaderId reader, std::span<const Resolution> messages, Remedy remedy,
                                const std::stop_token& stop) = 0;

protected:
    ~HeldStore() = default;
};

/// Keeps the messages that are not due yet.
class ScheduleStore {
public:
    /// Moves due messages into the log atomically, by due time and then in the order scheduled.
    virtual Promotion promote(const Budget& budget, const std::stop_token& stop) = 0;

    /// Scheduled messages, in the order that they will be moved.
    virtual Page read_scheduled(const ScheduledQuery& query, const Budget& budget, const std::stop_token& stop) = 0;

    /// Deletes the messages with these records' ids that have not been moved yet, and counts them. Their records join
    /// the history atomically.
    virtual std::size_t unschedule(std::span<const HistoryRecord> records, const std::stop_token& stop) = 0;

protected:
    ~ScheduleStore() = default;
};

/// Takes in the records of sources.
class SourceStore {
public:
    virtual Bookmarks read_bookmarks(const std::string& source, const std::stop_token& stop) = 0;

    /// Moves the bookmarks and appends the entries that are no repeats, in order, all or nothing. Returns how many it
    /// appended, or nothing if a bookmark is not at its `from`. `StoreUpkeep::expire` deletes old fingerprints.
    virtual std::optional<std::size_t> receive(const ReceivedBatch& batch, const std::stop_token& stop) = 0;

protected:
    ~SourceStore() = default;
};

/// Keeps the history.
class HistoryStore {
public:
    virtual void record(std::span<const HistoryRecord> records, const std::stop_token& stop) = 0;

    /// Newest first.
    virtual std::vector<HistoryRecord> read_history(const HistoryQuery& query, const std::stop_token& stop) = 0;

    /// Deletes up to `limit` records from before that time, and counts them.
    virtual std::size_t expire_history(HistoryPart part, Timestamp before, std::size_t limit,
                                       const std::stop_token& stop) = 0;

protected:
    ~HistoryStore() = default;
};

/// Cleans, mends and checks the store.
class StoreUpkeep {
public:
    /// Deletes about `limit` items at most of side data that have expired, such as deduplication keys, and counts them.
    virtual std::size_t expire(std::size_t limit, const std::stop_token& stop) = 0;

    /// For a store with an inbox: deletes up to `limit` entries made before that time, and counts them.
    virtual std::size_t expire_inbox(Timestamp /*before*/, std::size_t /*limit*/, const std::stop_token& /*stop*/) {
        return 0;
    }

    /// Mends the store's own inconsistencies, and counts them.
    virtual std::size_t repair(const std::stop_token& stop) = 0;

    /// The settings by which the store could lose what it has acknowledged.
    virtual std::vector<Finding> check_durability(const std::stop_token& stop) = 0;

    /// What is wrong with how the store is set up or used, apart from its durability.
    virtual std::vector<Finding> examine(const std::stop_token& /*stop*/) { return {}; }

    virtual StoreStats read_stats(const std::stop_token& stop) = 0;

    /// Takes a fraction of a second at any size, so it estimates large numbers. Reads no body.
    virtual Census take_census(const std::stop_token& stop) = 0;

    /// How many more bytes fit before the store counts as full. Absent if it has no limit, or cannot tell.
    virtual std::optional<std::size_t> measure_room(const std::stop_token& /*stop*/) { return std::nullopt; }

    /// How long finished messages stay if the options set no retention.
    [[nodiscard]] virtual Duration default_retention() const { return std::chrono::hours{24}; }

    /// What an operator should know about right now. Does no I/O.
    [[nodiscard]] virtual std::vector<std::string> list_troubles() const = 0;

protected:
    ~StoreUpkeep() = default;
};

/// A store, in all its roles. It keeps state and applies changes atomically. The engine decides what to deliver, retry
/// or purge.
///
/// Any call may come from any thread, does a bounded amount of work, and throws `StoreError` if it fails or `stop` is
/// requested. Leases and due times go by the store's clock.
class OutboxBackend : public CatalogStore,
                      public ProgressStore,
                      public LogStore,
                      public HeldStore,
                      public ScheduleStore,
                      public SourceStore,
                      public HistoryStore,
                      public StoreUpkeep {
public:
    using Stop = std::stop_token;

    OutboxBackend() = default;
    OutboxBackend(const OutboxBackend&) = delete;
    OutboxBackend& operator=(const OutboxBackend&) = delete;
    virtual ~OutboxBackend() = default;

    /// Migrates the store if that is allowed, and checks that this release may run on it. A backend on which this has
    /// not been called never migrates.
    virtual void prepare(const Stop& stop) = 0;

    /// Calls `announce` as things change, until `stop`. A notification can be lost; the poller makes up for that.
    virtual void listen(const std::function<void(Notification)>& announce, Logger& logger, const Stop& stop) = 0;
};

}  // namespace outbox
