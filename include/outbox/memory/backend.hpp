#pragma once

#include <outbox/memory/transaction.hpp>

#include <algorithm>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

namespace outbox {

/// A store in this process's memory, for tests. Use it as `MemoryBackend`. Like a database, it gives out positions at
/// enqueue and shows them at commit, so transactions can commit out of order. It favours clarity over speed.
///
/// It is a template only so that a service which does not use it does not compile it. An optimiser would otherwise
/// treat it as the likely target of every call to a store.
template <class = void>
class BasicMemoryBackend : public OutboxBackend {
public:
    class Transaction : public MemoryTransaction {
    public:
        explicit Transaction(BasicMemoryBackend& store) : MemoryTransaction{store.state_} {}
    };

    explicit BasicMemoryBackend(std::shared_ptr<Clock> clock = std::make_shared<Clock>()) : state_{std::move(clock)} {}

    /// In a transaction of its own.
    Uuid enqueue(Message message) {
        Transaction transaction{*this};
        const auto id = transaction.enqueue(std::move(message));
        transaction.commit();
        return id;
    }

    Uuid schedule(const Deadline& deadline) {
        Transaction transaction{*this};
        const auto id = transaction.schedule(deadline);
        transaction.commit();
        return id;
    }

    /// Starts a new timeline and loses nothing, like a planned switchover.
    void switch_over() {
        const auto lock = enter({});
        ++state_.timeline;
    }

    /// Loses all that it holds, like a server that restarts on an empty disk. No transaction may be open.
    void wipe() {
        const auto lock = enter({});
        ++state_.timeline;
        static_cast<detail::MemoryContents&>(state_) = {};
    }

    void prepare(const Stop& /*stop*/) override {}

    void listen(const std::function<void(Notification)>& announce, Logger& /*logger*/, const Stop& stop) override {
        std::unique_lock lock{state_.mutex};
        const auto pending = state_.listeners.insert(
            state_.listeners.end(),
            std::set{Notification::log, Notification::held, Notification::leases, Notification::scheduled});
        while (state_.notified.wait(lock, stop, [&] { return !pending->empty(); }) && !stop.stop_requested()) {
            const auto all = std::exchange(*pending, {});
            lock.unlock();
            for (const auto notification : all) announce(notification);
            lock.lock();
        }
        state_.listeners.erase(pending);
    }

    Catalog read_catalog(const Stop& stop) override {
        const auto lock = enter(stop);
        Catalog catalog{.revision = state_.revision,
                        .timeline = state_.timeline,
                        .overdue = std::max(-state_.timers.next_in(now()).value_or(Duration{}), Duration{}),
                        .retentions = state_.retentions,
                        .last_removal = state_.last_removal};
        for (const auto& [id, stored] : state_.readers) catalog.readers.push_back(stored.state(now()));
        catalog.sort();
        return catalog;
    }

    bool swap_readers(const Catalog& seen, std::span<const NewReader> add, std::span<const ReaderId> remove,
                      const Stop& stop) override {
        const auto lock = enter(stop);
        if (!raise_revision(seen)) return false;
        if (!remove.empty()) state_.last_removal = std::max(now(), state_.last_removal + Duration{1});
        for (const auto id : remove) state_.readers.erase(id);
        for (const auto& [reader, cursor, paused] : add)
            state_.readers.emplace(reader.id,
                                   detail::MemoryReader{.reader = reader, .checkpoint = {cursor}, .paused = paused});
        return true;
    }

    bool amend(const Catalog& seen, std::span<const Amendment> amendments, const Stop& stop) override {
        const auto lock = enter(stop);
        if (!raise_revision(seen)) return false;
        for (const auto& amendment : amendments) state_.readers.at(amendment.reader).amend(amendment, now());
        state_.notify(Notification::leases);
        return true;
    }

    bool set_retentions(const Catalog& seen, const Retentions& retentions, const Stop& stop) override {
        const auto lock = enter(stop);
        if (!raise_revision(seen)) return false;
        state_.retentions = retentions;
        return true;
    }

    std::vector<Lease> renew_leases(const Claim& claim, const Stop& stop) override {
        const auto lock = enter(stop);
        std::vector<Lease> leases;
        for (auto& [id, stored] : state_.readers) {
            if (stored.renew(claim, now())) {
                leases.push_back({.reader = id, .epoch = stored.epoch, .timeline = state_.timeline});
            } else if (stored.owner == claim.owner) {
                stored.release();
                state_.notify(Notification::leases);
            }
        }
        return leases;
    }

    std::optional<Loaded> load(const Lease& lease, const Stop& stop) override {
        const auto lock = enter(stop);
        auto* stored = leased(lease);
        if (stored == nullptr) return std::nullopt;
        return Loaded{{lease, ++stored->serial}, stored->checkpoint};
    }

    bool commit(const Fence& fence, const Change& change, const Stop& stop) override {
        const auto lock = enter(stop);
        auto* stored = leased(fence.lease);
        if (stored == nullptr || stored->serial != fence.serial) return false;
        stored->held.apply(change, state_.log, now());
        stored->checkpoint = change.checkpoint;
        ++stored->serial;
        return true;
    }

    Page read(const Cursor& cursor, const Budget& budget, const Stop& stop) override {
        const auto lock = enter(stop);
        auto page = state_.log.read(cursor, budget);
        page.read_at = now();
        page.timeline = state_.timeline;
        return page;
    }

    std::size_t erase(const Catalog& seen, const Ranges& positions, const Stop& stop) override {
        const auto lock = enter(stop);
        return unchanged(seen) ? state_.log.erase(positions) : 0;
    }

    HeldSummary summarize_held(ReaderId reader, std::size_t lane_limit, const Stop& stop) override {
        const auto lock = enter(stop);
        return find(reader).held.summarize(lane_limit, now());
    }

    std::vector<LaneId> find_held_lanes(ReaderId reader, std::span<const LaneId> lanes, const Stop& stop) override {
        const auto lock = enter(stop);
        return find(reader).held.find_lanes(lanes);
    }

    HeldPage read_due(ReaderId reader, const DueQuery& query, const Budget& budget, const Stop& stop) override {
        const auto lock = enter(stop);
        return find(reader).held.read_due(query, budget, now());
    }

    HeldPage read_dead(ReaderId reader, Position after, const Budget& budget, const Stop& stop) override {
        const auto lock = enter(stop);
        return find(reader).held.read_dead(after, budget, now());
    }

    HeldPage read_held(ReaderId reader, std::optional<Release> after, const Budget& budget, const Stop& stop) override {
        const auto lock = enter(stop);
        return find(reader).held.read_all(after, budget, now());
    }

    std::size_t resolve(ReaderId reader, std::span<const Resolution> messages, Remedy remedy,
                        const Stop& stop) override {
        const auto lock = enter(stop);
        state_.notify(Notification::held);
        std::size_t count = 0;
        for (const auto& [position, lane, record] : messages) {
            if (!find(reader).held.resolve(position, remedy, now())) continue;
            state_.history.add(record, now());
            ++count;
        }
        return count;
    }

    Promotion promote(const Budget& budget, const Stop& stop) override {
        const auto lock = enter(stop);
        Promotion promotion;
        for (auto& row : state_.timers.take_due(now(), budget)) {
            row.enqueued_at = now();
            if (row.message.topic.starts_with(deadline_topic_prefix))
                promotion.deadline_topics.push_back(row.message.topic);
            state_.log.end(state_.log.begin(std::move(row)), true);
            ++promotion.moved;
        }
        if (promotion.moved > 0) state_.notify(Notification::log);
        promotion.look_again = state_.timers.next_in(now());
        // What is left overdue is held by an open transaction.
        if (promotion.moved == 0 && promotion.look_again && *promotion.look_again <= Duration{})
            promotion.look_again = std::chrono::milliseconds{20};
        return promotion;
    }

    Page read_scheduled(const ScheduledQuery& query, const Budget& budget, const Stop& stop) override {
        const auto lock = enter(stop);
        return state_.timers.page(query, budget);
    }

    std::size_t unschedule(std::span<const HistoryRecord> records, const Stop& stop) override {
        const auto lock = enter(stop);
        std::vector<const HistoryRecord*> done;
        const auto chosen = [&](const auto& row) {
            const auto found = std::ranges::find(records, row.id, &HistoryRecord::id);
            if (found != records.end()) done.push_back(&*found);
            return found != records.end();
        };
        state_.timers.change(chosen, std::nullopt, this);
        state_.timers.end(this, true);
        for (const auto* record : done) state_.history.add(*record, now());
        return done.size();
    }

    void record(std::span<const HistoryRecord> records, const Stop& stop) override {
        const auto lock = enter(stop);
        for (const auto& one : records) state_.history.add(one, now());
    }

    std::vector<HistoryRecord> read_history(const HistoryQuery& query, const Stop& stop) override {
        const auto lock = enter(stop);
        return state_.history.read(query);
    }

    std::size_t expire_history(HistoryPart part, Timestamp before, std::size_t limit, const Stop& stop) override {
        const auto lock = enter(stop);
        return state_.history.expire(part, before, limit);
    }

    Bookmarks read_bookmarks(const std::string& source, const Stop& stop) override {
        const auto lock = enter(stop);
        return state_.bookmarks[source];
    }

    std::optional<std::size_t> receive(const ReceivedBatch& batch, const Stop& stop) override {
        const auto lock = enter(stop);
        auto& bookmarks = state_.bookmarks[batch.source];
        for (const auto& [partition, from, to] : batch.moves) {
            if ((bookmarks.contains(partition) ? bookmarks.at(partition) : "") != from) return std::nullopt;
        }
        for (const auto& [partition, from, to] : batch.moves) bookmarks[partition] = to;
        std::size_t count = 0;
        for (const auto& [entry, fingerprint] : batch.items) {
            if (fingerprint) {
                auto& first = state_.dedup[{std::string{spi::received_prefix}, fingerprint->text()}];
                if (first.expires_at > now()) continue;
                first.expires_at = now() + batch.window;
            }
            const auto row = state_.log.begin({.id = entry.id,
                                               .enqueued_at = now(),
                                               .message = entry.message(),
                                               .headers = std::string{entry.headers}});
            state_.log.end(row, true);
            ++count;
        }
        if (count > 0) state_.notify(Notification::log);
        return count;
    }

    std::size_t expire(std::size_t limit, const Stop& stop) override {
        const auto lock = enter(stop);
        std::size_t count = 0;
        return std::erase_if(state_.dedup, [&](const auto& item) {
            return item.second.writer == nullptr && item.second.expires_at <= now() && count++ < limit;
        });
    }

    StoreStats read_stats(const Stop& stop) override {
        const auto lock = enter(stop);
        return {.now = now(),
                .last_position = state_.log.last_position(),
                .bytes = state_.log.bytes(),
                .scheduled = state_.timers.page({}, {count_limit, SIZE_MAX}).entries.size()};
    }

    Census take_census(const Stop& stop) override {
        const auto lock = enter(stop);
        Census census{.scheduled = std::ssize(state_.timers.page({}, {SIZE_MAX, SIZE_MAX}).entries)};
        for (const auto& [id, stored] : state_.readers) stored.held.count(id, census.held);
        return census;
    }

    std::size_t repair(const Stop& /*stop*/) override { return 0; }
    std::vector<Finding> check_durability(const Stop& /*stop*/) override { return {}; }
    [[nodiscard]] std::vector<std::string> list_troubles() const override { return {}; }

protected:
    /// Lets a subclass name its base as it would any other.
    using MemoryBackend = BasicMemoryBackend;

private:
    [[nodiscard]] Timestamp now() const { return state_.now(); }

    std::unique_lock<util::FairMutex> enter(const Stop& stop) {
        if (stop.stop_requested()) throw StoreError{"interrupted by a stop"};
        return std::unique_lock{state_.mutex};
    }

    [[nodiscard]] bool unchanged(const Catalog& seen) const {
        return seen.revision == state_.revision && seen.timeline == state_.timeline;
    }

    bool raise_revision(const Catalog& seen) {
        if (!unchanged(seen)) return false;
        ++state_.revision;
        return true;
    }

    /// A reader that was removed holds nothing.
    detail::MemoryReader& find(ReaderId id) {
        const auto found = state_.readers.find(id);
        return found == state_.readers.end() ? removed_ : found->second;
    }

    /// Null if the lease is no longer valid.
    detail::MemoryReader* leased(const Lease& lease) {
        auto& stored = find(lease.reader);
        const bool valid = !stored.owner.empty() && stored.epoch == lease.epoch && lease.timeline == state_.timeline;
        return valid ? &stored : nullptr;
    }

    detail::MemoryState state_;
    detail::MemoryReader removed_;
};

using MemoryBackend = BasicMemoryBackend<>;

}  // namespace outbox
