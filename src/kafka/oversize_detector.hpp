#pragma once

#include "outgoing.hpp"

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <utility>

namespace outbox::kafka {

/// Recognises a request that is over the broker's `socket.request.max.bytes`. The broker reports no error for such a
/// request. It closes the connection, and librdkafka sends the request again for ever. Does no I/O.
class OversizeDetector {
public:
    /// `disconnects` is the producers' total of `ConnectionMonitor::produce_disconnects`. Returns the largest record
    /// in flight once the disconnects show that its request is too large, and null until then.
    Record* find_oversized(std::size_t disconnects, Outgoing& outgoing, const Settings& settings) {
        if (std::exchange(disconnects_seen_, disconnects) == disconnects) return nullptr;
        // If any request is too large, then so is the largest.
        Record* largest = outgoing.largest_in_flight();
        if (largest == nullptr) return nullptr;
        const Entry& entry = *largest->entry;
        if (streak_.position != entry.position)
            streak_ = {.position = entry.position, .since = std::chrono::steady_clock::now()};
        if (++streak_.disconnects < disconnects_needed) return nullptr;
        if (!size_explains_disconnects(entry, number_in(settings, "batch.size"), outgoing)) return nullptr;
        return largest;
    }

private:
    static constexpr int disconnects_needed = 4;
    /// No broker is assumed to have a lower limit than this.
    static constexpr std::size_t lowest_request_limit = 65'536;
    static constexpr std::size_t usual_request_limit = 1'000'000;

    [[nodiscard]] bool size_explains_disconnects(const Entry& entry, std::size_t batch_size, Outgoing& outgoing) const {
        if (std::max(batch_size, entry.size()) <= lowest_request_limit) return false;
        if (bytes_in_kafka(entry) <= batch_size || entry.size() > usual_request_limit) return true;
        // A single record of a usual size is blamed only if others got through meanwhile. Otherwise it may be an
        // outage.
        return std::ranges::any_of(outgoing.topics(),
                                   [this](const auto& item) { return item.second.confirmed_at > streak_.since; });
    }

    /// The latest disconnects in a row at which the same record was the largest in flight.
    struct Streak {
        Position position = 0;
        Cutoff since{};
        int disconnects = 0;
    };

    Streak streak_{};
    std::size_t disconnects_seen_ = 0;
};

}  // namespace outbox::kafka
