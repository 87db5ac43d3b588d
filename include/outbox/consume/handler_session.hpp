#pragma once

#include <outbox/consume/handler_pool.hpp>
#include <outbox/spi/lane_gate.hpp>
#include <outbox/spi/tracer.hpp>

#include <condition_variable>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

namespace outbox::detail {

/// One reader's entries on their way through a `HandlerPool`: different lanes in parallel, and each lane in order.
/// The pool's lock guards all its state.
class HandlerSession final : public Session, private Throttle, private HandlerPool::Client {
public:
    /// The pool must outlive the session.
    HandlerSession(HandlerPool& pool, SessionContext context, Duration slow_after)
        : pool_{pool}, context_{std::move(context)}, slow_after_{slow_after} {
        const auto lock = pool_.lock();
        pool_.start_threads();
    }

    HandlerSession(const HandlerSession&) = delete;
    HandlerSession& operator=(const HandlerSession&) = delete;

    /// Asks the running handlers to give up, and waits for them.
    ~HandlerSession() override {
        wind_down();
        closing_.request_stop();
        auto lock = pool_.lock();
        idle_.wait(lock, [this] { return running_.empty(); });
        pool_.remove_turn(*this);
    }

    void submit(std::span<const Entry> entries) override {
        const auto lock = pool_.lock();
        gate_.submit(entries);
        if (may_begin()) pool_.add_turn(*this, true);
    }

    std::vector<Result> poll() override {
        const auto lock = pool_.lock();
        look_for_slow_handlers();
        return gate_.poll();
    }

    void wind_down() override {
        const auto lock = pool_.lock();
        if (gate_.skip_untaken()) context_.wake();
    }

    [[nodiscard]] bool may_block() const override { return true; }
    [[nodiscard]] std::string slow_reason() const override { return slow_reason_; }
    [[nodiscard]] Throttle* throttle() override { return this; }

private:
    struct Running {
        const Entry* entry;
        /// How many entries began before it.
        std::uint64_t ordinal;
        /// When a poll first saw it, which spares the workers the clock.
        std::optional<Cutoff> seen_at;
    };

    State state() override {
        const auto lock = pool_.lock();
        const auto& ready = gate_.ready();
        return {.allowed = allowed_,
                .running = running_.size(),
                .ready = ready.size(),
                .next = ready.empty() ? nullptr : ready.front(),
                .has_results = gate_.answered() > 0,
                .begun = begun_,
                .ended_in_a_row = running_.empty() ? begun_ : running_.front().ordinal};
    }

    void allow(std::size_t count) override {
        const auto lock = pool_.lock();
        allowed_ = count;
        if (may_begin()) pool_.add_turn(*this, true);
    }

    void postpone_busy_lanes() override {
        const auto lock = pool_.lock();
        if (gate_.has_ready()) return;
        for (const auto& one : running_) gate_.postpone_waiting(one.entry->lane, Duration::zero());
        if (gate_.answered() > 0) context_.wake();
    }

    [[nodiscard]] bool may_begin() { return allowed_ > 0 && gate_.has_ready(); }

    const Entry* take() override {
        if (!may_begin()) return nullptr;
        --allowed_;
        const auto* entry = gate_.take();
        if (may_begin()) pool_.add_turn(*this, false);
        return entry;
    }

    void run(const Entry& entry, Dispatcher& dispatcher, std::unique_lock<std::mutex>& lock) override {
        running_.push_back({.entry = &entry, .ordinal = begun_++, .seen_at = {}});
        lock.unlock();
        auto result = handle(entry, dispatcher);
        lock.lock();
        std::erase_if(running_, [&](const Running& one) { return one.entry == &entry; });
        const bool failed = result.outcome != Outcome::delivered;
        gate_.answer(std::move(result));
        const bool more = may_begin();
        if (more) pool_.add_turn(*this, false);
        // A wake-up costs more than a quick handler does, and the relay polls by itself meanwhile.
        if (failed || !more || gate_.answered() == 1000) context_.wake();
        if (running_.empty() && stop_.stop_requested()) idle_.notify_all();
    }

    Result handle(const Entry& entry, Dispatcher& dispatcher) const {
        if (context_.has_expired(entry)) return {&entry, Outcome::expired};
        const auto dispatch = [&] { return dispatcher.dispatch(entry, stop_, *context_.logger); };
        if (context_.tracer == nullptr) return dispatch();
        return context_.tracer->around_handlers(context_.reader, entry, dispatch);
    }

    /// What waits behind a slow handler is handed back, or it would fill the memory that other lanes need.
    void look_for_slow_handlers() {
        slow_reason_.clear();
        const auto now = std::chrono::steady_clock::now();
        for (auto& [entry, ordinal, seen_at] : running_) {
            const auto time = now - seen_at.emplace(seen_at.value_or(now));
            if (time < slow_after_) continue;
            slow_reason_ = util::cat("the handler of ", entry->id.text(), " has been running for ",
                                     time / std::chrono::seconds{1}, " s");
            gate_.postpone_waiting(entry->lane, std::chrono::seconds{1});
        }
    }

    HandlerPool& pool_;
    SessionContext context_;
    Duration slow_after_;
    std::stop_source closing_;
    const std::stop_token stop_ = closing_.get_token();
    spi::LaneGate gate_;
    std::size_t allowed_ = unlimited;
    std::uint64_t begun_ = 0;
    /// In the order that they began.
    std::vector<Running> running_;
    std::condition_variable idle_;
    std::string slow_reason_;
};

}  // namespace outbox::detail
