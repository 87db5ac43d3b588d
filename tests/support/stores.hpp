#pragma once

// What differs between the backends, for tests that run on each.

#include "postgres.hpp"
#include "redis.hpp"

namespace support {

using outbox::testing::Store;

inline std::unique_ptr<Store> make_store(const std::string& kind) {
    if (kind == "memory") return std::make_unique<outbox::testing::MemoryStore>();
    if (kind == "postgres") return std::make_unique<PostgresStore>();
    return RedisStore::shared(kind);
}

inline std::string kind_of(const Store& store) {
    return dynamic_cast<const RedisStore*>(&store) != nullptr ? "redis" : "postgres";
}
inline std::unique_ptr<Store> same_kind_as(const Store& store) { return make_store(kind_of(store)); }

/// For `outboxctl`.
inline Environment environment_of(const Store& store) {
    const auto* redis = dynamic_cast<const RedisStore*>(&store);
    return redis != nullptr ? redis->environment() : dynamic_cast<const PostgresStore&>(store).environment();
}

/// Makes the headers of a stored message undecodable.
inline void damage(const Store& store, outbox::Position position) {
    const auto at = std::to_string(position);
    if (const auto* redis = dynamic_cast<const RedisStore*>(&store)) {
        redis->query(
            {"HSET", redis->key("entries"), at, redis->query({"HGET", redis->key("entries"), at}).text + "xx"});
    } else {
        dynamic_cast<const PostgresStore&>(store).sql("UPDATE @.log SET headers = 'xx' WHERE position = " + at);
    }
}

}  // namespace support
