#pragma once

#include <outbox/spi/backend.hpp>

#include <deque>
#include <functional>
#include <utility>

namespace simulation {

/// One process's way to the store: the world goes on during every call, and any call can fail at either end.
class FaultyBackend : public outbox::OutboxBackend {
public:
    struct Network {
        /// Before a request arrives and before its answer does. Throws to lose it.
        std::function<void()> travel;
        /// May keep a request for later, and says whether it has.
        std::function<bool(std::function<void()>)> delay;
    };

    FaultyBackend(OutboxBackend& store, Network network) : store_{store}, network_{std::move(network)} {}

    void prepare(const Stop& /*stop*/) override {}
    void listen(const std::function<void(outbox::Notification)>& /*announce*/, outbox::Logger& /*logger*/,
                const Stop& /*stop*/) override {}
    outbox::Catalog read_catalog(const Stop& stop) override { return call(&OutboxBackend::read_catalog, stop); }

    bool swap_readers(const outbox::Catalog& seen, std::span<const outbox::NewReader> add,
                      std::span<const outbox::ReaderId> remove, const Stop& stop) override {
        return call(&OutboxBackend::swap_readers, seen, add, remove, stop);
    }

    bool set_retentions(const outbox::Catalog& seen, const outbox::Retentions& retentions,
                        const Stop& /*stop*/) override {
        return write(&OutboxBackend::set_retentions, seen, retentions);
    }

    std::optional<std::size_t> measure_room(const Stop& stop) override {
        return call(&OutboxBackend::measure_room, stop);
    }

    std::vector<outbox::Lease> renew_leases(const outbox::Claim& claim, const Stop& /*stop*/) override {
        return write(&OutboxBackend::renew_leases, claim);
    }

    std::optional<outbox::Loaded> load(const outbox::Lease& lease, const Stop& /*stop*/) override {
        return write(&OutboxBackend::load, lease);
    }

    bool commit(const outbox::Fence& fence, const outbox::Change& change, const Stop& /*stop*/) override {
        return write(&OutboxBackend::commit, fence, change);
    }

    outbox::Page read(const outbox::Cursor& cursor, const outbox::Budget& budget, const Stop& stop) override {
        return call(&OutboxBackend::read, cursor, budget, stop);
    }

    /// With so few lanes the relay would otherwise never have to ask which are held.
    outbox::HeldSummary summarize_held(outbox::ReaderId reader, std::size_t /*lane_limit*/, const Stop& stop) override {
        return call(&OutboxBackend::summarize_held, reader, 2U, stop);
    }

    std::vector<outbox::LaneId> find_held_lanes(outbox::ReaderId reader, std::span<const outbox::LaneId> lanes,
                                                const Stop& stop) override {
        return call(&OutboxBackend::find_held_lanes, reader, lanes, stop);
    }

    outbox::HeldPage read_due(outbox::ReaderId reader, const outbox::DueQuery& query, const outbox::Budget& budget,
                              const Stop& stop) override {
        return call(&OutboxBackend::read_due, reader, query, budget, stop);
    }

    outbox::HeldPage read_dead(outbox::ReaderId reader, outbox::Position after, const outbox::Budget& budget,
                               const Stop& stop) override {
        return call(&OutboxBackend::read_dead, reader, after, budget, stop);
    }

    std::size_t resolve(outbox::ReaderId reader, std::span<const outbox::Resolution> messages, outbox::Remedy remedy,
                        const Stop& stop) override {
        return call(&OutboxBackend::resolve, reader, messages, remedy, stop);
    }

    std::size_t erase(const outbox::Catalog& seen, const outbox::Ranges& positions, const Stop& /*stop*/) override {
        return write(&OutboxBackend::erase, seen, positions);
    }

    bool amend(const outbox::Catalog& seen, std::span<const outbox::Amendment> amendments, const Stop& stop) override {
        return call(&OutboxBackend::amend, seen, amendments, stop);
    }
    outbox::HeldPage read_held(outbox::ReaderId reader, std::optional<outbox::Release> after,
                               const outbox::Budget& budget, const Stop& stop) override {
        return call(&OutboxBackend::read_held, reader, after, budget, stop);
    }
    outbox::Promotion promote(const outbox::Budget& budget, const Stop& /*stop*/) override {
        return write(&OutboxBackend::promote, budget);
    }
    outbox::Page read_scheduled(const outbox::ScheduledQuery& query, const outbox::Budget& budget,
                                const Stop& stop) override {
        return call(&OutboxBackend::read_scheduled, query, budget, stop);
    }
    std::size_t unschedule(std::span<const outbox::HistoryRecord> records, const Stop& stop) override {
        return call(&OutboxBackend::unschedule, records, stop);
    }
    outbox::Bookmarks read_bookmarks(const std::string& source, const Stop& stop) override {
        return call(&OutboxBackend::read_bookmarks, source, stop);
    }
    /// A request that lands late must own what its entries view.
    std::optional<std::size_t> receive(const outbox::ReceivedBatch& batch, const Stop& /*stop*/) override {
        auto copy = batch;
        const auto bytes = std::make_shared<std::deque<std::string>>();
        const auto keep = [&](std::string_view& view) { view = bytes->emplace_back(view); };
        for (auto& [entry, fingerprint] : copy.items) {
            keep(entry.topic);
            keep(entry.headers);
            if (entry.key) keep(*entry.key);
            if (entry.payload) keep(*entry.payload);
        }
        if (network_.delay([&store = store_, copy, bytes] { store.receive(copy, {}); }))
            throw outbox::StoreError{"timed out"};
        return call(&OutboxBackend::receive, batch, Stop{});
    }
    outbox::StoreStats read_stats(const Stop& stop) override { return call(&OutboxBackend::read_stats, stop); }
    std::size_t expire(std::size_t limit, const Stop& stop) override {
        return call(&OutboxBackend::expire, limit, stop);
    }
    void record(std::span<const outbox::HistoryRecord> records, const Stop& stop) override {
        network_.travel();
        store_.record(records, stop);
        network_.travel();
    }
    std::vector<outbox::HistoryRecord> read_history(const outbox::HistoryQuery& query, const Stop& stop) override {
        return call(&OutboxBackend::read_history, query, stop);
    }
    std::size_t expire_history(outbox::HistoryPart part, outbox::Timestamp before, std::size_t limit,
                               const Stop& stop) override {
        return call(&OutboxBackend::expire_history, part, before, limit, stop);
    }
    outbox::Census take_census(const Stop& stop) override { return call(&OutboxBackend::take_census, stop); }
    std::size_t repair(const Stop& stop) override { return call(&OutboxBackend::repair, stop); }
    std::vector<outbox::Finding> check_durability(const Stop& /*stop*/) override { return {}; }
    [[nodiscard]] outbox::Duration default_retention() const override { return {}; }
    [[nodiscard]] std::vector<std::string> list_troubles() const override { return {}; }

private:
    template <class Result, class Role, class... Parameters, class... Arguments>
    Result call(Result (Role::*method)(Parameters...), const Arguments&... arguments) {
        network_.travel();
        auto result = (store_.*method)(arguments...);
        network_.travel();
        return result;
    }

    /// A write that was given up on can still land, long after.
    template <class Result, class Role, class... Parameters, class... Arguments>
    Result write(Result (Role::*method)(Parameters...), const Arguments&... arguments) {
        if (network_.delay([&store = store_, method, arguments...] { (store.*method)(arguments..., {}); })) {
            throw outbox::StoreError{"timed out"};
        }
        return call(method, arguments..., Stop{});
    }

    OutboxBackend& store_;
    Network network_;
};

}  // namespace simulation
