#pragma once

#include "connection.hpp"

#include <outbox/detail/guarded.hpp>
#include <outbox/detail/pool.hpp>
#include <outbox/redis/options.hpp>

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

namespace outbox::redis {

/// Connections to whichever server is the primary for one key: a single node, one that Sentinels name, or the
/// owner of its slot in a Cluster. Thread-safe.
class Client {
public:
    /// Throws `ConfigError`.
    Client(const RedisOptions& options, std::string key, std::size_t pool_size);

    /// A connection outside the pool. Throws `TryAgain` if no primary can be found at present.
    std::unique_ptr<Connection> connect(const std::stop_token& stop);

    /// Runs `work` on a connection, and again for as long as the timeout allows whenever it throws `TryAgain`.
    template <class Work>
    auto use(const std::stop_token& stop, const Work& work) {
        const auto deadline = std::chrono::steady_clock::now() + options_.timeout;
        std::optional<Endpoint> ask;
        for (int failures = 1;; ++failures) {
            try {
                if (!ask) return pool_.use(stop, work);
                return work(*connect_asking(*ask, stop));
            } catch (const TryAgain& refusal) {
                if (std::chrono::steady_clock::now() >= deadline) throw StoreError{refusal.what()};
                ask = refusal.ask() != nullptr ? std::optional{*refusal.ask()} : std::nullopt;
            }
            if (!ask && failures > 1) pause(failures - 1, stop);
        }
    }

    /// Sleeps for a jittered time that grows with `failures`. Throws on a stop request.
    static void pause(int failures, const std::stop_token& stop);

private:
    std::unique_ptr<Connection> open(const Endpoint& endpoint, bool sentinel, const std::stop_token& stop) const;
    std::unique_ptr<Connection> connect_through(const Endpoint& seed, const std::stop_token& stop);
    std::unique_ptr<Connection> connect_asking(const Endpoint& endpoint, const std::stop_token& stop) const;

    const RedisOptions options_;
    const Url url_;
    const std::string key_;
    std::optional<TlsContext> tls_;
    /// The nodes of the Cluster as last seen. The last to work comes first.
    detail::PerProcess<detail::Guarded<std::vector<Endpoint>>> known_;
    detail::Pool<Connection> pool_;
};

}  // namespace outbox::redis
