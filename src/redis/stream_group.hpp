#pragma once

#include "scripts.hpp"
#include "stream_clients.hpp"
#include "stream_entry.hpp"
#include "stream_poison.hpp"

#include <outbox/redis/stream_consumer.hpp>

namespace outbox::redis {

/// A consumer group's requests that concern one stream at a time. Calls throw `StoreError`. Thread-safe.
class StreamGroup {
public:
    struct Pending {
        StreamId id;
        /// Its failures so far, or -1 if it was replayed.
        int attempts = 0;
    };

    struct Claimed {
        std::vector<Pending> entries;
        /// Those that were pending, but no longer in the stream.
        std::vector<StreamId> gone;
        bool has_poison = false;
    };

    /// Throws `ConfigError`.
    StreamGroup(RedisOptions redis, StreamConsumerOptions chosen);

    /// True if the group was missing.
    bool create(const std::string& stream, StartFrom from, const std::stop_token& stop);

    /// Takes over other consumers' idle entries, and refreshes this one's: all of those, or with `own_idle` only
    /// the ones idle for that long. With `restarted`, its own are from a process that has gone.
    Claimed claim(const std::string& stream, Duration own_idle, bool restarted, std::size_t most,
                  const std::stop_token& stop);

    /// Each crash of its consumer costs an entry an attempt, up to this many. From there on it is handled alone,
    /// and charged beforehand, so that only the one which causes the crashes becomes poison.
    [[nodiscard]] int suspect_attempts() const { return std::min(2, options.max_attempts - 1); }

    /// Raises the stream's stored retention to this consumer's, if that is explicit. Each trim does so too.
    void store_retention(const std::string& stream, const std::stop_token& stop);

    /// Trims until `until`, and says how many. `from` is where the next call should start.
    std::size_t trim(const std::string& stream, std::string& from, Cutoff until, const std::stop_token& stop);

    /// `action` is that of stream_settle.lua.
    bool settle(const std::string& stream, const std::string& entry, const RedisWords& action,
                const std::stop_token& stop);

    [[nodiscard]] PoisonPlace poison_place(const std::string& stream) const {
        return {.stream = stream,
                .group = options.group,
                .poison_consumer = options.poison_consumer,
                .fields = options.fields};
    }

    StreamClients clients;
    StreamPoison poison{clients};
    /// With no null pointers.
    const StreamConsumerOptions options;

private:
    Reply run(const std::string& script, const RedisWords& keys, const RedisWords& arguments,
              const std::stop_token& stop);
    Reply trim_page(const std::string& stream, const std::string& from, const std::stop_token& stop);

    const std::string claim_script_ = draining_script(lua::stream_claim);
    const std::string trim_script_ = draining_script(lua::stream_trim);
};

}  // namespace outbox::redis
