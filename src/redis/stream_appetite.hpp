#pragma once

#include <outbox/base/time.hpp>

#include <algorithm>
#include <cstddef>

namespace outbox::redis {

/// How many entries a consumer should read at once: about as many as it has handled lately. What a
/// consumer has read, no other can take.
class StreamAppetite {
public:
    void count(std::size_t handled, TimePoint now) {
        if (now >= period_ends_at_) {
            before_ = now < period_ends_at_ + period ? lately_ : 0;
            lately_ = 0;
            period_ends_at_ = now + period;
        }
        lately_ += handled;
    }

    [[nodiscard]] std::size_t wanted() const { return std::max(before_ + lately_, least); }

private:
    static constexpr Duration period = std::chrono::milliseconds{250};
    static constexpr std::size_t least = 16;

    TimePoint period_ends_at_{};
    std::size_t before_ = 0;
    std::size_t lately_ = 0;
};

}  // namespace outbox::redis
