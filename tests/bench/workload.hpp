#pragma once

#include "support/kafka.hpp"

#include <outbox/message/message.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace bench {

/// Numbered messages on random keys. A payload starts with its number, and the rest does not compress.
struct Workload {
    std::size_t count = 1'000'000;
    std::size_t keys = 10'000;
    std::size_t payload_bytes = 256;
    std::size_t headers = 0;
    /// With more than one, the key chooses a suffix for the topic.
    std::size_t topics = 1;
    /// In place of those payloads and headers: JSON events of 200 to 600 bytes, with a type and a trace.
    bool events = false;
    /// If not 0, a message of `oversized_bytes` on a key of its own follows after each run of this many.
    std::size_t oversized_after = 0;

    static constexpr std::size_t oversized_bytes = 12'000;

    static Workload realistic(std::size_t count) { return {.count = count, .keys = 50'000, .events = true}; }

    [[nodiscard]] outbox::Message message(const std::string& topic, std::size_t number) const;

    /// Passes all the messages to `write`, in order, a few thousand at a time.
    void in_batches(const std::string& topic,
                    const std::function<void(const std::vector<outbox::Message>&)>& write) const;
};

std::uint64_t number_of(std::string_view payload);

/// An empty topic for one run, deleted afterwards.
class Sink {
public:
    explicit Sink(const std::string& name, support::KafkaSettings config = {});
    Sink(const Sink&) = delete;
    Sink& operator=(const Sink&) = delete;
    ~Sink();

    /// Waits for the topic to hold that many records, without consuming them.
    void await(std::size_t count);

    /// Consumes the topic, and throws unless it holds just the numbers below `count`, each key's in order.
    /// Returns messages a second, by the broker's clock from the first append to the last, which leaves start-up out.
    double check(std::size_t count, bool ordered = true);

private:
    support::KafkaAdmin admin_;
    std::string topic_;
};

}  // namespace bench
