#pragma once

#include "failover_guard.hpp"

#include <outbox/redis/options.hpp>
#include <outbox/spi/pool.hpp>
#include <outbox/util/guarded.hpp>

#include <map>
#include <memory>
#include <optional>
#include <vector>

namespace outbox::redis {

/// Connections to whichever server is the primary for one key: a single node, one that Sentinels name, or the
/// owner of its slot in a Cluster. Thread-safe.
class Client {
public:
    /// Whether `key` is a store's state, whose reads need confirming as well as its writes.
    enum class Holds : bool { streams, store };

    /// Throws `ConfigError`.
    Client(const RedisOptions& options, std::string key, std::size_t pool_size, Holds holds = Holds::store);

    /// A connection outside the pool. Throws `TryAgain` if no primary can be found at present.
    std::unique_ptr<Connection> connect(const std::stop_token& stop);

    /// Runs `work` on a connection, and again for as long as the timeout allows whenever it throws `TryAgain`.
    template <class Work>
    auto use_unconfirmed(const std::stop_token& stop, const Work& work) {
        const auto deadline = std::chrono::steady_clock::now() + options_.timeout;
        const auto checked_work = [&](Connection& connection) {
            guard_.check_idle(connection, stop);
            return work(connection);
        };
        std::optional<Endpoint> ask;
        for (int failures = 1;; ++failures) {
            try {
                if (!ask) return pool_.use(stop, checked_work);
                return work(*connect_asking(*ask, stop));
            } catch (const TryAgain& refusal) {
                if (std::chrono::steady_clock::now() >= deadline) throw StoreError{refusal.what()};
                ask = refusal.ask() != nullptr ? std::optional{*refusal.ask()} : std::nullopt;
            }
            if (!ask && failures > 1) pause(failures - 1, stop);
        }
    }

    /// The same, followed by `confirm`.
    template <class Work>
    auto use(const std::stop_token& stop, const Work& work) {
        return use_unconfirmed(stop, [&](Connection& connection) {
            auto result = work(connection);
            confirm(connection, stop);
            return result;
        });
    }

    /// Returns once a planned failover can no longer undo the connection's answers. Throws `Unconfirmed`.
    /// Only Sentinel needs any work: `FAILOVER` and `CLUSTER FAILOVER` stop writes until the replica has them all.
    void confirm(Connection& connection, const std::stop_token& stop) {
        if (behind_sentinel()) await_replicas(connection, stop);
    }

    /// As `confirm`, but waits for the replicas in any deployment.
    void await_replicas(Connection& connection, const std::stop_token& stop) { guard_.confirm(connection, stop); }

    /// `findings`, and after them what could hide a failover.
    [[nodiscard]] std::vector<Finding> with_sentinel_findings(std::vector<Finding> findings) const {
        std::ranges::move(sentinels_.findings(), std::back_inserter(findings));
        return findings;
    }

private:
    /// Absent for a server that is not a Sentinel.
    using SentinelLogin = std::optional<Credentials>;

    [[nodiscard]] bool behind_sentinel() const { return !options_.sentinel_primary.empty(); }

    template <class Work>
    auto at_any_address(const Endpoint& endpoint, const SentinelLogin& sentinel, const std::stop_token& stop,
                        const Work& work);
    template <class Work>
    auto at_any_seed(const std::stop_token& stop, const Work& work);

    std::unique_ptr<Connection> open_at(const Endpoint& endpoint, const std::string& address,
                                        const SentinelLogin& sentinel, const std::stop_token& stop) const;
    std::unique_ptr<Connection> open(const Endpoint& endpoint, const std::stop_token& stop);
    SentinelView ask_sentinels(const std::stop_token& stop);
    std::unique_ptr<Connection> connect_through(std::unique_ptr<Connection> connection, const std::stop_token& stop);
    std::unique_ptr<Connection> connect_asking(const Endpoint& endpoint, const std::stop_token& stop);

    const RedisOptions options_;
    const Url url_;
    const std::string key_;
    std::optional<TlsContext> tls_;
    /// The nodes of the Cluster as last seen. The last to work comes first.
    util::PerProcess<util::Guarded<std::vector<Endpoint>>> known_;
    /// For each host and port with several addresses, the last that worked.
    util::PerProcess<util::Guarded<std::map<std::string, std::string>>> addresses_;
    Sentinels sentinels_;
    FailoverGuard guard_;
    spi::Pool<Connection> pool_;
};

}  // namespace outbox::redis
