#pragma once

#include <outbox/redis/stream_consumer.hpp>

#include <mutex>

namespace outbox::redis {

/// What the readers of one consumer add to.
class StreamTally {
public:
    void add(std::size_t StreamCounts::* count, std::size_t amount = 1) {
        const std::scoped_lock lock{mutex_};
        counts_.*count += amount;
    }

    [[nodiscard]] StreamCounts get() const {
        const std::scoped_lock lock{mutex_};
        return counts_;
    }

private:
    mutable std::mutex mutex_;
    StreamCounts counts_;
};

}  // namespace outbox::redis
