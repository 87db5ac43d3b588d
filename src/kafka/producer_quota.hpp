#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>

namespace outbox::kafka {

/// Bounds how many of a session's fenced channels have a producer. The others wait in the order that they asked.
class ProducerQuota {
public:
    explicit ProducerQuota(std::size_t most) : most_{most} {}

    /// If false, the channel is in the queue, and must ask again or `withdraw`.
    bool acquire(const void* channel) {
        auto place = std::ranges::find(queue_, channel);
        if (place == queue_.end()) place = queue_.insert(place, channel);
        if (static_cast<std::size_t>(place - queue_.begin()) >= unused()) return false;
        queue_.erase(place);
        ++used_;
        return true;
    }

    void withdraw(const void* channel) { std::erase(queue_, channel); }
    void release() { --used_; }

    /// Whether a channel has to wait until another releases its producer.
    [[nodiscard]] bool contended() const { return queue_.size() > unused(); }

    /// The cluster has let a channel fence. Until then few try, since it may refuse them all.
    void note_success() { proven_ = true; }

private:
    [[nodiscard]] std::size_t unused() const { return (proven_ ? most_ : std::min<std::size_t>(most_, 4)) - used_; }

    std::size_t most_;
    std::size_t used_ = 0;
    bool proven_ = false;
    std::deque<const void*> queue_;
};

}  // namespace outbox::kafka
