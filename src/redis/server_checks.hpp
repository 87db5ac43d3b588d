#pragma once

#include "connection.hpp"
#include "layout.hpp"

#include <outbox/base/version.hpp>

#include <array>
#include <vector>

namespace outbox::redis {

/// Throws `ConfigError` unless this release may run on the server and on what it holds.
inline void check_compatibility(Connection& connection, const Keys& keys, const std::stop_token& stop) {
    const auto server = connection.call({"INFO", "server"}, stop);
    const auto release = server.info("redis_version");
    if (number_in<int>(release.substr(0, release.find('.'))) < 7)
        throw ConfigError{"outbox needs Redis 7 or later, or Valkey"};
    // Absent until a release writes something that older ones cannot read.
    const auto needed = connection.call({"HGET", keys.state(), "oldest_format"}, stop);
    if (!needed.is_nil() && needed.number() > store_format) {
        throw ConfigError{util::cat("the outbox in Redis is in format ", needed.number(), ", which outbox ", version,
                                    " cannot read: upgrade")};
    }
}

/// `INFO` has all but the fsync policy. Managed servers block `CONFIG`, and then that is unknown.
inline std::vector<Finding> durability_findings(Connection& connection, const std::stop_token& stop) {
    const std::array<RedisWords, 2> commands{
        {{"INFO", "persistence", "memory"}, {"CONFIG", "GET", "appendfsync", "no-appendfsync-on-rewrite"}}};
    const auto replies = connection.run(commands, stop);
    const auto& info = replies[0].checked();
    std::vector<Finding> findings;
    const auto expect = [&](const char* check, std::string_view value, bool good, std::string_view wrong) {
        if (value.empty()) {
            findings.push_back(
                {check, util::cat("Redis does not say how ", check, " is set: make sure of it yourself"), false});
        } else if (!good) {
            findings.push_back({check, std::string{wrong}});
        }
    };
    const auto aof = info.info("aof_enabled");
    expect("appendonly", aof, aof == "1",
           "Redis has no append-only file, so a restart loses recent writes (a waiver is safe on a service with a "
           "durable log of its own, such as MemoryDB, and a risk on one without, such as ElastiCache): set appendonly "
           "yes if you can");
    if (aof == "1") {
        const auto fsync = replies[1].field("appendfsync");
        expect("appendfsync", fsync, fsync != "no",
               "Redis never flushes its append-only file: set appendfsync to always or everysec");
        if (replies[1].field("no-appendfsync-on-rewrite") == "yes") {
            findings.push_back({"no-appendfsync-on-rewrite",
                                "Redis does not flush its append-only file while it saves or rewrites, whatever "
                                "appendfsync says: set no-appendfsync-on-rewrite no"});
        }
        const auto status = info.info("aof_last_write_status");
        expect("aof_last_write_status", status, status == "ok",
               "Redis could not write its append-only file: mend its disk");
    }
    const auto policy = info.info("maxmemory_policy");
    expect("maxmemory-policy", policy, !policy.starts_with("allkeys"),
           "Redis may evict the outbox's keys: set maxmemory-policy to noeviction or a volatile one");
    return findings;
}

}  // namespace outbox::redis
