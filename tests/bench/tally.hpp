#pragma once

#include "harness.hpp"
#include "workload.hpp"

#include <outbox/consume/event.hpp>
#include <outbox/testing/eventually.hpp>

#include <atomic>
#include <charconv>

namespace bench {

/// Stands in for an empty handler on both sides: it only checks the count and each key's order, and times them.
/// A key's messages must come one at a time.
class Tally {
public:
    explicit Tally(const Workload& workload) : seen_(workload.count), latest_(workload.keys) {}

    void take(std::string_view key, std::string_view payload) {
        std::size_t index = 0;
        std::from_chars(key.data() + key.find('-') + 1, key.data() + key.size(), index);
        const auto number = number_of(payload);
        if (std::exchange(seen_.at(number), 1) != 0 || std::exchange(latest_.at(index), number) > number) wrong_ = true;
        const auto count = ++count_;
        if (count == 1) first_ = std::chrono::steady_clock::now();
        if (count == seen_.size()) seconds_ = seconds_since(first_);
    }

    outbox::Handler handler() {
        return [this](const outbox::Event& event) { take(event.key.value(), event.payload.value()); };
    }

    /// Waits for the last, and returns the seconds since the first.
    double await() {
        if (!outbox::testing::eventually([&] { return seconds_ > 0; }, std::chrono::minutes{10}) || wrong_) {
            throw std::runtime_error{"messages are missing, repeated or out of order"};
        }
        return seconds_;
    }

    /// The same, but since `start`.
    double await_since(std::chrono::steady_clock::time_point start) {
        const auto seconds = await();
        return seconds + std::chrono::duration<double>{first_.load() - start}.count();
    }

    double rate() { return static_cast<double>(seen_.size()) / await(); }

private:
    std::vector<char> seen_;
    std::vector<std::uint64_t> latest_;
    std::atomic<std::size_t> count_ = 0;
    std::atomic<bool> wrong_ = false;
    std::atomic<std::chrono::steady_clock::time_point> first_;
    std::atomic<double> seconds_ = 0;
};

}  // namespace bench
