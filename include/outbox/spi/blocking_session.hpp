#pragma once

#include <outbox/spi/lane_gate.hpp>
#include <outbox/util/current_error.hpp>
#include <outbox/util/worker.hpp>

#include <functional>
#include <mutex>
#include <span>
#include <stop_token>
#include <utility>
#include <vector>

namespace outbox::spi {

/// A `Session` for a client whose calls block. It sends one batch at a time, on a thread of its own.
class BlockingSession final : public Session {
public:
    /// Sends entries of one topic, in order, so that all of them arrive or none does. Returns the outcome for all.
    /// If it throws, the destination counts as unavailable. It must return soon after a stop request.
    using Send = std::function<Result(std::span<const Entry* const>, const std::stop_token&)>;

    BlockingSession(SessionContext context, std::size_t batch_size, Send send)
        : context_{std::move(context)}, batch_size_{batch_size}, send_{std::move(send)} {}

    void submit(std::span<const Entry> entries) override {
        const std::scoped_lock lock{mutex_};
        gate_.submit(entries);
        submitted_.raise();
    }

    std::vector<Result> poll() override {
        const std::scoped_lock lock{mutex_};
        return gate_.poll();
    }

private:
    TimePoint send_batch(const std::stop_token& stop) {
        std::unique_lock lock{mutex_};
        auto batch = gate_.take_batch(batch_size_);
        if (batch.empty()) return never;
        std::erase_if(batch, [this](const Entry* entry) {
            if (!context_.has_expired(*entry)) return false;
            gate_.answer_batch({&entry, 1}, {.outcome = Outcome::expired});
            return true;
        });
        lock.unlock();
        Result result;
        try {
            if (!batch.empty()) result = send_(batch, stop);
        } catch (...) {
            result = {.outcome = Outcome::unavailable, .reason = util::current_error()};
        }
        lock.lock();
        gate_.answer_batch(batch, result);
        // Each further batch would only wait out the same timeout.
        if (result.outcome == Outcome::unavailable) gate_.skip_untaken();
        context_.wake();
        return {};
    }

    SessionContext context_;
    std::size_t batch_size_;
    Send send_;
    std::mutex mutex_;
    LaneGate gate_;
    Clock clock_;
    Signal submitted_;
    util::Worker worker_{clock_, submitted_, [this](const auto& stop) { return send_batch(stop); }};
};

}  // namespace outbox::spi
