#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>

namespace outbox::kafka {

/// Limits how many of a session's fenced channels have a producer. The others wait in the order in which they asked.
class ProducerQuota {
public:
    explicit ProducerQuota(std::size_t limit) : limit_{limit} {}

    /// Returns false if the channel must wait. It is then in the queue, and must call `acquire` again or `withdraw`.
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

    /// The cluster has let a channel fence. Until this is called only a few channels try, because the cluster may
    /// refuse them all.
    void note_success() { fencing_works_ = true; }

private:
    [[nodiscard]] std::size_t unused() const {
        return (fencing_works_ ? limit_ : std::min<std::size_t>(limit_, 4)) - used_;
    }

    std::size_t limit_;
    std::size_t used_ = 0;
    bool fencing_works_ = false;
    std::deque<const void*> queue_;
};

}  // namespace outbox::kafka
