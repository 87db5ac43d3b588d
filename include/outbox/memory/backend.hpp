#pragma once

#include <outbox/base/clock.hpp>
#include <outbox/memory/rows.hpp>
#include <outbox/memory/timers.hpp>
#include <outbox/message/intake.hpp>
#include <outbox/spi/backend.hpp>
#include <outbox/util/fair_mutex.hpp>

#include <algorithm>
#include <condition_variable>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <utility>

namespace outbox {

/// A store in this process's memory, for tests. Like a database, it gives out positions at enqueue and
/// shows them at commit, so transactions can commit out of order. It favours clarity over speed.
class MemoryBackend : public OutboxBackend {
    struct Dedup {
        Uuid id;
        Timestamp expires_at;
        /// Set until its transaction ends.
        const void* writer = nullptr;
    };

public:
    /// Rolls back unless committed. For one thread, and must not outlive its backend.
    class Transaction {
    public:
        explicit Transaction(MemoryBackend& store) : store_{store} {}
        Transaction(const Transaction&) = delete;
        Transaction& operator=(const Transaction&) = delete;
        ~Transaction() { end(false); }

        /// Where a database would wait for another open transaction with the same `dedup_key`, this throws.
        Uuid enqueue(Message message, Duration dedup_window = std::chrono::hours{24}) {
            validate(message);
            return add(std::move(message), dedup_window);
        }

        Uuid schedule(const Deadline& deadline) {
            return add(std::move(spi::Intake{}.accept({&deadline, 1}).front()), {});
        }

        /// True if it will never be sent. One that another open transaction is changing throws.
        bool cancel(const Uuid& id) {
            return change([&](const auto& row) { return row.id == id; }, std::nullopt) > 0;
        }

        /// Cancels the deadlines of that name, in one scope or in all, and counts them.
        std::size_t cancel_all(std::string_view name, const std::optional<Scope>& scope = {}) {
            spi::validate_deadline(name, scope);
            const auto chosen = [&](const detail::MemoryRow& row) {
                return spi::deadline_name_of(row.message) == name &&
                       (!scope || (row.message.topic == spi::topic_of(*scope) && row.message.key == scope->id));
            };
            return change(chosen, std::nullopt);
        }

        /// False if it is no longer scheduled.
        bool reschedule(const Uuid& id, const Due& due) {
            return change([&](const auto& row) { return row.id == id; }, due) > 0;
        }

        void commit() { end(true); }

    private:
        Uuid add(Message message, Duration dedup_window) {
            const std::scoped_lock lock{store_.mutex_};
            const auto id = Uuid::generate();
            if (message.dedup_key) {
                auto& first = store_.dedup_[{message.topic, *message.dedup_key}];
                if (first.writer != nullptr && first.writer != this) throw StoreError{"the dedup_key is in use"};
                if (first.expires_at > store_.now()) return first.id;
                first = {id, store_.now() + dedup_window, this};
                claimed_.push_back(&first);
            }
            detail::MemoryRow row{0, id, store_.now(), std::move(message), {}};
            encode_headers(row.message.headers, row.headers);
            if (row.message.due) {
                store_.timers_.add(row, row.message.due->from(store_.now()), this);
            } else {
                store_.uncommitted_.insert(row.position = ++store_.last_position_);
                rows_.push_back(std::make_shared<const detail::MemoryRow>(std::move(row)));
            }
            return id;
        }

        std::size_t change(const std::function<bool(const detail::MemoryRow&)>& chosen, const std::optional<Due>& due) {
            const std::scoped_lock lock{store_.mutex_};
            return store_.timers_.change(chosen, due ? std::optional{due->from(store_.now())} : std::nullopt, this);
        }

        void end(bool keep) {
            const std::scoped_lock lock{store_.mutex_};
            for (const auto& row : rows_) {
                store_.uncommitted_.erase(row->position);
                if (keep) store_.log_.emplace(row->position, row);
            }
            for (auto* first : std::exchange(claimed_, {}))
                *first = keep ? Dedup{first->id, first->expires_at} : Dedup{};
            if (keep && !rows_.empty()) store_.tell(Notification::log);
            if (store_.timers_.end(this, keep)) store_.tell(Notification::scheduled);
            rows_.clear();
        }

        MemoryBackend& store_;
        std::vector<std::shared_ptr<const detail::MemoryRow>> rows_;
        std::vector<Dedup*> claimed_;
    };

    explicit MemoryBackend(std::shared_ptr<Clock> clock = std::make_shared<Clock>()) : clock_{std::move(clock)} {}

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
        const std::scoped_lock lock{mutex_};
        ++timeline_;
    }

    /// Loses all that it holds, like a server that restarts on an empty disk. No transaction may be open.
    void wipe() {
        const std::scoped_lock lock{mutex_};
        ++timeline_;
        revision_ = last_position_ = 0;
        timers_ = {};
        log_.clear();
        dedup_.clear();
        readers_.clear();
        retentions_ = {};
        last_removal_ = {};
    }

    void prepare(const Stop& /*stop*/) override {}

    void listen(const std::function<void(Notification)>& announce, Logger& /*logger*/, const Stop& stop) override {
        std::unique_lock lock{mutex_};
        auto& inbox = inboxes_.emplace_back(
            std::set{Notification::log, Notification::held, Notification::leases, Notification::scheduled});
        while (told_.wait(lock, stop, [&] { return !inbox.empty(); }) && !stop.stop_requested()) {
            const auto all = std::exchange(inbox, {});
            lock.unlock();
            std::ranges::for_each(all, announce);
            lock.lock();
        }
        inboxes_.remove_if([&](const auto& other) { return &other == &inbox; });
    }

    Catalog read_catalog(const Stop& stop) override {
        const auto lock = enter(stop);
        Catalog catalog{.revision = revision_,
                        .timeline = timeline_,
                        .overdue = std::max(-timers_.next_in(now()).value_or(Duration{}), Duration{}),
                        .retentions = retentions_,
                        .last_removal = last_removal_};
        for (const auto& [id, stored] : readers_) {
            ReaderState state{.reader = stored.reader,
                              .cursor = stored.checkpoint.cursor,
                              .owner = stored.expires_at > now() ? stored.owner : "",
                              .parked = stored.checkpoint.parked,
                              .held_lanes = std::min(stored.lanes().size(), count_limit),
                              .paused = stored.paused,
                              .trouble = stored.expires_at > now() ? stored.trouble : ""};
            for (const auto& [candidate, until] : stored.candidates) {
                if (until > now()) state.candidates.push_back(candidate);
            }
            for (const auto& [position, held] : stored.held) {
                if (!held.due_at && state.dead < count_limit) ++state.dead;
            }
            catalog.readers.push_back(std::move(state));
        }
        catalog.sort();
        return catalog;
    }

    bool swap_readers(const Catalog& seen, std::span<const NewReader> add, std::span<const ReaderId> remove,
                      const Stop& stop) override {
        const auto lock = enter(stop);
        if (!raise_revision(seen)) return false;
        if (!remove.empty()) last_removal_ = std::max(now(), last_removal_ + Duration{1});
        for (const auto id : remove) readers_.erase(id);
        for (const auto& [reader, cursor, paused] : add)
            readers_.emplace(reader.id,
                             detail::MemoryReader{.reader = reader, .checkpoint = {cursor}, .paused = paused});
        return true;
    }

    bool amend(const Catalog& seen, std::span<const Amendment> amendments, const Stop& stop) override {
        const auto lock = enter(stop);
        if (!raise_revision(seen)) return false;
        for (const auto& [id, paused, cursor] : amendments) {
            auto& stored = readers_.at(id);
            stored.paused = paused;
            if (stored.expires_at <= now()) stored.release();
            if (cursor) stored.checkpoint = {*cursor, stored.checkpoint.parked};
        }
        tell(Notification::leases);
        return true;
    }

    bool set_retentions(const Catalog& seen, const Retentions& retentions, const Stop& stop) override {
        const auto lock = enter(stop);
        if (!raise_revision(seen)) return false;
        retentions_ = retentions;
        return true;
    }

    std::vector<Lease> renew_leases(const Claim& claim, const Stop& stop) override {
        const auto lock = enter(stop);
        std::vector<Lease> leases;
        for (auto& [id, stored] : readers_) {
            stored.candidates.erase(claim.owner);
            if (std::ranges::count(claim.candidate_for, id) > 0) stored.candidates[claim.owner] = now() + claim.ttl;
            const bool ours = stored.owner == claim.owner;
            if (std::ranges::count(claim.hold, id) > 0 && (ours || (stored.expires_at <= now() && !stored.paused))) {
                if (!ours) ++stored.epoch;
                stored.owner = claim.owner;
                stored.trouble = claim.troubles.contains(id) ? claim.troubles.at(id) : "";
                stored.expires_at = now() + claim.ttl;
                leases.push_back({id, stored.epoch, timeline_});
            } else if (ours) {
                stored.release();
                tell(Notification::leases);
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
        const auto at_hand = [&](const Hold& hold) {
            return log_.contains(hold.position) || stored->held.contains(hold.position);
        };
        if (!std::ranges::all_of(change.hold, at_hand))
            throw StoreError{"a message that was to be held is no longer in the log"};
        ++stored->serial;
        stored->checkpoint = change.checkpoint;
        for (const auto& release : change.release) stored->held.erase(release.position);
        for (const auto& hold : change.hold) {
            auto& held = stored->held[hold.position];
            if (!held.row) held.row = log_.at(hold.position);
            held.lane = hold.next_lane();
            held.due_at = hold.due_in ? std::optional{now() + *hold.due_in} : std::nullopt;
            held.state.attempts = hold.attempts;
            if (hold.reason.empty()) continue;
            if (held.state.reason.empty()) held.state.first_failed_at = now();
            held.state.reason = hold.reason;
            held.state.last_failed_at = now();
        }
        return true;
    }

    Page read(const Cursor& cursor, const Budget& budget, const Stop& stop) override {
        const auto lock = enter(stop);
        detail::PageFiller<Page> filler{budget};
        Page& page = filler.page;
        for (const auto [first, last] : cursor.remaining()) {
            for (auto at = log_.lower_bound(first); !page.truncated && at != log_.end() && at->first <= last; ++at) {
                filler.add(at->second);
            }
        }
        page.empty = page.absent(cursor) - Ranges::of({uncommitted_.begin(), uncommitted_.end()});
        page.read_at = now();
        page.timeline = timeline_;
        return std::move(page);
    }

    HeldSummary summarize_held(ReaderId reader, std::size_t lane_limit, const Stop& stop) override {
        const auto lock = enter(stop);
        std::map<std::string, std::optional<Duration>> topics;
        std::vector<LaneId> lanes;
        for (const auto& [lane, queue] : find(reader).lanes()) {
            lanes.push_back(lane);
            auto& due_in = topics[queue.front()->row->message.topic];
            if (const auto due_at = queue.front()->due_at) {
                due_in = std::min(due_in.value_or(Duration::max()), *due_at - now());
            }
        }
        HeldSummary summary;
        for (const auto& [topic, due_in] : topics) summary.topics.push_back({topic, due_in});
        if (lanes.size() <= lane_limit) summary.lanes = std::move(lanes);
        return summary;
    }

    std::vector<LaneId> find_held_lanes(ReaderId reader, std::span<const LaneId> lanes, const Stop& stop) override {
        const auto lock = enter(stop);
        std::vector<LaneId> found{lanes.begin(), lanes.end()};
        std::erase_if(found, [all = find(reader).lanes()](LaneId lane) { return !all.contains(lane); });
        return found;
    }

    HeldPage read_due(ReaderId reader, std::string_view topic, const Budget& budget, const Stop& stop) override {
        const auto lock = enter(stop);
        std::multimap<Timestamp, std::vector<const detail::MemoryHeld*>> queues;
        for (const auto& [lane, queue] : find(reader).lanes()) {
            const auto due_at = queue.front()->due_at;
            if (queue.front()->row->message.topic == topic && due_at && *due_at <= now())
                queues.emplace(*due_at, queue);
        }
        detail::PageFiller<HeldPage> filler{budget};
        for (const auto& [due_at, queue] : queues) {
            for (const auto* held : queue) {
                if (!filler.add(*held, now())) return std::move(filler.page);
            }
        }
        return std::move(filler.page);
    }

    HeldPage read_dead(ReaderId reader, Position after, const Budget& budget, const Stop& stop) override {
        const auto lock = enter(stop);
        detail::PageFiller<HeldPage> filler{budget};
        for (const auto& [position, held] : find(reader).held) {
            if (position > after && !held.due_at && !filler.add(held, now())) break;
        }
        return std::move(filler.page);
    }

    HeldPage read_held(ReaderId reader, std::optional<Release> after, const Budget& budget, const Stop& stop) override {
        const auto lock = enter(stop);
        detail::PageFiller<HeldPage> filler{budget};
        for (const auto& [lane, queue] : find(reader).lanes()) {
            for (const auto* held : queue) {
                if (after && std::pair{lane, held->row->position} <= std::pair{after->lane, after->position}) continue;
                if (!filler.add(*held, now())) return std::move(filler.page);
            }
        }
        return std::move(filler.page);
    }

    std::size_t resolve(ReaderId reader, std::span<const Position> positions, Remedy remedy,
                        const Stop& stop) override {
        const auto lock = enter(stop);
        auto& all = find(reader).held;
        std::size_t count = 0;
        for (const auto position : positions) {
            const auto found = all.find(position);
            if (found == all.end() || found->second.due_at) continue;
            ++count;
            found->second.due_at = now();
            found->second.state.attempts = 0;
            if (remedy == Remedy::discard) all.erase(found);
        }
        tell(Notification::held);
        return count;
    }

    Promotion promote(const Budget& budget, const Stop& stop) override {
        const auto lock = enter(stop);
        Promotion promotion;
        for (auto& row : timers_.take_due(now(), budget)) {
            row.position = ++last_position_;
            row.enqueued_at = now();
            if (row.message.topic.starts_with(deadline_topic_prefix))
                promotion.deadline_topics.push_back(row.message.topic);
            log_.emplace(last_position_, std::make_shared<const detail::MemoryRow>(std::move(row)));
            ++promotion.moved;
        }
        if (promotion.moved > 0) tell(Notification::log);
        promotion.look_again = timers_.next_in(now());
        // What is left overdue is held by an open transaction, whose end is announced.
        if (promotion.moved == 0 && promotion.look_again && *promotion.look_again <= Duration{})
            promotion.look_again = std::chrono::milliseconds{20};
        return promotion;
    }

    Page read_scheduled(const ScheduledQuery& query, const Budget& budget, const Stop& stop) override {
        const auto lock = enter(stop);
        return timers_.page(query, budget);
    }

    std::size_t unschedule(std::span<const Uuid> ids, const Stop& stop) override {
        const auto lock = enter(stop);
        const auto count =
            timers_.change([&](const auto& row) { return std::ranges::count(ids, row.id) > 0; }, std::nullopt, this);
        timers_.end(this, true);
        return count;
    }

    StoreStats read_stats(const Stop& stop) override {
        const auto lock = enter(stop);
        StoreStats stats{now(), last_position_, 0, timers_.page({}, {count_limit, SIZE_MAX}).entries.size()};
        for (const auto& [position, row] : log_) stats.bytes += size_of(row->message);
        return stats;
    }

    std::size_t erase(const Catalog& seen, const Ranges& positions, const Stop& stop) override {
        const auto lock = enter(stop);
        if (!unchanged(seen)) return 0;
        const auto before = log_.size();
        for (const auto [first, last] : positions) log_.erase(log_.lower_bound(first), log_.upper_bound(last));
        return before - log_.size();
    }

    std::size_t expire(std::size_t limit, const Stop& stop) override {
        const auto lock = enter(stop);
        std::size_t count = 0;
        return std::erase_if(dedup_, [&](const auto& item) {
            return item.second.writer == nullptr && item.second.expires_at <= now() && count++ < limit;
        });
    }

    std::size_t repair(const Stop& /*stop*/) override { return 0; }
    std::vector<Finding> check_durability(const Stop& /*stop*/) override { return {}; }
    [[nodiscard]] std::vector<std::string> list_troubles() const override { return {}; }

private:
    [[nodiscard]] Timestamp now() const { return Timestamp{clock_->now().time_since_epoch()}; }

    std::unique_lock<util::FairMutex> enter(const Stop& stop) {
        if (stop.stop_requested()) throw StoreError{"interrupted by a stop"};
        return std::unique_lock{mutex_};
    }

    [[nodiscard]] bool unchanged(const Catalog& seen) const {
        return seen.revision == revision_ && seen.timeline == timeline_;
    }

    bool raise_revision(const Catalog& seen) {
        if (!unchanged(seen)) return false;
        ++revision_;
        return true;
    }

    void tell(Notification notification) {
        for (auto& inbox : inboxes_) inbox.insert(notification);
        told_.notify_all();
    }

    /// A reader that was removed holds nothing.
    detail::MemoryReader& find(ReaderId id) {
        const auto found = readers_.find(id);
        return found == readers_.end() ? removed_ : found->second;
    }

    detail::MemoryReader* leased(const Lease& lease) {
        auto& stored = find(lease.reader);
        return !stored.owner.empty() && stored.epoch == lease.epoch && lease.timeline == timeline_ ? &stored : nullptr;
    }

    std::shared_ptr<Clock> clock_;
    /// Fair, so that a heartbeat gets its turn between two moves of due messages.
    util::FairMutex mutex_;
    std::condition_variable_any told_;
    std::list<std::set<Notification>> inboxes_;
    Position last_position_ = 0;
    detail::MemoryTimers timers_;
    std::set<Position> uncommitted_;
    std::map<Position, std::shared_ptr<const detail::MemoryRow>> log_;
    std::map<std::pair<std::string, std::string>, Dedup> dedup_;
    std::int64_t revision_ = 0;
    Timeline timeline_ = 0;
    Retentions retentions_;
    Timestamp last_removal_{};
    std::map<ReaderId, detail::MemoryReader> readers_;
    detail::MemoryReader removed_{};
};

}  // namespace outbox
