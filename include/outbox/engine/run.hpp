#pragma once

#include <outbox/admin/scans.hpp>
#include <outbox/delivery/failure_policy.hpp>
#include <outbox/engine/checkpoint_writer.hpp>
#include <outbox/engine/context.hpp>
#include <outbox/engine/handler_control.hpp>
#include <outbox/engine/log_reader.hpp>
#include <outbox/engine/pipeline.hpp>
#include <outbox/spi/tracer.hpp>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>

namespace outbox::detail {

/// A relay's work between one load from the store and the next: reads, submits, collects and checkpoints.
class Run {
public:
    /// All of these outlive the run.
    struct Dependencies {
        Context& context;
        const Reader& reader;
        CircuitBreaker& breaker;
        spi::FailurePolicy& policy;
        DeadExpiry& dead_expiry;
        Session& session;
        std::stop_token stop;
        /// Throws unless the lease is still good.
        std::function<void()> check_lease;
        /// Called with the reason why messages do not flow, or with an empty text when they do.
        std::function<void(const std::string&)> report;
    };

    Run(Dependencies dependencies, CheckpointWriter& checkpoints)
        : deps_{std::move(dependencies)},
          checkpoints_{checkpoints},
          guard_{checkpoints.stored().intent, deps_.context.process},
          pipeline_{deps_.reader,
                    deps_.policy,
                    guard_,
                    deps_.dead_expiry,
                    checkpoints.stored().cursor,
                    {.room = [this] { return room_for_copies(); },
                     .holds_from = [this](const Entry& entry) { return holds_from(entry); }}},
          log_{store(), deps_.context.read_ahead} {
        for (const auto& [topic, reason] : checkpoints.stored().parked) {
            if (!deps_.policy.parking().parked(topic)) deps_.policy.park(topic, reason);
        }
        if (throttle_ != nullptr)
            handlers_.emplace(*throttle_, guard_, deps_.context.turn_taken, [this] { checkpoint_and_refresh(); });
        if (guard_.follows_crash()) {
            deps_.context.logger.warn(deps_.reader.label() + " was not stopped cleanly",
                                      guard_.care() == CrashGuard::Care::alone
                                          ? "it handles one message at a time, to see if one of them ends the process"
                                          : "it stores its progress more often for a while");
        }
    }

    void notify(Notification notification) { (notification == Notification::log ? read_at_ : refresh_at_) = {}; }

    /// The destination is out or has aborted a transaction, and the run waits only for what is in flight.
    [[nodiscard]] bool interrupted() const { return interrupted_; }

    /// Makes the next checkpoint due at once.
    void checkpoint_now() { checkpointed_at_ = commit_asked_at_ = {}; }

    /// With `wanted`, prepares for a hand-over, and is true once the run can end without interrupting a handler.
    bool may_hand_over(bool wanted) {
        if (handlers_ && !wanted) handlers_->go_on();
        return wanted && (!handlers_ || handlers_->quieten(now()));
    }

    /// Whether all that is due has been answered and stored.
    [[nodiscard]] bool idle() {
        return caught_up_ && settled() && !dirty_ && now() < std::min({read_at_, held_at(), refresh_at_});
    }

    /// Since when the destination has owed an answer and given none.
    [[nodiscard]] TimePoint waiting_since() const { return !settled() || committing_ ? progress_at_ : never; }

    [[nodiscard]] bool has_expired_in_flight() const { return pipeline_.in_flight().has_expired(now()); }

    /// Says when there is more to do, or nothing once the run is over and its progress stored.
    /// With `ending` it takes no more messages.
    std::optional<TimePoint> step(bool ending) {
        collect(ending || interrupted_);
        if (checkpoints_.aborted()) {
            cut_short();
            return std::nullopt;
        }
        if (ending || interrupted_) return wind_down();
        return go_on();
    }

    /// Stores what is certain, without waiting for what is in flight. No handler may be running.
    void cut_short() {
        guard_.end();
        if (!checkpoints_.transactional()) return store_progress();
        // Once an intent is stored the outcome is open, and only a recovery may touch it.
        if (checkpoints_.stored().intent.empty())
            checkpoints_.store(pipeline_.take_failures(checkpoints_.stored().cursor));
    }

private:
    [[nodiscard]] TimePoint now() const { return deps_.context.now(); }
    [[nodiscard]] OutboxBackend& store() const { return *deps_.context.backend; }
    [[nodiscard]] std::size_t in_flight() const { return pipeline_.in_flight().count(); }
    [[nodiscard]] bool settled() const { return in_flight() == 0 && !pipeline_.has_staged(); }

    /// Sends more, unless a transaction is committing. Commits and checkpoints as each falls due.
    TimePoint go_on() {
        const auto send_at = committing_ ? never : feed();
        const auto commit_at = commit_staged_if_due();
        return std::min({send_at, commit_at, handlers_ ? steer_handlers() : never, checkpoint_if_due()});
    }

    /// Lets handlers begin, and keeps a busy lane from taking all the memory. Says when to call again.
    TimePoint steer_handlers() {
        const bool has_more = now() >= std::min(read_at_, held_at());
        const auto checkpointed_at = checkpointed_at_;
        // The message in doubt may be waiting for its topic's next probe.
        const bool drained = caught_up_ && in_flight() == 0 && !has_more && pipeline_.held().uncommitted() == 0 &&
                             now() < pipeline_.held().next_due({}).second;
        handlers_->step({.oldest_page = pipeline_.in_flight().oldest(), .drained = drained}, now());
        if (has_more && now() >= submitted_at_ + spi::longest_wait_for_memory && !room())
            throttle_->postpone_busy_lanes();
        // A checkpoint may have made held messages due.
        return checkpointed_at_ != checkpointed_at && room() ? std::min(held_at(), refresh_at_) : never;
    }

    /// Sends no more. Once every message is answered, stores the progress and returns nothing.
    std::optional<TimePoint> wind_down() {
        deps_.session.wind_down();
        commit_asked_at_ = {};
        const auto commit_at = commit_staged_if_due();
        if (!settled()) return std::min(commit_at, checkpoint_if_due());
        guard_.end();
        if (handlers_ && guard_.note() != checkpoints_.stored().intent) dirty_ = true;
        const bool stored = !(dirty_ || committing_) || checkpoint();
        return stored ? std::nullopt : std::optional{never};
    }

    void collect(bool ending) {
        const auto results = deps_.session.poll();
        const auto settlements = deps_.session.take_settlements();
        if (results.empty() && settlements.empty()) return;
        const auto aborted = std::ranges::find(settlements, false, &Settlement::committed);
        auto tally = pipeline_.settle(results, ending || aborted != settlements.end(), now());
        for (const auto& settlement : settlements) tally.delivered += pipeline_.settle(settlement);
        report_times(results);
        record_expired();
        dirty_ = true;
        progress_at_ = now();
        delivered_ += tally.delivered;
        if (!checkpoints_.transactional()) announce_deliveries();
        deps_.breaker.record(tally.delivered + tally.refused, tally.unavailable, now());
        if (interrupted_) return;
        std::string trouble;
        if (tally.unavailable > 0) {
            trouble = "the destination is unavailable: " + tally.outage;
        } else if (aborted != settlements.end()) {
            trouble = util::cat("a transaction on topic ", util::quote(aborted->topic),
                                " did not commit, so its messages go again: ", util::printable(aborted->reason));
        }
        interrupted_ = !trouble.empty();
        deps_.report(trouble);
    }

    /// Has the session commit what it has staged, if it is time. Says when to call again.
    TimePoint commit_staged_if_due() {
        if (!pipeline_.has_staged()) return never;
        if (now() >= commit_asked_at_ + transaction_time()) {
            deps_.session.commit_staged();
            commit_asked_at_ = now();
        }
        return commit_asked_at_ + transaction_time();
    }

    void report_times(std::span<const Result> results) {
        auto& observer = deps_.context.observer();
        const auto at = now();
        ages_.clear();
        auto* tracer = handlers_ ? nullptr : deps_.context.options.tracer.get();
        const auto store_now = pipeline_.store_epoch().value_or(Timestamp{}) + at.time_since_epoch();
        for (const auto& result : results) {
            if (tracer != nullptr)
                tracer->on_sent(deps_.reader, result, at - pipeline_.in_flight().added_at(result.entry));
            if (result.outcome != Outcome::delivered && result.outcome != Outcome::staged) continue;
            ages_.push_back(std::max(store_now - result.entry->enqueued_at, Duration::zero()));
        }
        observer.on_latencies(deps_.reader, ages_);
        for (const auto [submitted_at, held] : pipeline_.sweep()) {
            observer.on_batch(deps_.reader, at - submitted_at);
            if (held > 0) resize_held_pages(held, at - submitted_at);
        }
    }

    /// Handlers get held messages in pages of about 200 ms of work, so that one lane cannot keep the others waiting.
    void resize_held_pages(std::size_t count, Duration took) {
        const auto in_time =
            std::chrono::milliseconds{200} * static_cast<std::int64_t>(count) / std::max(took, Duration{1});
        held_page_size_ = std::max(std::min(static_cast<std::size_t>(in_time), 4 * count), smallest_held_page);
    }

    /// Returns how many.
    std::size_t record_expired() {
        const auto records = pipeline_.take_expired();
        if (records.empty()) return 0;
        store().record(records, deps_.stop);
        announce_expiries(records.size());
        return records.size();
    }

    void announce_expiries(std::size_t count) {
        deps_.context.observer().on_messages_expired(deps_.reader, count);
        deps_.context.logger.warn(deps_.reader.label() + " gave up messages that had expired",
                                  util::cat(count, " of them; `outboxctl history --expired` lists them"));
    }

    void announce_deliveries() {
        if (delivered_ > 0) deps_.context.observer().on_delivered(deps_.reader, std::exchange(delivered_, 0));
    }

    /// Sends what there is room for, held messages first. Says when there will be more to do.
    TimePoint feed() {
        if (now() >= refresh_at_) refresh();
        if (now() >= held_at() && room()) send_held();
        if (committing_) return never;
        if (now() >= read_at_) {
            if (const auto budget = room()) send_log(*budget);
        }
        if (!pipeline_.deferred().empty()) resume_deferred();
        if (deps_.breaker.allowance(now()) == 0) return deps_.breaker.open_until();
        if (caught_up_ && in_flight() == 0) deps_.breaker.ran_dry();
        return room() ? std::min({read_at_, held_at(), refresh_at_}) : never;
    }

    /// Deferred messages are read again only once the relay has caught up, so that they cannot starve new ones.
    void resume_deferred() {
        refresh_at_ = std::min(refresh_at_, now() + deps_.context.options.poller.interval);
        if (!caught_up_ || !pipeline_.reopen_deferred()) return;
        caught_up_ = false;
        read_at_ = {};
    }

    /// Other relays copy at the same time, and writers need room too.
    [[nodiscard]] std::optional<std::size_t> room_for_copies() const {
        const auto bytes = store().measure_room(deps_.stop);
        if (!bytes) return std::nullopt;
        return *bytes / 2 / std::max<std::size_t>(deps_.context.relays, 1);
    }

    [[nodiscard]] bool holds_from(const Entry& entry) const {
        const auto next = store().read_held(deps_.reader.id, Release{entry.position - 1, entry.lane},
                                            {.messages = 1, .bodies = false}, deps_.stop);
        return !next.entries.empty() && next.entries.front().lane == entry.lane;
    }

    void check_timeline(const Page& page) const {
        if (page.timeline != checkpoints_.lease().timeline)
            throw StoreError{"the store restarted, failed over or was emptied"};
    }

    /// A handler may block, so its topic gets more held messages beside its own, while those take under half the
    /// memory.
    [[nodiscard]] std::pair<std::string_view, TimePoint> next_held() {
        const bool overlap = handlers_ && pipeline_.in_flight().held_bytes() < memory() / 2;
        return pipeline_.held().next_due(deps_.policy.parking(), overlap ? most_held_beside : 0);
    }

    [[nodiscard]] TimePoint held_at() { return pipeline_.may_send_held() ? next_held().second : never; }

    [[nodiscard]] std::size_t memory() const {
        return deps_.context.options.relay.in_flight_bytes / std::max<std::size_t>(deps_.context.relays, 1);
    }

    /// The budget for one more page, if the breaker and the memory cap allow one.
    [[nodiscard]] std::optional<Budget> room() const {
        return pipeline_.in_flight().room({.page_size = deps_.context.options.relay.batch_size,
                                           .messages = deps_.breaker.allowance(now()),
                                           .bytes = memory()});
    }

    void send_log(const Budget& budget) {
        auto page = log_.read(pipeline_.cursor(), budget, deps_.stop);
        check_timeline(page);
        caught_up_ = !page.truncated;
        read_at_ = page.truncated ? now() : page.look_again ? now() + *page.look_again : never;
        dirty_ = dirty_ || !page.entries.empty() || !page.empty.empty();
        const auto bytes = spi::InFlight::weigh(page.entries);
        pipeline_.select(page, now());
        record_expired();
        deps_.context.sightings.add(pipeline_.take_foreign_topics());
        auto lanes = pipeline_.held().unknown_lanes(page.entries);
        if (!lanes.empty()) lanes = store().find_held_lanes(deps_.reader.id, lanes, deps_.stop);
        std::ranges::sort(lanes);
        submit(pipeline_.admit(std::move(page), bytes, lanes, now()));
        if (caught_up_ && in_flight() == 0) deps_.report({});
    }

    void send_held() {
        auto& held = pipeline_.held();
        // The store must have our changes before it can say what is due.
        if (held.uncommitted() > 0 && !checkpoint_and_refresh()) return;
        const auto [name, due_at] = next_held();
        auto budget = room();
        if (now() < due_at || !budget) return;
        const std::string topic{name};
        const bool among_expired = topic == expiring_topic_;
        if (deps_.policy.parking().parked(topic) && !among_expired)
            budget->messages = std::min(budget->messages, spi::Parking::probe_size);
        if (handlers_ && !among_expired) budget->messages = std::min(budget->messages, held_page_size_);
        const auto busy = pipeline_.in_flight().held_lanes(topic);
        auto page = store().read_due(deps_.reader.id, {topic, busy}, *budget, deps_.stop);
        // On a new timeline the held set can be another owner's, before our lease has run out.
        check_timeline(entry_after(store(), pipeline_.cursor().high_water, deps_.stop));
        const auto entries = pipeline_.admit(topic, std::move(page), now());
        submit(entries);
        expiring_topic_ = record_expired() > 0 && entries.empty() ? topic : std::string{};
        dirty_ = dirty_ || held.uncommitted() > 0;
        // While a lane is in flight it is its topic's first due, which hides when the others are.
        if (handlers_ && pipeline_.in_flight().held_bytes() > 0)
            refresh_at_ = std::min(refresh_at_, now() + std::chrono::milliseconds{200});
    }

    void submit(std::span<const Entry> entries) {
        if (entries.empty()) return;
        // The read may have taken any time at all, as when the process was frozen.
        deps_.check_lease();
        if (in_flight() == entries.size()) progress_at_ = now();
        submitted_at_ = now();
        in_transaction_ = checkpoints_.transactional();
        deps_.session.submit(entries);
    }

    /// Consumers see a transaction only when it commits, so with no backlog that cannot wait for the interval.
    /// A destination aborts a transaction that stays open for long.
    [[nodiscard]] Duration transaction_time() const {
        const auto interval =
            std::min<Duration>(deps_.context.options.relay.checkpoint_interval, std::chrono::seconds{1});
        return caught_up_ ? interval / 10 : interval;
    }

    [[nodiscard]] TimePoint checkpoint_at() {
        if (pipeline_.held().uncommitted() >= most_uncommitted) return {};
        return checkpointed_at_ +
               (in_transaction_ ? transaction_time() : deps_.context.options.relay.checkpoint_interval);
    }

    /// Says when to call again. While a transaction is committing, the session wakes the relay.
    TimePoint checkpoint_if_due() {
        if (!committing_ && !dirty_) return never;
        if (!committing_ && now() < checkpoint_at()) return checkpoint_at();
        return checkpoint_and_refresh() ? now() : never;
    }

    bool checkpoint_and_refresh() {
        if (!checkpoint()) return false;
        if (touches_held_) refresh();
        return true;
    }

    /// Stores the progress. False while a transaction is still committing.
    bool checkpoint() {
        if (!committing_) {
            touches_held_ = false;
            if (in_flight() == 0) progress_at_ = now();
        }
        touches_held_ = touches_held_ || pipeline_.held().uncommitted() > 0;
        if (in_transaction_) {
            committing_ = !checkpoints_.commit_transaction(pipeline_);
            if (committing_) return false;
            announce_deliveries();
        } else {
            store_progress();
        }
        in_transaction_ = dirty_ = false;
        checkpointed_at_ = now();
        return true;
    }

    void store_progress() {
        auto change = pipeline_.take_change();
        change.checkpoint.intent = guard_.note();
        checkpoints_.store(change);
    }

    void expire_dead() {
        const auto epoch = pipeline_.store_epoch();
        if (!epoch || pipeline_.held().empty() || pipeline_.held().uncommitted() > 0) return;
        const auto count =
            deps_.dead_expiry.step(store(), deps_.reader, *epoch, *deps_.context.options.clock, deps_.stop);
        if (count > 0) announce_expiries(count);
    }

    /// While anything is held this also runs on an interval, to notice an expiry, or a replay whose notification was
    /// lost.
    void refresh() {
        expire_dead();
        auto& held = pipeline_.held();
        const auto summary = store().summarize_held(deps_.reader.id, HeldView::lane_limit, deps_.stop);
        held.refresh(summary, now());
        refresh_at_ = held.empty() ? never : now() + deps_.context.options.poller.interval;
        if (held.empty()) deps_.dead_expiry.clear();
        if (held.uncommitted() == 0) {
            if (pipeline_.store_epoch()) refresh_at_ = std::min(refresh_at_, deps_.dead_expiry.next_page_at());
            pipeline_.deferred().check_lanes(
                [this](const auto& lanes) { return store().find_held_lanes(deps_.reader.id, lanes, deps_.stop); });
        }
        for (const auto& parked : deps_.policy.parking().list()) {
            if (held.has_work(parked.topic)) continue;
            deps_.policy.unpark(parked.topic);
            dirty_ = true;
        }
    }

    static constexpr std::size_t most_uncommitted = 8192;
    static constexpr std::size_t smallest_held_page = 16;
    static constexpr std::size_t most_held_beside = 512;

    Dependencies deps_;
    CheckpointWriter& checkpoints_;
    CrashGuard guard_;
    Pipeline pipeline_;
    LogReader log_;
    /// These two are set if the session runs handlers.
    Throttle* throttle_ = deps_.session.throttle();
    std::optional<HandlerControl> handlers_;
    std::size_t held_page_size_ = smallest_held_page;
    TimePoint submitted_at_{};
    TimePoint read_at_{};
    TimePoint refresh_at_{};
    TimePoint checkpointed_at_{};
    TimePoint commit_asked_at_{};
    TimePoint progress_at_{};
    std::vector<Duration> ages_;
    /// Every message of this topic's last held page had expired, so its next page need not be a small one.
    std::string expiring_topic_;
    /// Deliveries that the observer has yet to hear of.
    std::size_t delivered_ = 0;
    /// There is progress to store.
    bool dirty_ = false;
    /// The checkpoint that is being stored changes the held set.
    bool touches_held_ = false;
    /// The last read reached the end of the log.
    bool caught_up_ = false;
    /// Some messages must be read again. Once the rest is answered, the run ends.
    bool interrupted_ = false;
    bool in_transaction_ = false;
    /// An exactly-once transaction is being committed, and nothing may be submitted until that ends.
    bool committing_ = false;
};

}  // namespace outbox::detail
