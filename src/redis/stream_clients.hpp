#pragma once

#include "client.hpp"

#include <map>
#include <mutex>

namespace outbox::redis {

/// The client for each stream: one for all of them, or on a Cluster one for each slot. Thread-safe.
class StreamClients {
public:
    /// Throws `ConfigError`.
    explicit StreamClients(RedisOptions options)
        : options_{std::move(options)}, any_{options_, "outbox", options_.pool_size, Client::Holds::streams} {}

    [[nodiscard]] const RedisOptions& options() const { return options_; }

    /// Streams with the same client can share a command.
    Client& of(const std::string& stream, const std::stop_token& stop) {
        auto& [mutex, by_slot, by_stream] = directory_.get();
        std::unique_lock lock{mutex};
        if (const auto known = by_stream.find(stream); known != by_stream.end()) return *known->second;
        lock.unlock();
        const auto slot = any_.use_unconfirmed(stop, [&](Connection& connection) {
            return connection.slot ? connection.call({"CLUSTER", "KEYSLOT", stream}, stop).number() : -1;
        });
        lock.lock();
        return *(by_stream[stream] =
                     slot < 0 ? &any_
                              : &by_slot.try_emplace(slot, options_, stream, options_.pool_size, Client::Holds::streams)
                                     .first->second);
    }

    /// Returns an error as a reply.
    Reply try_call(const std::string& stream, const RedisWords& command, const std::stop_token& stop) {
        return of(stream, stop).use(stop, [&](Connection& connection) {
            return connection.run({&command, 1}, stop).front();
        });
    }

    Reply call(const std::string& stream, const RedisWords& command, const std::stop_token& stop) {
        return try_call(stream, command, stop).checked();
    }

private:
    struct Directory {
        std::mutex mutex;
        std::map<std::int64_t, Client> by_slot;
        std::map<std::string, Client*> by_stream;
    };

    const RedisOptions options_;
    Client any_;
    util::PerProcess<Directory> directory_;
};

}  // namespace outbox::redis
