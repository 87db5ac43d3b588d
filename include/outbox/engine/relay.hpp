#pragma once

#include <outbox/delivery/failure_policy.hpp>
#include <outbox/delivery/recovery_pace.hpp>
#include <outbox/engine/checkpoint_writer.hpp>
#include <outbox/engine/context.hpp>
#include <outbox/engine/run.hpp>
#include <outbox/service/route.hpp>
#include <outbox/util/current_error.hpp>
#include <outbox/util/guarded.hpp>
#include <outbox/util/stopwatch.hpp>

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
          policy_{context.reporting(), route.options, reader_, {reader_.label()}, seed},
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
        held_lease_.set({lease, until});
        signal_.raise();
    }

    void announce(Notification notification) {
        (notification == Notification::log ? log_changed_ : held_changed_) = true;
        signal_.raise();
    }

    /// Makes the relay read the store again. `caught_up` is true once every message that is due now has been answered
    /// and stored.
    void catch_up() {
        log_changed_ = held_changed_ = true;
        ++catch_ups_asked_;
        signal_.raise();
    }
    [[nodiscard]] bool caught_up() const { return catch_ups_done_ == catch_ups_asked_; }

    /// Takes no more messages, waits up to `until` for those in flight, stores its progress and finishes.
    void drain(TimePoint until) {
        drain_until_ = std::min(drain_until_.load(), until);
        signal_.raise();
    }

    /// While `wanted`, the relay drains as soon as that interrupts no handler.
    void hand_over(bool wanted) {
        if (handing_over_.exchange(wanted) != wanted) signal_.raise();
    }

    /// Finishes at once and stores nothing. Interrupts a call to the store.
    void abandon() {
        stop_.request_stop();
        signal_.raise();
    }

    [[nodiscard]] bool finished() const { return finished_; }

    /// Why messages are not flowing, or empty.
    [[nodiscard]] std::string trouble() const {
        if (const auto stuck = stuck_for(); stuck >= breaker().options().stall_timeout) {
            return util::cat("its relay has been stuck for ", stuck / std::chrono::seconds{1}, " s");
        }
        auto why = trouble_.get();
        if (why.empty()) why = session_trouble_.get();
        return why.empty() && breaker().state() == BreakerState::open ? "its breaker is open" : why;
    }

    /// How long the present step has lasted.
    [[nodiscard]] Duration stuck_for() const { return stopwatch_.elapsed(context_.now()); }

    /// Does a bounded amount of work, and says when to call again. After any error it starts over from the store.
    TimePoint step() {
        if (finished_) return never;
        const util::Stopwatch::Lap lap{stopwatch_, context_.now()};
        try {
            if (!stop_.stop_requested()) return advance();
        } catch (const StoreError&) {
            awaiting_last_answers_ = !awaiting_last_answers_ && session_ && session_->outlasts_stalls();
            return start_over();
        } catch (...) {
            awaiting_last_answers_ = false;
            return start_over();
        }
        return finish();
    }

private:
    struct HeldLease {
        Lease lease;
        TimePoint until;
    };

    [[nodiscard]] CircuitBreaker& breaker() const { return *route_.options.breaker; }
    [[nodiscard]] bool draining() const { return drain_until_.load() != never; }

    /// Checking the time alone would not do: another owner may have come and gone before the heartbeat won the lease
    /// back.
    [[nodiscard]] bool holds(const Lease& lease) const {
        const auto held = held_lease_.get();
        return context_.now() < held.until && held.lease == lease;
    }

    /// Call it only in a `catch` block.
    TimePoint start_over() {
        if (!stop_.stop_requested()) fail(util::current_error());
        if (stop_.stop_requested() || draining()) return finish();
        if (!awaiting_last_answers_) close();
        return pace_.resume_at();
    }

    TimePoint advance() {
        const auto held = held_lease_.get();
        const bool lapsed = context_.now() >= held.until;
        if (lapsed || (checkpoints_ && checkpoints_->lease() != held.lease)) close();
        // Another owner may have let messages die meanwhile.
        if (std::exchange(last_lease_, held.lease) != held.lease) dead_expiry_ = {};
        if (!draining() && (run_ ? run_->may_hand_over(handing_over_) : handing_over_.load()))
            drain(context_.now() + context_.options.lease.ttl);
        if (awaiting_last_answers_) {
            session_->poll();
            const bool expired = run_ && run_->has_expired_in_flight();
            if (session_->outlasts_stalls() && !draining() && !expired) return context_.now() + poll_interval;
            close();
        }
        if (!run_ && draining()) return finish();
        if (lapsed) return never;
        if (!checkpoints_) {
            if (context_.now() < pace_.resume_at()) return pace_.resume_at();
            load(held.lease);
        }
        if (!run_ && checkpoints_->recover()) begin_run();

        const auto next = run_ ? step_run() : never;
        if (!next) {
            run_.reset();
            checkpoints_.reset();
            outlasting_ = false;
            return context_.now();
        }
        return std::min({*next, held.until, await_destination()});
    }

    /// Passes on what other threads have asked for, and steps the run.
    std::optional<TimePoint> step_run() {
        const std::size_t asked = catch_ups_asked_;
        if (catch_ups_done_ != asked) run_->checkpoint_now();
        if (log_changed_.exchange(false)) run_->notify(Notification::log);
        if (held_changed_.exchange(false)) run_->notify(Notification::held);
        const auto next = run_->step(draining());
        if (next && catch_ups_done_ != asked && run_->idle()) catch_ups_done_ = asked;
        return next;
    }

    void load(const Lease& lease) {
        auto loaded = context_.backend->load(lease, stop_.get_token());
        if (!loaded) throw StoreError{"its lease is no longer valid"};
        const bool exactly_once = route_.options.exactly_once;
        if (!session_) {
            session_ = route_.publisher->open({.reader = reader_,
                                               .wake = [this] { signal_.raise(); },
                                               .logger = &context_.logger,
                                               .transactional = exactly_once,
                                               .holds_lease = [this, lease] { return holds(lease); },
                                               .timeline = lease.timeline,
                                               .now = [this] { return context_.now(); },
                                               .tracer = context_.options.tracer.get()});
        }
        checkpoints_ = std::make_unique<detail::CheckpointWriter>(*context_.backend, std::move(*loaded),
                                                                  exactly_once ? &session_->transactions() : nullptr,
                                                                  stop_.get_token());
        loaded_at_ = context_.now();
    }

    void begin_run() {
        const auto check_lease = [this] {
            if (!holds(checkpoints_->lease())) throw StoreError{"its lease could not be renewed in time"};
        };
        const auto report = [this](const std::string& trouble) {
            if (!trouble.empty()) return fail(trouble);
            if (!pace_.on_success()) return;
            trouble_.set({});
            context_.logger.info(reader_.label() + " has recovered");
        };
        run_ = std::make_unique<detail::Run>(detail::Run::Dependencies{.context = context_,
                                                                       .reader = reader_,
                                                                       .breaker = breaker(),
                                                                       .policy = policy_,
                                                                       .dead_expiry = dead_expiry_,
                                                                       .session = *session_,
                                                                       .stop = stop_.get_token(),
                                                                       .check_lease = check_lease,
                                                                       .report = report},
                                             *checkpoints_);
    }

    /// Gives up on a destination that has stalled, or is too slow for a drain. Says when to look again.
    TimePoint await_destination() {
        const auto now = context_.now();
        const auto since = run_ ? run_->waiting_since() : loaded_at_;
        const bool may_block = session_->may_block();
        const auto slow = session_->slow_reason();
        if (may_block) session_trouble_.set(slow);
        const bool stalled = since != never && now >= since + breaker().options().stall_timeout;
        const bool kept = session_->outlasts_stalls();
        if (kept || outlasting_) track_outage(stalled && kept, now);
        if (since == never) return never;
        if (stalled && !may_block && !kept) {
            breaker().trip(now);
            fail("the destination does not answer");
        } else if (!slow.empty() && run_ && run_->interrupted()) {
            // No other lane can go on until the slow handler ends, so closing the session asks the handler to give up.
            fail(slow);
        } else if (outlasting_ && run_ && run_->has_expired_in_flight()) {
            // Only closing the session keeps it from sending the entry when the destination is back.
            context_.logger.debug(reader_.label() + " closes its session, in which a message has expired");
        } else if (now < drain_until_.load()) {
            return std::min(now + poll_interval, drain_until_.load());
        }
        session_.reset();
        if (run_) run_->cut_short();
        close();
        return now;
    }

    /// Keeps the breaker open for as long as the session waits for its destination. Its entries are the probes.
    void track_outage(bool stalled, TimePoint now) {
        const auto outage = session_->outage();
        if (outage.empty() && !stalled) {
            if (std::exchange(outlasting_, false) && run_ && !run_->interrupted()) breaker().close();
        } else if (!std::exchange(outlasting_, true) || breaker().state() != BreakerState::open) {
            breaker().trip(now);
            fail(outage.empty() ? "the destination does not answer"
                                : "the destination is unavailable: " + util::printable(outage));
        }
    }

    void fail(const std::string& why) {
        pace_.on_failure(context_.now());
        trouble_.set(why);
        context_.logger.error(reader_.label(), why);
    }

    /// The session goes first, as it may still point into the run's pages.
    void close() {
        session_.reset();
        run_.reset();
        checkpoints_.reset();
        awaiting_last_answers_ = outlasting_ = false;
    }

    TimePoint finish() {
        close();
        finished_ = true;
        return never;
    }

    static constexpr Duration poll_interval = std::chrono::milliseconds{100};

    detail::Context& context_;
    const Route& route_;
    const Reader reader_;

    Signal signal_;
    std::stop_source stop_;
    util::Guarded<HeldLease> held_lease_;
    util::Guarded<std::string> trouble_;
    util::Guarded<std::string> session_trouble_;
    util::Stopwatch stopwatch_;
    std::atomic<TimePoint> drain_until_ = never;
    std::atomic<bool> handing_over_ = false;
    std::atomic<bool> log_changed_ = false;
    std::atomic<bool> held_changed_ = false;
    std::atomic<bool> finished_ = false;
    std::atomic<std::size_t> catch_ups_asked_ = 0;
    std::atomic<std::size_t> catch_ups_done_ = 0;

    spi::FailurePolicy policy_;
    detail::DeadExpiry dead_expiry_;
    std::size_t subscription_;
    spi::RecoveryPace pace_;
    /// The store failed, so the run is over. But a session that outlasts stalls is kept until it has all its answers,
    /// so that none of its requests can land behind those of the next session.
    bool awaiting_last_answers_ = false;
    /// The breaker is open because of a stall or an outage that the session is outlasting.
    bool outlasting_ = false;
    Lease last_lease_;
    TimePoint loaded_at_{};
    std::unique_ptr<detail::CheckpointWriter> checkpoints_;
    std::unique_ptr<detail::Run> run_;
    std::unique_ptr<Session> session_;
};

}  // namespace outbox
