#pragma once

#include <outbox/message/patterns.hpp>
#include <outbox/service/backoff.hpp>
#include <outbox/service/circuit_breaker.hpp>
#include <outbox/spi/publisher.hpp>
#include <outbox/util/require.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace outbox {

enum class StartFrom : std::uint8_t { oldest, now };

/// What a dead message does to the rest of its lane.
enum class OnDead : std::uint8_t { hold_lane, continue_lane };

struct RouteOptions {
    /// Topic patterns, in which `*` is any run of characters. If empty: the stored patterns, or `*` for a new route.
    std::vector<std::string> topics{};
    /// Whether a new or widened route takes retained messages that another route matches too.
    /// Needed only if there are any. Messages that no other route matches are always taken.
    std::optional<StartFrom> start_from{};
    /// Fixed when the route is created. If absent: the stored number, or 1 for a new route.
    std::optional<int> partitions{};
    /// A consumer that reads only committed records sees each message once. It can be switched on or off in any deploy.
    bool exactly_once = false;
    int max_attempts = 10;
    Backoff backoff{};
    OnDead on_dead = OnDead::hold_lane;
    /// After this many rejections in a row on different lanes the topic is blamed: it is parked, and what it rejects
    /// is retried instead of dying. New messages are still tried at once, and one that arrives ends the parking.
    std::size_t park_after_rejections = 10;
    /// If absent, each publisher object gets one of its own.
    std::shared_ptr<CircuitBreaker> breaker{};

    void validate(const std::string& prefix) const {
        using util::require;
        const auto field = [&](std::string_view which) { return util::cat(prefix, which); };
        for (const auto& pattern : topics) {
            require(is_legal_pattern(pattern), field("topics: " + util::quote(pattern)),
                    util::cat(spi::name_rule, ", with '*' as a wildcard"));
        }
        const int count = partitions.value_or(1);
        require(count >= 1 && count <= 256, field("partitions"), "must be from 1 to 256");
        require(max_attempts >= 1, field("max_attempts"), "must be at least 1");
        require(park_after_rejections >= 1, field("park_after_rejections"), "must be at least 1");
        backoff.validate(field("backoff"));
    }
};

/// A named reader of the log, with one destination.
struct Route {
    std::string name{};
    std::shared_ptr<Publisher> publisher{};
    RouteOptions options{};

    void validate() const {
        using util::require;
        const auto field = [&](std::string_view which) { return util::cat("route ", name, ": ", which); };
        require(spi::is_legal_name(name), "route name " + util::quote(name), spi::name_rule);
        require(publisher != nullptr, field("publisher"), "must not be null");
        require(!options.exactly_once || publisher->transactional(), field("exactly_once"),
                "needs a publisher with transactions, such as Kafka");
        if (options.exactly_once) publisher->validate_for_transactions();
        options.validate(field(""));
    }
};

/// Those of the routes' publishers that have one, each once.
template <class Routes>
std::vector<std::shared_ptr<PoisonStore>> poison_stores_of(const Routes& routes) {
    std::vector<std::shared_ptr<PoisonStore>> all;
    for (const Route& route : routes) {
        auto one = route.publisher->poison();
        if (one && std::ranges::count(all, one) == 0) all.push_back(std::move(one));
    }
    return all;
}

}  // namespace outbox
