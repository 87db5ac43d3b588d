#pragma once

#include <outbox/detail/context.hpp>
#include <outbox/detail/judge.hpp>
#include <outbox/detail/ledger.hpp>
#include <outbox/detail/log_reader.hpp>
#include <outbox/detail/pipeline.hpp>
#include <outbox/detail/scans.hpp>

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
    /// What the relay lends. All of it outlives the run.
    struct Crew {
        Context& context;
        const Reader& reader;
        CircuitBreaker& breaker;
        Judge& judge;
        Session& session;
        std::stop_token stop;
        /// Throws unless the lease is still good.
        std::function<void()> check_lease;
        /// Told why messages do not flow, or nothing when they do.
        std::function<void(const std::string&)> report;
    };

    Run(Crew crew, Ledger& ledger)
        : crew_{std::move(crew)},
          ledger_{ledger},
          pipeline_{crew_.reader,
                    crew_.judge,
                    ledger.stored().cursor,
                    {.room = [this] { return room_for_copies(); },
                     .holds_from = [this](const Entry& entry) { return holds_from(entry); }}},
          log_{store(), crew_.context.read_ahead} {
        for (const auto& [topic, reason] : ledger.stored().parked) {
            if (!crew_.judge.parking().parked(topic)) crew_.judge.park(topic, reason);
        }
    }

    void hear(News news) { (news == News::log ? read_at_ : refresh_at_) = {}; }

    /// The destination is out or has aborted a transaction, and the run waits only for what is in flight.
    [[nodiscard]] bool interrupted() const { return interrupted_; }

    /// Makes the next checkpoint due at once.
    void hurry() { checkpointed_at_ = commit_asked_at_ = {}; }

    /// Whether all that is due has been answered and stored.
    [[nodiscard]] bool idle() {
        return caught_up_ && settled() && !dirty_ && now() < std::min({read_at_, held_at(), refresh_at_});
    }

    /// Since when the destination has owed an answer and given none.
    [[nodiscard]] TimePoint waiting_since() const { return !settled() || sealing_ ? progress_at_ : never; }

    /// Says when there is more to do, or nothing once the run is over and its progress stored.
    /// With `ending` it takes no more messages.
    std::optional<TimePoint> step(bool ending) {
        collect(ending || interrupted_);
        if (ledger_.aborted()) return cut_short(), std::nullopt;
        ending = ending || interrupted_;
        if (ending) crew_.session.wind_down();
        auto next = ending || sealing_ ? never : feed();
        if (pipeline_.has_staged()) next = std::min(next, commit_staged(ending));
        const bool over = ending && settled();
        if (sealing_ || (dirty_ && (over || now() >= checkpoint_at()))) {
            if (checkpoint(!over)) next = now();
        }
        if (over && !sealing_) return std::nullopt;
        if (dirty_ && !sealing_) next = std::min(next, checkpoint_at());
        return next;
    }

    /// Stores what is certain, without waiting for what is in flight.
    void cut_short() {
        // Once an intent is stored the outcome is open, and only a recovery may touch it.
        if (!ledger_.stored().intent.empty()) return;
        ledger_.store(ledger_.transactional() ? pipeline_.take_failures(ledger_.stored().cursor)
                                              : pipeline_.take_change());
    }

private:
    [[nodiscard]] TimePoint now() const { return crew_.context.now(); }
    [[nodiscard]] OutboxBackend& store() const { return *crew_.context.backend; }
    [[nodiscard]] std::size_t in_flight() const { return pipeline_.flights().count(); }
    [[nodiscard]] bool settled() const { return in_flight() == 0 && !pipeline_.has_staged(); }

    void collect(bool ending) {
        const auto results = crew_.session.poll();
        const auto settlements = crew_.session.take_settlements();
        if (results.empty() && settlements.empty()) return;
        const auto aborted = std::ranges::find(settlements, false, &Settlement::committed);
        auto tally = pipeline_.settle(results, ending || aborted != settlements.end());
        for (const auto& settlement : settlements) tally.delivered += pipeline_.settle(settlement);
        report_times(results);
        dirty_ = true;
        progress_at_ = now();
        delivered_ += tally.delivered;
        if (!ledger_.transactional()) announce_deliveries();
        crew_.breaker.record(tally.delivered + tally.refused, tally.unavailable, now());
        if (interrupted_) return;
        std::string trouble;
        if (tally.unavailable > 0) {
            trouble = "the destination is unavailable: " + tally.outage;
        } else if (aborted != settlements.end()) {
            trouble = cat("a transaction on topic ", quote(aborted->topic),
                          " did not commit, so its messages go again: ", printable(aborted->reason));
        }
        interrupted_ = !trouble.empty();
        crew_.report(trouble);
    }

    /// Has the session commit if it is time, and says when it is next.
    TimePoint commit_staged(bool ending) {
        if (ending || now() >= commit_asked_at_ + transaction_time()) {
            crew_.session.commit_staged();
            commit_asked_at_ = now();
        }
        return commit_asked_at_ + transaction_time();
    }

    void report_times(std::span<const Result> results) {
        auto& observer = crew_.context.observer();
        const auto at = now();
        ages_.clear();
        for (const auto& result : results) {
            if (result.outcome != Outcome::delivered && result.outcome != Outcome::staged) continue;
            ages_.push_back(
                std::max(store_epoch_ + at.time_since_epoch() - result.entry->enqueued_at, Duration::zero()));
        }
        observer.on_latencies(crew_.reader, ages_);
        for (const auto submitted_at : pipeline_.sweep()) observer.on_batch(crew_.reader, at - submitted_at);
    }

    void announce_deliveries() {
        if (delivered_ > 0) crew_.context.observer().on_delivered(crew_.reader, std::exchange(delivered_, 0));
    }

    /// Sends what there is room for, held messages first. Says when there will be more to do.
    TimePoint feed() {
        if (now() >= refresh_at_) refresh();
        if (now() >= held_at() && room()) send_held();
        if (sealing_) return never;
        if (now() >= read_at_) {
            if (const auto budget = room()) send_log(*budget);
        }
        if (!pipeline_.deferred().empty()) resume_deferred();
        if (crew_.breaker.allowance(now()) == 0) return crew_.breaker.open_until();
        if (caught_up_ && in_flight() == 0) crew_.breaker.ran_dry();
        return room() ? std::min({read_at_, held_at(), refresh_at_}) : never;
    }

    /// Only at the end of the log, so that reading them again and again cannot starve the rest.
    void resume_deferred() {
        refresh_at_ = std::min(refresh_at_, now() + crew_.context.options.poller.interval);
        if (!caught_up_ || !pipeline_.reopen_deferred()) return;
        caught_up_ = false;
        read_at_ = {};
    }

    /// Other relays copy at the same time, and writers need room too.
    [[nodiscard]] std::optional<std::size_t> room_for_copies() const {
        const auto bytes = store().room(crew_.stop);
        if (!bytes) return std::nullopt;
        return *bytes / 2 / std::max<std::size_t>(crew_.context.relays, 1);
    }

    [[nodiscard]] bool holds_from(const Entry& entry) const {
        const auto next = store().queued(crew_.reader.id, Release{entry.position - 1, entry.lane},
                                         {.messages = 1, .bodies = false}, crew_.stop);
        return !next.entries.empty() && next.entries.front().lane == entry.lane;
    }

    void check_timeline(const Page& page) const {
        if (page.timeline != ledger_.lease().timeline)
            throw StoreError{"the store restarted, failed over or was emptied"};
    }

    [[nodiscard]] TimePoint held_at() {
        return pipeline_.may_send_held() ? pipeline_.held().next_due(crew_.judge.parking()).second : never;
    }

    /// The budget for one more page, if the breaker and the memory cap allow one.
    [[nodiscard]] std::optional<Budget> room() const {
        const auto& options = crew_.context.options.relay;
        const auto allowance = crew_.breaker.allowance(now());
        const auto share = options.in_flight_bytes / std::max<std::size_t>(crew_.context.relays, 1);
        const auto page = std::max<std::size_t>(share / 4, 1);
        if (in_flight() >= allowance || (in_flight() > 0 && pipeline_.flights().bytes() + page > share)) return {};
        const auto fit = std::max<std::size_t>(page / 2 / Flights::overhead, 1);
        return Budget{std::min({options.batch_size, allowance - in_flight(), fit}), (page + 1) / 2};
    }

    void send_log(const Budget& budget) {
        auto page = log_.read(pipeline_.cursor(), budget, crew_.stop);
        check_timeline(page);
        // A page that was fetched ahead is older than it looks.
        if (!page.truncated || store_epoch_ == Timestamp{}) store_epoch_ = page.read_at - now().time_since_epoch();
        caught_up_ = !page.truncated;
        read_at_ = page.truncated ? now() : page.look_again ? now() + *page.look_again : never;
        dirty_ = dirty_ || !page.entries.empty() || !page.empty.empty();
        const auto bytes = Flights::weigh(page.entries);
        pipeline_.select(page);
        auto lanes = pipeline_.held().unknown_lanes(page.entries);
        if (!lanes.empty()) lanes = store().held(crew_.reader.id, lanes, crew_.stop);
        std::ranges::sort(lanes);
        submit(pipeline_.admit(std::move(page), bytes, lanes, now()));
        if (caught_up_ && in_flight() == 0) crew_.report({});
    }

    void send_held() {
        auto& held = pipeline_.held();
        // The store must have our changes before it can say what is due.
        if (held.uncommitted() > 0 && !checkpoint(true)) return;
        const auto [name, due_at] = held.next_due(crew_.judge.parking());
        auto budget = room();
        if (now() < due_at || !budget) return;
        const std::string topic{name};
        if (crew_.judge.parking().parked(topic)) budget->messages = std::min(budget->messages, Parking::probe_size);
        auto page = store().due(crew_.reader.id, topic, *budget, crew_.stop);
        // On a new timeline the held set can be another owner's, before our lease has run out.
        check_timeline(entry_after(store(), pipeline_.cursor().high_water, crew_.stop));
        submit(pipeline_.admit(topic, std::move(page), now()));
        dirty_ = dirty_ || held.uncommitted() > 0;
    }

    void submit(std::span<const Entry> entries) {
        if (entries.empty()) return;
        // The read may have taken any time at all, as when the process was frozen.
        crew_.check_lease();
        if (in_flight() == entries.size()) progress_at_ = now();
        in_transaction_ = ledger_.transactional();
        crew_.session.submit(entries);
    }

    /// Consumers see a transaction only when it commits, so with no backlog that cannot wait for the interval.
    /// A destination aborts a transaction that stays open for long.
    [[nodiscard]] Duration transaction_time() const {
        const auto interval =
            std::min<Duration>(crew_.context.options.relay.checkpoint_interval, std::chrono::seconds{1});
        return caught_up_ ? interval / 10 : interval;
    }

    [[nodiscard]] TimePoint checkpoint_at() {
        if (pipeline_.held().uncommitted() >= most_uncommitted) return {};
        return checkpointed_at_ +
               (in_transaction_ ? transaction_time() : crew_.context.options.relay.checkpoint_interval);
    }

    /// False while a transaction is still committing.
    bool checkpoint(bool going_on) {
        if (!sealing_) {
            touches_held_ = false;
            if (in_flight() == 0) progress_at_ = now();
        }
        touches_held_ = touches_held_ || pipeline_.held().uncommitted() > 0;
        if (in_transaction_) {
            sealing_ = !ledger_.commit_transaction(pipeline_);
            if (sealing_) return false;
            announce_deliveries();
        } else {
            ledger_.store(pipeline_.take_change());
        }
        in_transaction_ = dirty_ = false;
        checkpointed_at_ = now();
        if (touches_held_ && going_on) refresh();
        return true;
    }

    /// While anything is held this also runs on an interval, to notice a replay whose news was lost.
    void refresh() {
        auto& held = pipeline_.held();
        const auto summary = store().summarize_held(crew_.reader.id, HeldView::lane_limit, crew_.stop);
        held.refresh(summary, now());
        refresh_at_ = held.empty() ? never : now() + crew_.context.options.poller.interval;
        if (held.uncommitted() == 0) {
            pipeline_.deferred().check_lanes(
                [this](const auto& lanes) { return store().held(crew_.reader.id, lanes, crew_.stop); });
        }
        for (const auto& parked : crew_.judge.parking().list()) {
            if (held.has_work(parked.topic)) continue;
            crew_.judge.acquit(parked.topic);
            dirty_ = true;
        }
    }

    static constexpr std::size_t most_uncommitted = 8192;

    Crew crew_;
    Ledger& ledger_;
    Pipeline pipeline_;
    LogReader log_;
    TimePoint read_at_{};
    TimePoint refresh_at_{};
    TimePoint checkpointed_at_{};
    TimePoint commit_asked_at_{};
    TimePoint progress_at_{};
    /// The store's time when this process's clock read zero.
    Timestamp store_epoch_{};
    std::vector<Duration> ages_;
    /// Deliveries that the observer has yet to hear of.
    std::size_t delivered_ = 0;
    bool dirty_ = false;
    bool touches_held_ = false;
    bool caught_up_ = false;
    /// Some messages must be read again. Once the rest is answered, the run ends.
    bool interrupted_ = false;
    bool in_transaction_ = false;
    bool sealing_ = false;
};

}  // namespace outbox::detail
