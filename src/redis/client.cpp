#include "client.hpp"

#include "scripts.hpp"

#include <algorithm>

namespace outbox::redis {
namespace {

void add_once(std::vector<Endpoint>& all, const Endpoint& endpoint) {
    if (std::ranges::count(all, endpoint) == 0) all.push_back(endpoint);
}

/// Trying again cannot help.
class Refused : public StoreError {
public:
    using StoreError::StoreError;
};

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
      guard_{sentinel_asker(), options.timeout / 5,
             holds == Holds::store ? RedisWords{"EVAL", draining_script(lua::mark), "1", key_} : RedisWords{"PING"}},
      pool_{pool_size, [this](const auto& stop) { return connect(stop); }} {
    detail::require(options.pool_size >= 1, "pool_size", "must be at least 1");
    detail::require_duration(options.fallback_poll, "fallback_poll");
    detail::require_duration(options.connect_timeout, "connect_timeout");
    detail::require_duration(options.timeout, "timeout");
    const auto& [ca_file, certificate_file, key_file, server_name] = options.tls;
    detail::require(url_.tls || (ca_file + certificate_file + key_file + server_name).empty(), "tls",
                    "is set, but url starts with redis:// and not rediss://");
    if (url_.tls) tls_.emplace(options.tls);
}

/// Gives `work` a connection to each address of the host in turn, until it returns.
template <class Work>
auto Client::at_any_address(const Endpoint& endpoint, bool sentinel, const std::stop_token& stop, const Work& work) {
    auto addresses = resolve(endpoint);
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
        auto result = at_any_address(seed, behind_sentinel(), stop, work);
        std::vector reordered{seed};
        for (const auto& other : known_->get()) add_once(reordered, other);
        known_->set(reordered);
        return result;
    });
}

std::unique_ptr<Connection> Client::open_at(const Endpoint& endpoint, const std::string& address, bool sentinel,
                                            const std::stop_token& stop) const {
    auto transport =
        connect_socket(endpoint, address, std::chrono::steady_clock::now() + options_.connect_timeout, stop);
    if (tls_) transport = tls_->secure(std::move(transport), endpoint.host, options_.connect_timeout, stop);
    auto connection = std::make_unique<Connection>(std::move(transport), endpoint, options_.connect_timeout);

    auto login = sentinel ? Credentials{} : url_.credentials;
    if (const auto& provider = sentinel ? options_.sentinel_credentials : options_.credentials) {
        const auto [user, password] = provider();
        login = {user.empty() ? login.user : user, password};
    }
    std::vector<RedisWords> greeting;
    if (!login.user.empty() || !login.password.empty()) {
        greeting.push_back({"AUTH", login.user.empty() ? "default" : login.user, login.password});
    }
    if (!sentinel && url_.database != 0) greeting.push_back({"SELECT", std::to_string(url_.database)});
    greeting.push_back({"PING"});
    for (const auto& reply : connection->run(greeting, stop)) {
        try {
            reply.checked();
        } catch (const StoreError& error) {
            throw Refused{error.what()};
        }
    }
    return connection;
}

std::unique_ptr<Connection> Client::open(const Endpoint& endpoint, bool sentinel, const std::stop_token& stop) {
    return at_any_address(endpoint, sentinel, stop, [](auto connection) { return connection; });
}

SentinelView Client::ask_through(Connection& sentinel, const std::stop_token& stop) {
    return ask_sentinels(
        sentinel, options_.sentinel_primary, [&](const Endpoint& peer) { return open(peer, true, stop); }, stop);
}

FailoverGuard::AskSentinels Client::sentinel_asker() {
    if (!behind_sentinel()) return {};
    return [this](const std::stop_token& stop) {
        return at_any_seed(stop, [&](const auto& sentinel) { return ask_through(*sentinel, stop); });
    };
}

std::unique_ptr<Connection> Client::connect_through(std::unique_ptr<Connection> connection,
                                                    const std::stop_token& stop) {
    const auto seed = connection->endpoint();
    if (behind_sentinel()) {
        const auto view = ask_through(*connection, stop);
        if (view.promoting) throw StoreError{"Redis: Sentinel is promoting a replica"};
        connection = open(view.primary, false, stop);
    } else if (connection->call({"INFO", "cluster"}, stop).info("cluster_enabled") == "1") {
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
        if (owner != seed) connection = open(*owner, false, stop);
        connection->slot = slot;
    }
    if (connection->call({"INFO", "replication"}, stop).info("role") != "master") {
        throw StoreError{detail::cat("Redis at ", connection->endpoint().text(), " is a replica")};
    }
    connection->timeout = options_.timeout;
    return connection;
}

std::unique_ptr<Connection> Client::connect(const std::stop_token& stop) {
    return at_any_seed(stop, [&](auto seed) { return connect_through(std::move(seed), stop); });
}

std::unique_ptr<Connection> Client::connect_asking(const Endpoint& endpoint, const std::stop_token& stop) {
    auto connection = open(endpoint, false, stop);
    connection->slot = connection->call({"CLUSTER", "KEYSLOT", key_}, stop).number();
    connection->timeout = options_.timeout;
    connection->asking = true;
    return connection;
}

}  // namespace outbox::redis
