#pragma once

#include <outbox/base/time.hpp>
#include <outbox/message/message.hpp>
#include <outbox/message/uuid.hpp>
#include <outbox/spi/ranges.hpp>
#include <outbox/util/hash.hpp>

#include <cstdint>
#include <optional>
#include <string_view>

namespace outbox {

/// The unit of order: a 63-bit hash of topic and key. A collision would only make two keys share one order.
using LaneId = std::int64_t;

/// The lane of a message that is ordered with no other.
constexpr LaneId lane_of_its_own(Position position) { return -position; }

/// A stored message. It views the memory of the page that it was read in.
struct Entry {
    Position position = 0;
    Uuid id{};
    Timestamp enqueued_at{};
    std::string_view topic{};
    std::optional<std::string_view> key{};
    std::optional<std::string_view> payload{};
    /// In the stored form: read them with `for_each_header`.
    std::string_view headers{};
    /// Set on entries that are held or given to a publisher.
    LaneId lane = 0;
    /// Set on entries that are given to a publisher. See `SessionContext::has_expired`.
    TimePoint expires_at = never;

    [[nodiscard]] std::size_t size() const {
        return (key ? key->size() : 0) + (payload ? payload->size() : 0) + headers.size();
    }

    /// A copy that owns its bytes. Throws `FormatError` if the headers are damaged.
    [[nodiscard]] Message message() const {
        return {.topic = std::string{topic},
                .key = std::optional<std::string>{key},
                .payload = std::optional<std::string>{payload},
                .headers = decode_headers(headers)};
    }

    /// The same, but without headers if those are damaged.
    [[nodiscard]] Message salvage() const {
        try {
            return message();
        } catch (const FormatError&) {
            return Entry{.topic = topic, .key = key, .payload = payload}.message();
        }
    }
};

constexpr LaneId lane_of(std::string_view topic, std::string_view key) {
    return static_cast<LaneId>(util::stable_hash(key, util::stable_hash(topic)) >> 1U);
}

constexpr LaneId lane_of(const Entry& entry) {
    return entry.key ? lane_of(entry.topic, *entry.key) : lane_of_its_own(entry.position);
}

/// By key alone, so that a key's messages on several topics meet in one instance.
constexpr int partition_of(const Entry& entry, int partitions) {
    const auto hash = entry.key ? util::stable_hash(*entry.key) : static_cast<std::uint64_t>(entry.position);
    return static_cast<int>(hash % static_cast<std::uint64_t>(partitions));
}

}  // namespace outbox
