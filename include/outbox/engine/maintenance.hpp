#pragma once

#include <mutex>
#include <outbox/admin/dead_letters.hpp>
#include <outbox/admin/history.hpp>
#include <outbox/admin/retentions.hpp>
#include <outbox/admin/unrouted.hpp>
#include <outbox/engine/context.hpp>
#include <outbox/engine/purger.hpp>
#include <outbox/service/component.hpp>
#include <outbox/spi/durability.hpp>
#include <outbox/util/guarded.hpp>

#include <atomic>
#include <set>
#include <stop_token>
#include <string>

namespace outbox::detail {

/// The jobs that keep a store in order. As a component, it readies the store before anything uses it.
class Maintenance final : public Component {
public:
    explicit Maintenance(Context& context, PurgeBatches batches = {}) : context_{context}, batches_{batches} {}

    void start(const std::stop_token& cancelled) override {
        context_.backend->prepare(cancelled);
        check_durability(cancelled);
        for (bool raised = context_.explicit_retentions() == Retentions{}; !raised;) {
            raised = raise_retentions(*context_.backend, context_.backend->read_catalog(cancelled),
                                      context_.explicit_retentions(), cancelled);
        }
        if (context_.options.repair.enabled) repair(cancelled);
    }

    bool stop(Cutoff /*deadline*/) override { return true; }

    /// Throws `DurabilityError` for findings that were not waived.
    void check_durability(const std::stop_token& stop) {
        const auto findings =
            spi::unwaived(context_.backend->check_durability(stop), context_.options.durability.waive);
        for (const auto& finding : findings) {
            if (finding.certain) {
                context_.observer().on_durability_violation(finding);
            } else if (unknown_.insert(finding.check).second) {
                context_.logger.warn("durability of " + finding.check + " unknown", finding.text);
            }
        }
        spi::refuse(findings, "durability.waive");
    }

    /// Moves one batch of due messages into the log.
    Promotion promote(const std::stop_token& stop) {
        const auto started = context_.now();
        auto promotion = context_.backend->promote({.messages = move_size_}, stop);
        resize_moves(promotion.moved, context_.now() - started);
        const std::scoped_lock lock{mutex_};
        deadline_topics_.insert(promotion.deadline_topics.begin(), promotion.deadline_topics.end());
        return promotion;
    }

    /// The topics of the deadlines that this instance has moved.
    [[nodiscard]] std::set<std::string> deadline_topics() const {
        const std::scoped_lock lock{mutex_};
        return deadline_topics_;
    }

    void find_unrouted(const std::stop_token& stop) {
        auto& store = *context_.backend;
        const auto catalog = store.read_catalog(stop);
        const auto seen = context_.sightings.take();
        try {
            note_unrouted(store, catalog, seen, stop);
        } catch (const StoreError&) {
            context_.sightings.add(seen);
            throw;
        }
        const auto found = count_unrouted(store, catalog, store.read_stats(stop).last_position, 0, stop);
        std::set<std::string> topics;
        for (const auto& [name, topic] : found.topics) topics.insert(name);
        const auto known = unrouted_topics_.get();
        unrouted_topics_.set(topics);
        for (const auto& name : topics) {
            if (known.contains(name)) continue;
            context_.logger.warn("no route takes topic " + util::quote(name),
                                 "its messages stay in the log until one does");
        }
    }

    /// As of the last `find_unrouted`.
    [[nodiscard]] std::set<std::string> unrouted_topics() const { return unrouted_topics_.get(); }

    void purge(const std::stop_token& stop) {
        const auto started = context_.now();
        purge_again_at_ = never;
        try {
            const auto count = detail::purge(*context_.backend, context_.log_retention(), stop, batches_);
            if (count > 0) context_.observer().on_purged(count);
            if (context_.backend->measure_room(stop) == std::size_t{0}) purge_early(stop);
        } catch (...) {
            purge_again_at_ = context_.now();
            throw;
        }
        purge_again_at_ = context_.now() + (context_.now() - started);
    }

    /// A store that stays full is purged over and over, but for at most half of the time.
    [[nodiscard]] bool may_purge_again() const { return context_.now() >= purge_again_at_.load(); }

    void expire(const std::stop_token& stop) {
        std::size_t total = 0;
        for (std::size_t count = 1; count > 0; total += count) count = context_.backend->expire(5000, stop);
        const auto now = context_.backend->read_stats(stop).now;
        const auto catalog = context_.backend->read_catalog(stop);
        const auto before = inbox_cutoff(catalog, now, stop);
        for (std::size_t count = 1; count > 0; total += count)
            count = context_.backend->expire_inbox(before, 5000, stop);
        if (const auto age = context_.options.retention.dead_letters) {
            const auto kept = std::max(*age, catalog.retentions.dead_letters.value_or(*age));
            total += DeadLetters{context_.backend, {.name = "retention.dead_letters"}}.discard(
                {.died_before = now - kept}, {}, stop);
        }
        total += expire_history(catalog, now, stop);
        if (total > 0) context_.observer().on_expired(total);
    }

    void repair(const std::stop_token& stop) {
        const auto count = context_.backend->repair(stop);
        if (count == 0) return;
        context_.observer().on_repaired(count);
        context_.logger.warn("repair", util::cat("mended ", count, " inconsistencies in the store"));
    }

private:
    /// A store may answer nobody else during a move. If moves took long, the heartbeats that wait behind a burst of
    /// them would let leases lapse, and messages would be sent again.
    void resize_moves(std::size_t moved, Duration took) {
        const auto limit = context_.options.lease.heartbeat_interval() / 10;
        if (moved == 0 || (moved < move_size_ && took <= limit)) return;
        const auto in_time = limit * static_cast<std::int64_t>(moved) / std::max(took, Duration{1});
        move_size_ = std::clamp(static_cast<std::size_t>(in_time), smallest_move, largest_move);
    }

    /// A full store refuses the application's commits, which is worse than a log that cannot be rewound.
    void purge_early(const std::stop_token& stop) {
        const auto catalog = context_.backend->read_catalog(stop);
        if (catalog.log_retention(context_.log_retention()) == Duration::zero()) return;
        const auto count = purge_older(*context_.backend, catalog, Duration::zero(), stop, batches_);
        if (count == 0) return;
        const std::string what = "the store was full, so finished messages were purged before their retention ended";
        context_.logger.warn(what, util::cat(count, " went; give the store more memory, or shorten the retention"));
        context_.incidents.add(what, context_.now());
        context_.observer().on_purged(count);
    }

    /// A subscription that is far behind may yet repeat what it handled just before it stopped.
    [[nodiscard]] Timestamp inbox_cutoff(const Catalog& catalog, Timestamp now, const std::stop_token& stop) const {
        const auto own = context_.options.retention.inbox.value_or(std::chrono::days{30});
        const auto kept =
            std::max({own, catalog.retentions.inbox.value_or(own), catalog.log_retention(context_.log_retention())});
        return std::min(now - kept, oldest_unpassed(catalog, true, stop));
    }

    /// A route that is behind keeps old messages in the log, so the records of those stay too.
    std::size_t expire_history(const Catalog& catalog, Timestamp now, const std::stop_token& stop) const {
        const auto unpassed = oldest_unpassed(catalog, false, stop);
        std::size_t total = 0;
        for (const auto part : {HistoryPart::changes, HistoryPart::expiries}) {
            const auto kept = kept_for(part, catalog.log_retention(context_.log_retention()));
            for (std::size_t count = 1; count > 0; total += count)
                count = context_.backend->expire_history(part, std::min(now - kept, unpassed), 5000, stop);
        }
        return total;
    }

    /// When the oldest entry entered the log that a reader has yet to pass.
    [[nodiscard]] Timestamp oldest_unpassed(const Catalog& catalog, bool only_handlers,
                                            const std::stop_token& stop) const {
        auto before = Timestamp::max();
        for (const auto& state : catalog.readers) {
            if (only_handlers && state.reader.kind != handlers_kind) continue;
            const auto next = context_.backend->read(state.cursor, {.messages = 1, .bodies = false}, stop);
            if (!next.entries.empty()) before = std::min(before, next.entries.front().enqueued_at);
        }
        return before;
    }

    static constexpr std::size_t smallest_move = 100;
    static constexpr std::size_t largest_move = 2000;

    Context& context_;
    PurgeBatches batches_;
    std::atomic<std::size_t> move_size_ = largest_move;
    std::atomic<TimePoint> purge_again_at_{};
    mutable std::mutex mutex_;
    std::set<std::string> deadline_topics_;
    util::Guarded<std::set<std::string>> unrouted_topics_;
    /// The checks that have been reported as unknown.
    std::set<std::string> unknown_;
};

}  // namespace outbox::detail
