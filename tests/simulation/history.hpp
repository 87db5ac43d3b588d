#pragma once

#include <outbox/message.hpp>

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
    };

    struct RouteFacts {
        std::string topic_prefix;
        /// It is owed what commits after this.
        std::int64_t since = 0;
        std::set<std::size_t> arrived{};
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
               one.message.topic != "unrouted" && !route.discarded.contains(index);
    }

    [[nodiscard]] bool same_lane(std::size_t a, std::size_t b) const {
        return a == b || (written[a].message.key && written[a].message.key == written[b].message.key &&
                          written[a].message.topic == written[b].message.topic);
    }

    void arrive(const std::string& route_name, std::size_t index) {
        auto& route = routes.at(route_name);
        const auto& one = written[index];
        expect(one.committed.has_value(), "atomic: delivered, but not committed", index);
        expect(one.message.topic.starts_with(route.topic_prefix), "delivered to a route that does not match", index);
        if (!route.arrived.insert(index).second) return expect(!exactly_once, "exactly once: a duplicate", index);
        for (std::size_t earlier = 0; earlier < index; ++earlier) {
            if (route.arrived.contains(earlier) || !same_lane(earlier, index) || !owed(route, earlier)) continue;
            expect(written[earlier].transaction != one.transaction && written[earlier].committed > one.enqueued,
                   "order: arrived ahead of an earlier message of its lane", index);
        }
    }

    std::vector<Written> written;
    std::map<std::string, RouteFacts> routes;
    bool exactly_once = false;
    std::string violation;

private:
    std::int64_t stamp_ = 0;
};

inline std::size_t index_of(std::string_view payload) { return std::stoul(std::string{payload}); }

}  // namespace simulation
