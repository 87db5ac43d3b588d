#pragma once

#include "scripts.hpp"
#include "stream_clients.hpp"

#include <outbox/redis/stream_fields.hpp>
#include <outbox/spi/poison.hpp>

#include <cstddef>
#include <string>
#include <vector>

namespace outbox::redis {

/// Where a group keeps its poison in one stream, and how to read that.
struct PoisonPlace {
    std::string stream;
    std::string group;
    std::string poison_consumer;
    StreamFields fields;
};

/// The poison of one server's streams. Calls throw `StoreError`. Thread-safe.
///
/// Redis cannot list groups without a walk over all its keys, so a consumer that has poison adds its group to a set.
class StreamPoison final : public PoisonStore {
public:
    /// `clients` outlives this.
    explicit StreamPoison(StreamClients& clients) : clients_{clients} {}

    /// Empty if the user may not read the set.
    std::vector<PoisonedGroup> list_groups(const std::stop_token& stop) override;
    std::vector<Poison> read(const PoisonedGroup& group, const std::string& after,
                             const std::stop_token& stop) override;
    bool resolve(const PoisonedGroup& group, const std::string& place, Remedy remedy,
                 const std::stop_token& stop) override;

    /// Adds the group to the set, or takes it out.
    void set_listed(const PoisonPlace& place, bool listed, const std::stop_token& stop);

    /// Oldest first, past the entry `after` unless that is empty.
    std::vector<Poison> read(const PoisonPlace& place, const std::string& after, std::size_t limit,
                             const std::stop_token& stop);

    /// For a malformed entry, every field is a header. For one that is gone, only the topic is set.
    Poison read_entry(const PoisonPlace& place, const std::string& entry, const std::stop_token& stop);

    /// Runs stream_settle.lua, which describes `action`.
    bool settle(const PoisonPlace& place, const std::string& consumer, const std::string& entry,
                const RedisWords& action, const std::stop_token& stop);

private:
    std::string read_reason(const PoisonPlace& place, const std::string& entry, const std::stop_token& stop);

    StreamClients& clients_;
    const std::string settle_script_ = draining_script(lua::stream_settle);
};

}  // namespace outbox::redis
