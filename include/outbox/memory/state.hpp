#pragma once

#include <outbox/base/clock.hpp>
#include <outbox/memory/history.hpp>
#include <outbox/memory/reader.hpp>
#include <outbox/memory/timers.hpp>
#include <outbox/spi/backend.hpp>
#include <outbox/util/fair_mutex.hpp>

#include <condition_variable>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>

namespace outbox::detail {

/// All that a `MemoryBackend` stores, and loses in a wipe.
struct MemoryContents {
    struct Dedup {
        Uuid id{};
        Timestamp expires_at{};
        /// Set until its transaction ends.
        MemoryWriter writer = nullptr;
    };

    MemoryLog log;
    MemoryTimers timers;
    MemoryHistory history;
    /// By topic and deduplication key.
    std::map<std::pair<std::string, std::string>, Dedup> dedup;
    /// By source.
    std::map<std::string, Bookmarks> bookmarks;
    std::map<ReaderId, MemoryReader> readers;
    std::int64_t revision = 0;
    Retentions retentions;
    Timestamp last_removal{};
};

/// What a `MemoryBackend` shares with its transactions. `mutex` guards all of it.
struct MemoryState : MemoryContents {
    explicit MemoryState(std::shared_ptr<Clock> source) : clock{std::move(source)} {}

    [[nodiscard]] Timestamp now() const { return Timestamp{clock->now().time_since_epoch()}; }

    void notify(Notification notification) {
        for (auto& pending : listeners) pending.insert(notification);
        notified.notify_all();
    }

    std::shared_ptr<Clock> clock;
    /// Fair, so that a heartbeat gets its turn between two moves of due messages.
    util::FairMutex mutex;
    std::condition_variable_any notified;
    /// What each listener has yet to announce.
    std::list<std::set<Notification>> listeners;
    Timeline timeline = 0;
};

}  // namespace outbox::detail
