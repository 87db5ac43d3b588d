#pragma once

#include <outbox/base/time.hpp>

#include <algorithm>
#include <chrono>
#include <thread>

namespace outbox::testing {

/// Waits until `condition` holds. False if it has not within `timeout`.
template <class Condition>
bool eventually(const Condition& condition, Duration timeout = std::chrono::seconds{30}) {
    const auto deadline = std::chrono::steady_clock::now() + timeout;
    for (Duration pause{500}; !condition(); pause = std::min<Duration>(pause * 2, std::chrono::milliseconds{20})) {
        if (std::chrono::steady_clock::now() >= deadline) return false;
        std::this_thread::sleep_for(pause);
    }
    return true;
}

}  // namespace outbox::testing
