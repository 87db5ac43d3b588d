#include "client.hpp"

#include "scripts.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

namespace outbox::redis {
namespace {

void add_once(std::vector<Endpoint>& all, const Endpoint& endpoint) {
    if (std::ranges::count(all, endpoint) == 0) all.push_back(endpoint);
}

/// The provider's, if there is one. Its user may be left to `login`.
Credentials provided(const CredentialProvider& provider, const Credentials& login = {}) {
    if (!provider) return login;
    const auto [user, password] = provider();
    return {user.empty() ? login.user : user, password};
}

/// Throws `TryAgain` if `work` throws `StoreError` for each choice.
template <class Choices, class Work>
auto first_that_works(const Choices& choices, const std::stop_token& stop, const Work& work) {
    std::string last_error;
    for (const auto& choice : choices) {
        try {
            return work(choice);
        } catch (const Refused&) {
            throw;
        } catch (const StoreError& error) {
            if (stop.stop_requested()) throw;
            last_error = error.what();
        }
    }
    throw TryAgain{last_error};
}

}  // namespace

Client::Client(const RedisOptions& options, std::string key, std::size_t pool_size, Holds holds)
    : options_{options},
      url_{options.url},
      key_{std::move(key)},
      sentinels_{url_.seeds, options.connect_timeout / 4},
      guard_{behind_sentinel() ? FailoverGuard::AskSentinels{std::bind_front(&Client::ask_sentinels, this)} : nullptr,
             options.timeout / 5,
             holds == Holds::store ? RedisWords{"EVAL", draining_script(lua::mark), "1", key_} : RedisWords{"PING"}},
      pool_{pool_size, [this](const auto& stop) { return connect(stop); }} {
    util::require(options.pool_size >= 1, "pool_size", "must be at least 1");
    util::require_duration(options.fallback_poll, "fallback_poll");
    util::require_duration(options.connect_timeout, "connect_timeout");
    util::require_duration(options.timeout, "timeout");
    const auto& [ca_file, certificate_file, key_file, server_name] = options.tls;
    util::require(url_.tls || (ca_file + certificate_file + key_file + server_name).empty(), "tls",
                  "is set, but url starts with redis:// and not rediss://");
    if (url_.tls) tls_.emplace(options.tls);
}

/// Gives `work` a connection to each address of the host in turn, until it returns.
template <class Work>
auto Client::at_any_address(const Endpoint& endpoint, const SentinelLogin& sentinel, const std::stop_token& stop,
                            const Work& work) {
    // A name that does not resolve is worth another try too.
    auto addresses = first_that_works(std::array{endpoint}, stop, resolve);
    auto worked = addresses_->get();
    std::ranges::rotate(addresses, std::ranges::find(addresses, worked[endpoint.text()]));
    return first_that_works(addresses, stop, [&](const std::string& address) {
        auto result = work(open_at(endpoint, address, sentinel, stop));
        if (address != addresses.front()) {
            worked[endpoint.text()] = address;
            addresses_->set(worked);
        }
        return result;
    });
}

template <class Work>
auto Client::at_any_seed(const std::stop_token& stop, const Work& work) {
    auto seeds = known_->get();
    for (const auto& seed : url_.seeds) add_once(seeds, seed);
    return first_that_works(seeds, stop, [&](const Endpoint& seed) {
        auto result = at_any_address(seed, std::nullopt, stop, work);
        std::vector reordered{seed};
        for (const auto& other : known_->get()) add_once(reordered, other);
        known_->set(reordered);
        return result;
    });
}

std::unique_ptr<Connection> Client::open_at(const Endpoint& endpoint, const std::string& address,
                                            const SentinelLogin& sentinel, const std::stop_token& stop) const {
    auto transport =
        connect_socket(endpoint, address, std::chrono::steady_clock::now() + options_.connect_timeout, stop);
    if (tls_) transport = tls_->secure(std::move(transport), endpoint.host, options_.connect_timeout, stop);
    auto connection = std::make_unique<Connection>(std::move(transport), endpoint, options_.connect_timeout);

    const auto login = sentinel ? *sentinel : provided(options_.credentials, url_.credentials);
    std::vector<RedisWords> greeting;
    if (!login.user.empty() || !login.password.empty()) {
        greeting.push_back({"AUTH", login.user.empty() ? "default" : login.user, login.password});
    }
    if (!sentinel && url_.database != 0) greeting.push_back({"SELECT", std::to_string(url_.database)});
    greeting.push_back({"PING"});
    for (const auto& reply : connection->run(greeting, stop)) {
        if (sentinel && reply.is_forbidden()) continue;
        try {
            reply.checked();
        } catch (const StoreError& error) {
            throw Refused{error.what()};
        }
    }
    return connection;
}

std::unique_ptr<Connection> Client::open(const Endpoint& endpoint, const std::stop_token& stop) {
    return at_any_address(endpoint, std::nullopt, stop, [](auto connection) { return connection; });
}

SentinelView Client::ask_sentinels(const std::stop_token& stop) {
    // The user's provider runs on the caller's thread, and once.
    const SentinelLogin login = provided(options_.sentinel_credentials);
    const auto ask_one = [&](const Endpoint& sentinel, const std::stop_token& interrupt) {
        return at_any_address(sentinel, login, interrupt, [&](const auto& connection) {
            return ask_sentinel(*connection, options_.sentinel_primary, interrupt);
        });
    };
    return sentinels_.ask(ask_one, stop);
}

std::unique_ptr<Connection> Client::connect_through(std::unique_ptr<Connection> connection,
                                                    const std::stop_token& stop) {
    const auto seed = connection->endpoint();
    if (!behind_sentinel() && connection->call({"INFO", "cluster"}, stop).info("cluster_enabled") == "1") {
        const auto slot = connection->call({"CLUSTER", "KEYSLOT", key_}, stop).number();
        const auto ranges = connection->call({"CLUSTER", "SLOTS"}, stop);
        auto known = url_.seeds;
        std::optional<Endpoint> owner;
        for (const auto range : ranges.items()) {
            // The primary comes first, after the range's two ends. With no host, it is where the seed is.
            for (std::size_t i = 2; i < range.size(); ++i) {
                const Endpoint node{range[i][0].bytes().empty() ? seed.host : range[i][0].text(),
                                    static_cast<int>(range[i][1].number())};
                add_once(known, node);
                if (i == 2 && range[0].number() <= slot && slot <= range[1].number()) owner = node;
            }
        }
        known_->set(known);
        if (!owner) throw StoreError{"Redis: no node of the Cluster has the outbox's slot"};
        if (owner != seed) connection = open(*owner, stop);
        connection->slot = slot;
    }
    if (connection->call({"INFO", "replication"}, stop).info("role") != "master") {
        throw StoreError{fmt::format("Redis at {} is a replica", connection->endpoint().text())};
    }
    connection->timeout = options_.timeout;
    return connection;
}

std::unique_ptr<Connection> Client::connect(const std::stop_token& stop) {
    const auto through = [&](auto seed) { return connect_through(std::move(seed), stop); };
    if (!behind_sentinel()) return at_any_seed(stop, through);
    const auto view = ask_sentinels(stop);
    if (view.promoting) throw TryAgain{"Redis: Sentinel is promoting a replica"};
    return at_any_address(view.primary, std::nullopt, stop, through);
}

std::unique_ptr<Connection> Client::connect_asking(const Endpoint& endpoint, const std::stop_token& stop) {
    auto connection = open(endpoint, stop);
    connection->slot = connection->call({"CLUSTER", "KEYSLOT", key_}, stop).number();
    connection->timeout = options_.timeout;
    connection->asking = true;
    return connection;
}

}  // namespace outbox::redis
