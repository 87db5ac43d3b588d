#pragma once

#include <outbox/redis/options.hpp>
#include <outbox/spi/backend.hpp>

#include <memory>

namespace outbox {

/// The store in Redis, on connections of its own. All its keys share one hash tag.
class RedisBackend final : public OutboxBackend {
public:
    /// Connects only when first used. Throws `ConfigError`.
    explicit RedisBackend(RedisOptions options);
    ~RedisBackend() override;

    void prepare(const Stop& stop) override;
    void listen(const std::function<void(Notification)>& announce, Logger& logger, const Stop& stop) override;
    Catalog read_catalog(const Stop& stop) override;
    bool swap_readers(const Catalog& seen, std::span<const NewReader> add, std::span<const ReaderId> remove,
                      const Stop& stop) override;
    bool set_retentions(const Catalog& seen, const Retentions& retentions, const Stop& stop) override;
    std::vector<Lease> renew_leases(const Claim& claim, const Stop& stop) override;
    std::optional<Loaded> load(const Lease& lease, const Stop& stop) override;
    bool commit(const Fence& fence, const Change& change, const Stop& stop) override;
    Page read(const Cursor& cursor, const Budget& budget, const Stop& stop) override;
    HeldSummary summarize_held(ReaderId reader, std::size_t lane_limit, const Stop& stop) override;
    std::vector<LaneId> find_held_lanes(ReaderId reader, std::span<const LaneId> lanes, const Stop& stop) override;
    HeldPage read_due(ReaderId reader, const DueQuery& query, const Budget& budget, const Stop& stop) override;
    HeldPage read_dead(ReaderId reader, Position after, const Budget& budget, const Stop& stop) override;
    std::size_t resolve(ReaderId reader, std::span<const Resolution> messages, Remedy remedy,
                        const Stop& stop) override;
    bool amend(const Catalog& seen, std::span<const Amendment> amendments, const Stop& stop) override;
    HeldPage read_held(ReaderId reader, std::optional<Release> after, const Budget& budget, const Stop& stop) override;
    Promotion promote(const Budget& budget, const Stop& stop) override;
    Page read_scheduled(const ScheduledQuery& query, const Budget& budget, const Stop& stop) override;
    std::size_t unschedule(std::span<const HistoryRecord> records, const Stop& stop) override;
    Bookmarks read_bookmarks(const std::string& source, const Stop& stop) override;
    std::optional<std::size_t> receive(const ReceivedBatch& batch, const Stop& stop) override;
    void record(std::span<const HistoryRecord> records, const Stop& stop) override;
    std::vector<HistoryRecord> read_history(const HistoryQuery& query, const Stop& stop) override;
    std::size_t expire_history(HistoryPart part, Timestamp before, std::size_t limit, const Stop& stop) override;
    StoreStats read_stats(const Stop& stop) override;
    Census take_census(const Stop& stop) override;
    std::optional<std::size_t> measure_room(const Stop& stop) override;
    std::size_t erase(const Catalog& seen, const Ranges& positions, const Stop& stop) override;
    std::size_t expire(std::size_t limit, const Stop& stop) override;
    std::size_t repair(const Stop& stop) override;
    std::vector<Finding> check_durability(const Stop& stop) override;
    [[nodiscard]] Duration default_retention() const override { return std::chrono::hours{1}; }
    [[nodiscard]] std::vector<std::string> list_troubles() const override;

private:
    struct Parts;
    std::unique_ptr<Parts> parts_;
};

}  // namespace outbox
