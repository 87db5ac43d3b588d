#pragma once

#include <outbox/message/message.hpp>
#include <outbox/spi/reader.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace simulation {

/// What was written and what arrived, with the guarantees as checks. A message's payload starts with its index.
class History {
public:
    struct Written {
        outbox::Message message;
        int transaction = 0;
        std::int64_t enqueued = 0;
        std::optional<std::int64_t> committed{};
        bool poison = false;
        /// The store lost it, so it may or may not arrive.
        bool wiped = false;
    };

    struct Arrival {
        std::size_t index = 0;
        outbox::ReaderId reader = 0;
        /// Its session took the fence after a wipe, with a lease from before it. No relay can know that.
        bool fenced_across_wipe = false;
    };

    struct RouteFacts {
        std::string topic_prefix;
        /// It is owed what commits after this.
        std::int64_t since = 0;
        std::set<std::size_t> arrived{};
        /// With repeats, in the order that they landed.
        std::vector<Arrival> records{};
        std::set<std::size_t> discarded{};
        /// How often the destination charged each message an attempt.
        std::map<std::size_t, int> charged{};
    };

    /// Rises with each call, to order events.
    std::int64_t stamp() { return ++stamp_; }

    /// Violations are kept rather than thrown, since the relay would catch them as errors of a server.
    void expect(bool holds, const char* what, std::size_t message = 0) {
        if (!holds && violation.empty()) violation = what + (" (message " + std::to_string(message) + ")");
    }

    [[nodiscard]] bool owed(const RouteFacts& route, std::size_t index) const {
        const auto& one = written[index];
        return one.committed > route.since && one.message.topic.starts_with(route.topic_prefix) &&
               one.message.topic != "unrouted" && !one.wiped && !route.discarded.contains(index);
    }

    [[nodiscard]] bool same_lane(std::size_t a, std::size_t b) const {
        return a == b || (written[a].message.key && written[a].message.key == written[b].message.key &&
                          written[a].message.topic == written[b].message.topic);
    }

    /// Whether the guarantee of order puts `a` before `b`.
    [[nodiscard]] bool precedes(std::size_t a, std::size_t b) const {
        return a < b && same_lane(a, b) &&
               (written[a].transaction == written[b].transaction || written[a].committed < written[b].enqueued);
    }

    void arrive(const std::string& route_name, const Arrival& arrival) {
        const auto index = arrival.index;
        auto& route = routes.at(route_name);
        route.records.push_back(arrival);
        const auto& one = written[index];
        expect(one.committed.has_value(), "atomic: delivered, but not committed", index);
        expect(one.message.topic.starts_with(route.topic_prefix), "delivered to a route that does not match", index);
        if (!route.arrived.insert(index).second) return expect(!exactly_once, "exactly once: a duplicate", index);
        for (std::size_t earlier = 0; earlier < index; ++earlier) {
            if (route.arrived.contains(earlier) || !owed(route, earlier)) continue;
            expect(!precedes(earlier, index), "order: arrived ahead of an earlier message of its lane", index);
        }
    }

    /// On a fenced destination no key may end on an old value. A fence belongs to a reader, so it cannot shut out
    /// one that a wipe has replaced by another: `readers` are those that are left.
    void expect_newest_last(const std::set<outbox::ReaderId>& readers) {
        for (const auto& [name, route] : routes) {
            std::map<std::pair<std::string, std::string>, Arrival> last;
            for (const auto& record : route.records) {
                const auto& message = written[record.index].message;
                if (message.key) last[{message.topic, *message.key}] = record;
            }
            for (const auto& [lane, record] : last) {
                if (record.fenced_across_wipe || !readers.contains(record.reader)) continue;
                for (const auto other : route.arrived) {
                    expect(!owed(route, other) || !precedes(record.index, other),
                           "stale: a key's last record is not its newest", record.index);
                }
            }
        }
    }

    std::vector<Written> written;
    std::map<std::string, RouteFacts> routes;
    bool exactly_once = false;
    int wipes = 0;
    std::string violation;

private:
    std::int64_t stamp_ = 0;
};

inline std::size_t index_of(std::string_view payload) { return std::stoul(std::string{payload}); }

}  // namespace simulation
