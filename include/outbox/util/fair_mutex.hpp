#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace outbox::util {

/// A mutex that threads get in the order that they asked. With `std::mutex`, a thread that locks again at once can
/// keep the others out for seconds.
class FairMutex {
public:
    void lock() {
        std::unique_lock lock{mutex_};
        const auto ticket = next_ticket_++;
        turn_changed_.wait(lock, [&] { return turn_ == ticket; });
    }

    void unlock() {
        const std::scoped_lock lock{mutex_};
        ++turn_;
        turn_changed_.notify_all();
    }

private:
    std::mutex mutex_;
    std::condition_variable turn_changed_;
    std::uint64_t next_ticket_ = 0;
    std::uint64_t turn_ = 0;
};

}  // namespace outbox::util
