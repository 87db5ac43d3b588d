#pragma once

#include <outbox/detail/context.hpp>
#include <outbox/detail/current_error.hpp>
#include <outbox/detail/guarded.hpp>
#include <outbox/detail/judge.hpp>
#include <outbox/detail/log_reader.hpp>
#include <outbox/detail/pipeline.hpp>
#include <outbox/route.hpp>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>

namespace outbox {

/// Delivers one reader's messages while it has the lease. An `Outbox` makes and runs these.
///
/// It owns no thread and never sleeps. `step` belongs to one thread at a time; the rest is thread-safe.
class Relay {
public:
    /// `context` and `route`, which must have its breaker, outlive the relay.
    Relay(detail::Context& context, const Route& route, Reader reader, std::uint64_t seed)
        : context_{context},
          route_{route},
          reader_{std::move(reader)},
          judge_{context, route.options, reader_, seed},
          subscription_{breaker().subscribe([this](auto) { signal_.raise(); })} {
        ++context_.relays;
    }

    Relay(const Relay&) = delete;
    Relay& operator=(const Relay&) = delete;

    ~Relay() {
        breaker().unsubscribe(subscription_);
        --context_.relays;
    }

    [[nodiscard]] const Reader& reader() const { return reader_; }

    /// Raised when `step` should run before the time that it last gave.
    [[nodiscard]] Signal& signal() { return signal_; }

    /// The relay may send under `lease` until the given time.
    void renew(const Lease& lease, TimePoint until) {
        tenure_.set({lease, until});
        signal_.raise();
    }

    void announce(News news) {
        (news == News::log ? log_news_ : held_news_) = true;
        signal_.raise();
    }

    /// Takes no more messages, waits up to `until` for those in flight, stores its progress and finishes.
    void drain(TimePoint until) {
        drain_until_ = std::min(drain_until_.load(), until);
        signal_.raise();
    }

    /// Finishes at once and stores nothing. Interrupts a call to the store.
    void abandon() {
        stop_.request_stop();
        signal_.raise();
    }

    [[nodiscard]] bool finished() const { return finished_; }

    /// Why messages are not flowing, or empty.
    [[nodiscard]] std::string trouble() const { return trouble_.get(); }

    /// Does a bounded amount of work, and says when to call again. After any error it starts over from the store.
    TimePoint step() {
        if (finished_) return never;
        try {
            if (!stop_.stop_requested()) return advance();
        } catch (...) {
            if (!stop_.stop_requested()) fail(detail::current_error());
            close();
            if (!stop_.stop_requested() && !draining()) return resume_at_;
        }
        return finish();
    }

private:
    struct Tenure {
        Lease lease;
        TimePoint until;
    };

    /// What one load from the store gives rise to.
    struct Run {
        Run(Relay& relay, const Loaded& loaded)
            : fence{loaded.fence},
              stored{loaded.checkpoint},
              pipeline{relay.reader_, relay.judge_, stored.cursor},
              log{relay.store(), relay.context_.read_ahead} {}

        Fence fence;
        Checkpoint stored;
        detail::Pipeline pipeline;
        detail::LogReader log;
        TimePoint read_at{};
        TimePoint refresh_at{};
        TimePoint committed_at{};
        /// When the session last answered, or was given work while idle.
        TimePoint progress_at{};
        bool dirty = false;
        bool caught_up = false;
        /// The destination is out. Once the rest is answered, the run ends.
        bool interrupted = false;
    };

    [[nodiscard]] CircuitBreaker& breaker() const { return *route_.options.breaker; }
    [[nodiscard]] OutboxBackend& store() const { return *context_.backend; }
    [[nodiscard]] bool draining() const { return drain_until_.load() != never; }

    TimePoint advance() {
        const auto tenure = tenure_.get();
        const bool lapsed = context_.now() >= tenure.until;
        if (lapsed || (run_ && run_->fence.lease != tenure.lease)) close();
        if (!run_) {
            if (draining()) return finish();
            if (lapsed) return never;
            if (context_.now() < resume_at_) return resume_at_;
            load(tenure.lease);
        }
        return std::min(tenure.until, work(*run_));
    }

    void load(const Lease& lease) {
        auto loaded = store().load(lease, stop_.get_token());
        if (!loaded) throw StoreError{"its lease is no longer valid"};
        for (const auto& [topic, reason] : loaded->checkpoint.parked) {
            if (!judge_.parking().parked(topic)) judge_.park(topic, reason);
        }
        run_ = std::make_unique<Run>(*this, *loaded);
        if (!session_) session_ = route_.publisher->open({reader_, [this] { signal_.raise(); }, &context_.log});
    }

    TimePoint work(Run& run) {
        collect(run);
        const auto& flights = run.pipeline.flights();
        const bool stalled =
            flights.count() > 0 && context_.now() >= run.progress_at + breaker().options().stall_timeout;
        if (stalled) {
            breaker().trip(context_.now());
            fail("the destination does not answer");
        }
        if (stalled || context_.now() >= drain_until_.load() ||
            (flights.count() == 0 && (run.interrupted || draining()))) {
            if (flights.count() > 0) session_.reset();
            store_progress(run);
            run_.reset();
            return context_.now();
        }
        auto next = run.interrupted || draining() ? drain_until_.load() : feed(run);
        if (run.dirty && (context_.now() >= commit_at(run) || run.pipeline.held().uncommitted() >= most_uncommitted)) {
            commit(run);
            next = context_.now();
        }
        if (run.dirty) next = std::min(next, commit_at(run));
        if (flights.count() > 0) next = std::min(next, context_.now() + poll_interval);
        return next;
    }

    void collect(Run& run) {
        const auto results = session_->poll();
        if (results.empty()) return;
        const auto tally = run.pipeline.settle(results);
        for (const auto& topic : tally.hopeless) session_->give_up(topic);
        run.dirty = true;
        run.progress_at = context_.now();
        if (tally.delivered > 0) context_.observer().on_delivered(reader_, tally.delivered);
        breaker().record(tally.delivered + tally.refused, tally.unavailable, context_.now());
        if (tally.unavailable == 0) {
            if (!run.interrupted) recover();
        } else if (!std::exchange(run.interrupted, true)) {
            fail("the destination is unavailable: " + tally.outage);
        }
    }

    /// Sends what there is room for, held messages first. Says when there will be more to do.
    TimePoint feed(Run& run) {
        auto& held = run.pipeline.held();
        if (held_news_.exchange(false) || context_.now() >= run.refresh_at) refresh(run);
        if (log_news_.exchange(false)) run.read_at = {};
        const auto held_at = [&] {
            return run.pipeline.may_send_held() ? held.next_due(judge_.parking()).second : never;
        };
        if (context_.now() >= held_at() && room(run)) send_held(run);
        if (context_.now() >= run.read_at) {
            if (const auto budget = room(run)) send_log(run, *budget);
        }
        if (breaker().state() == BreakerState::open) return breaker().open_until();
        if (run.caught_up && run.pipeline.flights().count() == 0) breaker().ran_dry();
        return room(run) ? std::min({run.read_at, held_at(), run.refresh_at}) : never;
    }

    /// The budget for one more page, if the breaker and the memory cap allow one.
    [[nodiscard]] std::optional<Budget> room(const Run& run) const {
        const auto& flights = run.pipeline.flights();
        const auto& options = context_.options.relay;
        const auto allowance = breaker().allowance(context_.now());
        const auto share = options.in_flight_bytes / std::max<std::size_t>(context_.relays, 1);
        const auto page = std::max<std::size_t>(share / 4, 1);
        if (flights.count() >= allowance || (flights.count() > 0 && flights.bytes() + page > share)) return {};
        const auto fit = std::max<std::size_t>(page / 2 / detail::Flights::overhead, 1);
        return Budget{std::min({options.batch_size, allowance - flights.count(), fit}), (page + 1) / 2};
    }

    void send_log(Run& run, const Budget& budget) {
        auto page = run.log.read(run.pipeline.cursor(), budget, stop_.get_token());
        if (page.timeline != run.fence.lease.timeline) throw StoreError{"the store restarted or failed over"};
        run.caught_up = !page.truncated;
        run.read_at = page.truncated ? context_.now() : page.look_again ? context_.now() + *page.look_again : never;
        run.dirty = run.dirty || !page.entries.empty() || !page.empty.empty();
        const auto bytes = detail::Flights::weigh(page.entries);
        run.pipeline.select(page);
        auto lanes = run.pipeline.held().unknown_lanes(page.entries);
        if (!lanes.empty()) lanes = store().held(reader_.id, lanes, stop_.get_token());
        std::ranges::sort(lanes);
        submit(run, run.pipeline.admit(std::move(page), bytes, lanes));
        if (run.caught_up && run.pipeline.flights().count() == 0) recover();
    }

    void send_held(Run& run) {
        auto& held = run.pipeline.held();
        // The store must have our changes before it can say what is due.
        if (held.uncommitted() > 0) commit(run);
        const auto [name, due_at] = held.next_due(judge_.parking());
        auto budget = room(run);
        if (context_.now() < due_at || !budget) return;
        const std::string topic{name};
        if (judge_.parking().parked(topic)) budget->messages = std::min(budget->messages, detail::Parking::probe_size);
        submit(run, run.pipeline.admit(topic, store().due(reader_.id, topic, *budget, stop_.get_token())));
        run.dirty = run.dirty || held.uncommitted() > 0;
    }

    void submit(Run& run, std::span<const Entry> entries) {
        if (entries.empty()) return;
        // The read may have taken any time at all, as when the process was frozen.
        if (context_.now() >= tenure_.get().until) throw StoreError{"its lease could not be renewed in time"};
        if (run.pipeline.flights().count() == entries.size()) run.progress_at = context_.now();
        session_->submit(entries);
    }

    [[nodiscard]] TimePoint commit_at(const Run& run) const {
        return run.committed_at + context_.options.relay.checkpoint_interval;
    }

    void commit(Run& run) {
        if (store_progress(run)) refresh(run);
    }

    /// True if that changed the held set.
    bool store_progress(Run& run) {
        auto change = run.pipeline.take_change();
        const bool touches_held = !change.hold.empty() || !change.release.empty();
        if (touches_held || change.checkpoint != run.stored) {
            if (!store().commit(run.fence, change, stop_.get_token())) throw StoreError{"its lease is no longer valid"};
            ++run.fence.serial;
            run.stored = std::move(change.checkpoint);
        }
        run.committed_at = context_.now();
        run.dirty = false;
        return touches_held;
    }

    /// While anything is held this also runs on an interval, to notice a replay whose news was lost.
    void refresh(Run& run) {
        auto& held = run.pipeline.held();
        held.refresh(store().summarize_held(reader_.id, detail::HeldView::lane_limit, stop_.get_token()),
                     context_.now());
        run.refresh_at = held.empty() ? never : context_.now() + context_.options.poller.interval;
        for (const auto& parked : judge_.parking().list()) {
            if (held.has_work(parked.topic)) continue;
            judge_.acquit(parked.topic);
            run.dirty = true;
        }
    }

    void fail(const std::string& why) {
        constexpr Backoff pace{.first = std::chrono::milliseconds{50}, .cap = std::chrono::seconds{1}};
        failures_ = std::min(failures_ + 1, 10);
        resume_at_ = context_.now() + pace.delay(failures_, 0);
        trouble_.set(why);
        context_.log.error(reader_.label(), why);
    }

    void recover() {
        if (std::exchange(failures_, 0) > 0) trouble_.set({});
    }

    /// The session goes first, as it may still point into the run's pages.
    void close() {
        session_.reset();
        run_.reset();
    }

    TimePoint finish() {
        close();
        finished_ = true;
        return never;
    }

    static constexpr std::size_t most_uncommitted = 8192;
    static constexpr Duration poll_interval = std::chrono::milliseconds{100};

    detail::Context& context_;
    const Route& route_;
    const Reader reader_;

    Signal signal_;
    std::stop_source stop_;
    detail::Guarded<Tenure> tenure_;
    detail::Guarded<std::string> trouble_;
    std::atomic<TimePoint> drain_until_ = never;
    std::atomic<bool> log_news_ = false;
    std::atomic<bool> held_news_ = false;
    std::atomic<bool> finished_ = false;

    detail::Judge judge_;
    std::size_t subscription_;
    int failures_ = 0;
    TimePoint resume_at_{};
    std::unique_ptr<Run> run_;
    std::unique_ptr<Session> session_;
};

}  // namespace outbox
