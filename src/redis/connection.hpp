#pragma once

#include "reply.hpp"
#include "transport.hpp"

#include <outbox/redis/command.hpp>

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace outbox::redis {

/// The server ran nothing, and the same request may succeed in a moment, on a new connection.
class TryAgain : public StoreError {
public:
    explicit TryAgain(const std::string& what, const std::optional<Endpoint>& target = {})
        : StoreError{what}, ask_{target ? std::make_shared<const Endpoint>(*target) : nullptr} {}

    /// Set if the slot is on its way to this node, which takes requests for it only when asked.
    [[nodiscard]] const Endpoint* ask() const { return ask_.get(); }

private:
    std::shared_ptr<const Endpoint> ask_;
};

/// Trying again cannot help.
class Refused : public StoreError {
public:
    using StoreError::StoreError;
};

/// The replies passed `Connection::bytes_allowed`.
class RepliesTooLarge : public StoreError {
public:
    using StoreError::StoreError;
};

/// Sleeps for a jittered time that grows with `failures`. Throws on a stop request.
void pause(int failures, const std::stop_token& stop);

/// Commands and replies on one transport. Calls throw `StoreError`, after which it must be dropped.
class Connection {
public:
    Connection(std::unique_ptr<Transport> transport, Endpoint endpoint, Duration timeout);

    /// Sends the commands together, and returns a reply for each, errors too. Throws `TryAgain` for those that call for
    /// it.
    std::vector<Reply> run(std::span<const RedisWords> commands, const std::stop_token& stop);

    /// Throws if the reply is an error.
    Reply call(const RedisWords& command, const std::stop_token& stop) {
        return run({&command, 1}, stop).front().checked();
    }

    /// Runs a script, which must stay at its address, by its digest. Returns an error as a reply.
    Reply try_eval(const std::string& script, std::span<const std::string> keys, RedisWords arguments,
                   const std::stop_token& stop);

    /// Throws if the reply is an error.
    Reply eval(const std::string& script, std::span<const std::string> keys, RedisWords arguments,
               const std::stop_token& stop) {
        return try_eval(script, keys, std::move(arguments), stop).checked();
    }

    /// The next reply or published message, if one comes by the deadline.
    std::optional<Reply> receive(Cutoff deadline, const std::stop_token& stop);

    /// An idle connection has nothing to say, unless it is being closed.
    [[nodiscard]] bool usable();

    [[nodiscard]] const Endpoint& endpoint() const { return endpoint_; }

    Duration timeout;
    /// How many more bytes may be received.
    std::size_t bytes_allowed = SIZE_MAX;
    /// On a Cluster, the slot that this connection is for.
    std::optional<std::int64_t> slot;
    /// The slot is being imported by this node.
    bool asking = false;
    /// Its user has made its own checks of the server.
    bool vetted = false;
    /// When a `FailoverGuard` last looked at the server.
    Cutoff checked_at{};

private:
    void check_redirection(const Reply& reply) const;

    std::unique_ptr<Transport> transport_;
    Endpoint endpoint_;
    std::unique_ptr<redisReader, decltype(&redisReaderFree)> reader_{redisReaderCreate(), redisReaderFree};
    std::vector<char> buffer_ = std::vector<char>(65536);
    std::map<const std::string*, std::string> digests_;
};

}  // namespace outbox::redis
