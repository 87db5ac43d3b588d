#pragma once

#include <outbox/spi/backend.hpp>

#include <memory>
#include <utility>

namespace outbox::config {

/// Passes every call on to a store, except `prepare`. A backend migrates only in or after `prepare`, so no caller can
/// make this one migrate.
class NonMigratingBackend final : public OutboxBackend {
public:
    using Check = std::function<void(const Stop&)>;

    /// `check_schema` may be null.
    NonMigratingBackend(std::shared_ptr<OutboxBackend> store, Check check_schema)
        : store_{std::move(store)}, check_schema_{std::move(check_schema)} {}

    void prepare(const Stop& stop) override {
        if (check_schema_) check_schema_(stop);
    }

    Catalog read_catalog(const Stop& stop) override { return store_->read_catalog(stop); }
    bool swap_readers(const Catalog& seen, std::span<const NewReader> add, std::span<const ReaderId> remove,
                      const Stop& stop) override {
        return store_->swap_readers(seen, add, remove, stop);
    }
    bool amend(const Catalog& seen, std::span<const Amendment> amendments, const Stop& stop) override {
        return store_->amend(seen, amendments, stop);
    }
    bool set_retentions(const Catalog& seen, const Retentions& retentions, const Stop& stop) override {
        return store_->set_retentions(seen, retentions, stop);
    }
    std::vector<Lease> renew_leases(const Claim& claim, const Stop& stop) override {
        return store_->renew_leases(claim, stop);
    }
    std::optional<Loaded> load(const Lease& lease, const Stop& stop) override { return store_->load(lease, stop); }
    bool commit(const Fence& fence, const Change& change, const Stop& stop) override {
        return store_->commit(fence, change, stop);
    }
    Page read(const Cursor& cursor, const Budget& budget, const Stop& stop) override {
        return store_->read(cursor, budget, stop);
    }
    std::size_t erase(const Catalog& seen, const Ranges& positions, const Stop& stop) override {
        return store_->erase(seen, positions, stop);
    }
    HeldSummary summarize_held(ReaderId reader, std::size_t lane_limit, const Stop& stop) override {
        return store_->summarize_held(reader, lane_limit, stop);
    }
    std::vector<LaneId> find_held_lanes(ReaderId reader, std::span<const LaneId> lanes, const Stop& stop) override {
        return store_->find_held_lanes(reader, lanes, stop);
    }
    HeldPage read_due(ReaderId reader, const DueQuery& query, const Budget& budget, const Stop& stop) override {
        return store_->read_due(reader, query, budget, stop);
    }
    HeldPage read_dead(ReaderId reader, Position after, const Budget& budget, const Stop& stop) override {
        return store_->read_dead(reader, after, budget, stop);
    }
    HeldPage read_held(ReaderId reader, std::optional<Release> after, const Budget& budget, const Stop& stop) override {
        return store_->read_held(reader, after, budget, stop);
    }
    std::size_t resolve(ReaderId reader, std::span<const Resolution> messages, Remedy remedy,
                        const Stop& stop) override {
        return store_->resolve(reader, messages, remedy, stop);
    }
    Promotion promote(const Budget& budget, const Stop& stop) override { return store_->promote(budget, stop); }
    Page read_scheduled(const ScheduledQuery& query, const Budget& budget, const Stop& stop) override {
        return store_->read_scheduled(query, budget, stop);
    }
    std::size_t unschedule(std::span<const HistoryRecord> records, const Stop& stop) override {
        return store_->unschedule(records, stop);
    }
    Bookmarks read_bookmarks(const std::string& source, const Stop& stop) override {
        return store_->read_bookmarks(source, stop);
    }
    std::optional<std::size_t> receive(const ReceivedBatch& batch, const Stop& stop) override {
        return store_->receive(batch, stop);
    }
    std::size_t expire(std::size_t limit, const Stop& stop) override { return store_->expire(limit, stop); }
    std::size_t expire_inbox(Timestamp before, std::size_t limit, const Stop& stop) override {
        return store_->expire_inbox(before, limit, stop);
    }
    void record(std::span<const HistoryRecord> records, const Stop& stop) override { store_->record(records, stop); }
    std::vector<HistoryRecord> read_history(const HistoryQuery& query, const Stop& stop) override {
        return store_->read_history(query, stop);
    }
    std::size_t expire_history(HistoryPart part, Timestamp before, std::size_t limit, const Stop& stop) override {
        return store_->expire_history(part, before, limit, stop);
    }
    Census take_census(const Stop& stop) override { return store_->take_census(stop); }
    std::size_t repair(const Stop& stop) override { return store_->repair(stop); }
    std::vector<Finding> check_durability(const Stop& stop) override { return store_->check_durability(stop); }
    std::vector<Finding> examine(const Stop& stop) override { return store_->examine(stop); }
    StoreStats read_stats(const Stop& stop) override { return store_->read_stats(stop); }
    std::optional<std::size_t> measure_room(const Stop& stop) override { return store_->measure_room(stop); }
    [[nodiscard]] Duration default_retention() const override { return store_->default_retention(); }
    [[nodiscard]] std::vector<std::string> list_troubles() const override { return store_->list_troubles(); }
    void listen(const std::function<void(Notification)>& announce, Logger& logger, const Stop& stop) override {
        store_->listen(announce, logger, stop);
    }

private:
    std::shared_ptr<OutboxBackend> store_;
    Check check_schema_;
};

}  // namespace outbox::config
