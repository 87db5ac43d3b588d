#pragma once

#include <outbox/admin/unrouted.hpp>

#include <mutex>
#include <utility>

namespace outbox::detail {

/// The topics that relays have passed without taking them, until a tick checks whether any route does. Thread-safe.
class Sightings {
public:
    void add(TopicSightings more) {
        if (more.empty()) return;
        const std::scoped_lock lock{mutex_};
        topics_.merge(more);
    }

    TopicSightings take() {
        const std::scoped_lock lock{mutex_};
        return std::exchange(topics_, {});
    }

private:
    std::mutex mutex_;
    TopicSightings topics_;
};

}  // namespace outbox::detail
