#pragma once

#include "redis.hpp"
#include "server.hpp"

#include <outbox/testing/eventually.hpp>

#include <catch2/catch_test_macros.hpp>

#include <deque>

namespace support {

/// Waits until that Redis's reply to the command has `part` in it.
inline bool answers(int port, const outbox::RedisWords& command, const std::string& part) {
    return outbox::testing::eventually([&] { return poll_redis(port, command).find(part) != std::string::npos; },
                                       std::chrono::seconds{90});
}

/// A Redis primary and replicas that are in step with it.
struct Replicated {
    explicit Replicated(int count) {
        for (int i = 0; i < count; ++i) {
            replicas.emplace_back("redis", std::vector{"replicaof 127.0.0.1 " + std::to_string(primary.port())});
            REQUIRE(answers(replicas.back().port(), {"INFO", "replication"}, "master_link_status:up"));
        }
        // A primary sends a new replica nothing until the replica has first reported to it.
        const auto all = std::to_string(count);
        REQUIRE(RedisSession{primary.port()}.pipeline({{"INCR", "ready"}, {"WAIT", all, "60000"}}).back() == all);
    }

    /// Returns once it could promote a replica, and the first Sentinel knows of it.
    const Server& add_sentinel() {
        const auto& added = sentinels.emplace_back("sentinel", std::vector{std::to_string(primary.port())});
        // Only the test decides when to fail over, however busy the machine is.
        RedisSession{added.port()}({"SENTINEL", "SET", "primary", "down-after-milliseconds", "20000"});
        REQUIRE(answers(added.port(), {"SENTINEL", "REPLICAS", "primary"}, "master-link-status ok"));
        REQUIRE(answers(sentinels.front().port(), {"SENTINEL", "MASTER", "primary"},
                        "num-other-sentinels " + std::to_string(sentinels.size() - 1)));
        return added;
    }

    /// The port of the replica that has become a primary.
    [[nodiscard]] std::optional<int> promoted() const {
        for (const auto& replica : replicas) {
            if (poll_redis(replica.port(), {"ROLE"}).starts_with("master")) return replica.port();
        }
        return std::nullopt;
    }

    Server primary{"redis"};
    std::deque<Server> replicas;
    std::deque<Server> sentinels;
};

}  // namespace support
