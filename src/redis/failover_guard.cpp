#include "failover_guard.hpp"

#include <outbox/util/current_error.hpp>

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <limits>

namespace outbox::redis {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

RedisWords replication_info() { return {"INFO", "replication", "stats"}; }

}  // namespace

/// A primary's account of its replicas.
struct FailoverGuard::Replication {
    /// Throws `StoreError` if the server is not a primary.
    explicit Replication(const Reply& info)
        : history{info.checked().info("master_replid")},
          roster{fmt::format("{} {} {}", history, info.info("sync_full"), info.info("sync_partial_ok"))},
          offset{number_in<std::int64_t>(info.info("master_repl_offset")).value_or(0)} {
        if (info.info("role") != "master") throw StoreError{"Redis: the server is no longer the primary"};
        for (int i = 0;; ++i) {
            // ip=10.0.0.2,port=6379,state=online,offset=1234,lag=0
            const auto line = info.info(fmt::format("slave{}", i));
            const auto at = line.find(",offset=");
            if (at == std::string_view::npos) return;
            roster += line.substr(0, at);
            if (line.find("state=online") == std::string_view::npos) continue;
            const auto rest = line.substr(at + 8);
            confirmed.push_back(number_in<std::int64_t>(rest.substr(0, rest.find(','))).value_or(0));
        }
    }

    [[nodiscard]] std::size_t reached(std::int64_t wanted) const {
        return static_cast<std::size_t>(std::ranges::count_if(confirmed, [&](auto one) { return one >= wanted; }));
    }

    /// Offsets of another history mean nothing here.
    [[nodiscard]] std::int64_t missed_in(const Baseline& baseline) const {
        return baseline.history == history ? baseline.missed : 0;
    }

    std::string history;
    /// Changes when a replica comes or goes, also if it has done both since the last look.
    std::string roster;
    std::int64_t offset;
    /// The offset that each online replica last reported.
    std::vector<std::int64_t> confirmed;
};

void FailoverGuard::check_idle(Connection& connection, const std::stop_token& stop) {
    if (!ask_ || steady_clock::now() < connection.checked_at + 20ms) return;
    try {
        check_primary(connection, Replication{connection.call(replication_info(), stop)}, std::nullopt, stop);
    } catch (const StoreError& error) {
        if (stop.stop_requested()) throw;
        throw TryAgain{error.what()};
    }
}

void FailoverGuard::confirm(Connection& connection, const std::stop_token& stop) {
    // A server with no replica and no Sentinel is spared the round trip.
    if (!ask_ && baseline_->get().keeping_up == 0 && steady_clock::now() < connection.checked_at + 100ms) return;
    try {
        await_replicas(connection, stop);
    } catch (...) {
        throw Unconfirmed{util::current_error()};
    }
}

std::size_t FailoverGuard::keeping_up(const Replication& seen, const Baseline& baseline) {
    const auto missed = seen.missed_in(baseline);
    if (missed == 0) return seen.confirmed.size();
    // One that lags steadily reaches any fixed offset in the end, and would then hold up the next call too.
    auto recent = recent_->get();
    if (const auto now = steady_clock::now(); now >= recent.stale_at)
        recent_->set(recent = {seen.offset, now + timeout_ / 2});
    return std::max(std::min(baseline.keeping_up, seen.reached(missed)), seen.reached(std::max(recent.offset, missed)));
}

bool FailoverGuard::takes_turn_to_ask() {
    const auto now = steady_clock::now();
    auto due_at = ask_at_.load();
    return now >= due_at && ask_at_.compare_exchange_strong(due_at, now + 5s);
}

SentinelView FailoverGuard::ask(bool lost_replica, const std::stop_token& stop) const {
    auto view = ask_(stop);
    // A Sentinel looks at a replica that it promotes once a second, and only then gives out its address.
    for (const auto until = steady_clock::now() + 2s; lost_replica && !view.epoch && steady_clock::now() < until;) {
        pause(8, stop);
        view = ask_(stop);
    }
    return view;
}

void FailoverGuard::await_replicas(Connection& connection, const std::stop_token& stop) {
    const auto baseline = baseline_->get();
    const auto started = steady_clock::now();
    // In short turns, since WAIT does not end when a replica leaves.
    const auto turn = std::to_string(std::clamp<Duration>(timeout_, 1ms, 50ms) / 1ms);
    std::vector<RedisWords> commands{mark_, {"WAIT", std::to_string(baseline.keeping_up), turn}, replication_info()};
    std::optional<std::int64_t> written;
    bool forbidden = false;
    while (true) {
        const auto replies = connection.run(commands, stop);
        const Replication seen{replies[2]};
        written = written.value_or(seen.offset);
        const auto wanted = keeping_up(seen, baseline);
        // Where the mark or WAIT is refused, replicas still report by themselves once a second.
        forbidden = forbidden || replies[0].is_error() || replies[1].is_error();
        const auto confirmed = forbidden ? seen.reached(*written) : static_cast<std::size_t>(replies[1].number());
        if (confirmed >= wanted) return check_primary(connection, seen, std::nullopt, stop);
        if (steady_clock::now() - started >= timeout_ + (forbidden ? 1s : 0s))
            return check_primary(connection, seen, written, stop);
        if (forbidden) pause(4, stop);
        commands[0] = {"PING"};
        commands[1][1] = std::to_string(wanted);
    }
}

void FailoverGuard::check_primary(Connection& connection, const Replication& seen, std::optional<std::int64_t> missed,
                                  const std::stop_token& stop) {
    auto baseline = baseline_->get();
    const auto now = connection.checked_at = steady_clock::now();
    const bool changed = missed || seen.roster != baseline.roster;
    const auto before = baseline.keeping_up;
    baseline.keeping_up = missed ? seen.reached(*missed) : keeping_up(seen, baseline);
    baseline.missed = baseline.keeping_up < seen.confirmed.size() ? missed.value_or(seen.missed_in(baseline)) : 0;
    // Nothing on the primary shows the promotion of a replica that was not keeping up.
    const bool due = baseline.keeping_up < baseline.replicas && takes_turn_to_ask();
    if (!changed && !due && baseline.keeping_up == before) return;

    std::optional<SentinelView> view;
    try {
        if (ask_ && (changed || due)) view = ask(baseline.keeping_up < before, stop);
    } catch (const StoreError&) {
        if (changed || stop.stop_requested()) throw;
    }
    if (view && (view->promoting || view->primary != connection.endpoint())) {
        baseline_->set({});
        throw StoreError{fmt::format("Sentinel is replacing the primary at {}", connection.endpoint().text())};
    }
    if (view) baseline.replicas = view->epoch ? view->replicas : std::numeric_limits<std::size_t>::max();
    if (changed || due) {
        // Sentinels that are slow to answer are asked less often.
        const auto asked = steady_clock::now();
        ask_at_ = asked + std::clamp<steady_clock::duration>(10 * (asked - now), 1s, 5s);
    }
    baseline.history = seen.history;
    baseline.roster = seen.roster;
    baseline_->set(std::move(baseline));
}

}  // namespace outbox::redis
