#pragma once

#include "patience.hpp"
#include "report.hpp"

#include <outbox/base/error.hpp>
#include <outbox/spi/backend.hpp>

#include <deque>
#include <memory>
#include <mutex>
#include <thread>

namespace chaos {

/// Samples the log twice a second, and reports each sample that is gone before it is as old as the retention.
class PurgeWatch {
public:
    PurgeWatch(std::shared_ptr<outbox::OutboxBackend> store, outbox::Duration retention, Report& report)
        : store_{std::move(store)}, retention_{retention}, report_{report} {}

    /// For a wipe, which takes both the entries and the stored retention.
    void suspend(bool suspended) {
        const std::scoped_lock lock{mutex_};
        suspended_ = suspended;
        samples_.clear();
    }

private:
    struct Sample {
        outbox::Position position = 0;
        outbox::Timestamp enqueued_at{};
        outbox::Timeline timeline = 0;
    };

    void watch(const std::stop_token& stop) {
        for (; !stop.stop_requested(); std::this_thread::sleep_for(500ms)) {
            const std::scoped_lock lock{mutex_};
            try {
                if (suspended_) continue;
                check_oldest(stop);
                const auto page = read_from(store_->read_stats(stop).last_position - 10, stop);
                for (const auto& entry : page.entries)
                    samples_.push_back({entry.position, entry.enqueued_at, page.timeline});
            } catch (const outbox::StoreError&) {
                continue;
            }
        }
    }

    /// A purge starts with the oldest entries, so younger samples can wait their turn.
    void check_oldest(const std::stop_token& stop) {
        for (; !samples_.empty(); samples_.pop_front()) {
            const auto& sample = samples_.front();
            const auto page = read_from(sample.position, stop);
            const auto age = page.read_at - sample.enqueued_at;
            // On another timeline, a failover may have taken it.
            if (age >= retention_ || page.timeline != sample.timeline) continue;
            if (page.entries.empty() || page.entries.front().position == sample.position) return;
            report_.add(Violation::purged_early, cat("position ", sample.position, " was gone at ",
                                                     time_text(page.read_at), ", when it was ", age / 1ms, " ms old"));
        }
    }

    outbox::Page read_from(outbox::Position position, const std::stop_token& stop) {
        return store_->read({.high_water = std::max<outbox::Position>(position - 1, 0)},
                            {.messages = 1, .bodies = false}, stop);
    }

    std::shared_ptr<outbox::OutboxBackend> store_;
    outbox::Duration retention_;
    Report& report_;
    std::mutex mutex_;
    bool suspended_ = false;
    std::deque<Sample> samples_;
    std::jthread thread_{[this](const std::stop_token& stop) { watch(stop); }};
};

}  // namespace chaos
