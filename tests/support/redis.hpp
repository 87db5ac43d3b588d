#pragma once

#include "process.hpp"

#include <outbox/redis.hpp>
#include <outbox/testing/store.hpp>

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

struct redisContext;

namespace support {

/// Plain hiredis, as a user of another client would have.
class RedisSession {
public:
    explicit RedisSession(int port);

    /// The reply as text, errors too. An array's elements are joined by spaces.
    std::string operator()(const outbox::RedisWords& command) { return pipeline({command}).front(); }
    std::vector<std::string> pipeline(const std::vector<outbox::RedisWords>& commands);

    [[nodiscard]] redisContext* context() const { return context_.get(); }

private:
    std::shared_ptr<redisContext> context_;
};

/// The reply on a new connection, or the error. Sentinel closes the connections of a server whose role it changes.
inline std::string poll_redis(int port, const outbox::RedisWords& command) try {
    return RedisSession{port}(command);
} catch (const std::runtime_error& error) {
    return error.what();
}

inline std::string redis_url(int port) { return "redis://127.0.0.1:" + std::to_string(port); }

/// A prefix of its own.
class RedisStore final : public outbox::testing::Store {
public:
    explicit RedisStore(outbox::RedisOptions chosen = {.url = variable("OUTBOX_REDIS_URL")});
    /// On the shared server of that name: `redis`, `redis-cluster`, `redis-sentinel` or `redis-tls`.
    static std::unique_ptr<RedisStore> shared(const std::string& name);
    ~RedisStore() override;

    std::shared_ptr<outbox::OutboxBackend> connect() override;
    using Store::begin;
    std::unique_ptr<Transaction> begin(outbox::Duration dedup_window) override;

    [[nodiscard]] std::string key(const std::string& name) const { return '{' + options.prefix + "}:" + name; }
    /// On whichever server has the outbox's keys.
    outbox::RedisReply query(const outbox::RedisWords& command) const;
    /// For `outboxctl`.
    [[nodiscard]] Environment environment() const;

    outbox::RedisOptions options;
};

}  // namespace support
