#pragma once

// Servers that have just been through a fault refuse for a while, and for longer on a slow machine.

#include <chrono>
#include <functional>
#include <stdexcept>
#include <string>
#include <thread>

namespace chaos {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

/// Why `condition` did not come to hold within `limit`, or nothing if it did. An exception counts as not yet.
inline std::string wait_for(const std::function<bool()>& condition, steady_clock::duration limit) {
    const auto deadline = steady_clock::now() + limit;
    for (auto pause = 20ms;; pause = std::min(pause * 2, 500ms)) {
        std::string reason = "it took too long";
        try {
            if (condition()) return {};
        } catch (const std::exception& error) {
            reason = std::string{"its last error was: "} + error.what();
        }
        if (steady_clock::now() >= deadline) return reason;
        std::this_thread::sleep_for(pause);
    }
}

/// For what the run cannot go on without.
inline void await(const std::string& what, const std::function<bool()>& condition) {
    if (const auto reason = wait_for(condition, 4min); !reason.empty())
        throw std::runtime_error{"gave up waiting for " + what + ": " + reason};
}

/// Repeats `work` until it does not throw.
inline void insist(const std::string& what, const std::function<void()>& work) {
    await(what, [&] { return work(), true; });
}

}  // namespace chaos
