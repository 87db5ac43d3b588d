#pragma once

#include <outbox/message/message.hpp>
#include <outbox/service/force.hpp>
#include <outbox/spi/backend.hpp>

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

namespace outbox {

struct DeadLetter {
    std::string route{};
    Uuid id{};
    /// Without headers if those are what could not be decoded.
    Message message{};
    int attempts = 0;
    std::string reason{};
    Timestamp enqueued_at{};
    Timestamp first_failed_at{};
    Timestamp died_at{};
};

/// Selects the dead messages that match every field that is set.
struct DeadFilter {
    std::optional<std::string> route{};
    std::optional<Uuid> id{};
    std::optional<std::string> topic{};
    std::optional<std::string> key{};
    /// Part of the reason.
    std::optional<std::string> reason{};
    std::optional<Timestamp> died_after{};
    std::optional<Timestamp> died_before{};

    [[nodiscard]] bool selects(const Entry& entry, const HeldState& state) const {
        return (!id || entry.id == *id) && (!topic || spi::own_topic(entry.topic) == *topic) &&
               (!key || entry.key == *key) && (!reason || state.reason.find(*reason) != std::string::npos) &&
               (!died_after || state.last_failed_at > *died_after) &&
               (!died_before || state.last_failed_at < *died_before);
    }
};

/// A store's dead messages. Works from any process, with or without a running relay. Calls throw
/// `StoreError`, or `ConfigError` if the filter names a route that the store does not have.
class DeadLetters {
public:
    explicit DeadLetters(std::shared_ptr<OutboxBackend> backend) : backend_{std::move(backend)} {}

    /// Told how many so far, after each batch.
    using Progress = std::function<void(std::size_t)>;

    /// The first `limit`, by route and then oldest first.
    [[nodiscard]] std::vector<DeadLetter> list(const DeadFilter& filter = {}, std::size_t limit = 100,
                                               const std::stop_token& stop = {}) const {
        std::vector<DeadLetter> letters;
        scan(filter, true, stop, [&](const Reader& reader, const HeldPage& page, std::span<const std::size_t> chosen) {
            for (const auto i : chosen.first(std::min(chosen.size(), limit - letters.size()))) {
                const Entry& entry = page.entries[i];
                const HeldState& state = page.states[i];
                letters.push_back({reader.route, entry.id, spi::as_produced(entry).salvage(), state.attempts,
                                   state.reason, entry.enqueued_at, state.first_failed_at, state.last_failed_at});
            }
            return letters.size() < limit;
        });
        return letters;
    }

    [[nodiscard]] std::size_t count(const DeadFilter& filter = {}, const std::stop_token& stop = {}) const {
        std::size_t total = 0;
        scan(filter, false, stop, [&](const auto&, const auto&, auto chosen) {
            total += chosen.size();
            return true;
        });
        return total;
    }

    /// Sends them again with a fresh budget of attempts, ahead of whatever waits behind them. Returns how many.
    /// Throws `NeedsForce`, having replayed none, if the inbox may have forgotten one.
    std::size_t replay(const DeadFilter& filter, Force force = Force::no, const Progress& progress = {},
                       const std::stop_token& stop = {}) {
        if (const auto horizon = backend_->read_stats(stop).inbox_horizon; horizon && force == Force::no) {
            scan(filter, false, stop, [&](const auto&, const HeldPage& page, auto chosen) {
                for (const auto i : chosen) spi::check_horizon(page.entries[i].enqueued_at, *horizon);
                return true;
            });
        }
        return resolve(filter, Remedy::replay, progress, stop);
    }

    /// Gives them up for good, which frees their lanes. Returns how many.
    std::size_t discard(const DeadFilter& filter, const Progress& progress = {}, const std::stop_token& stop = {}) {
        return resolve(filter, Remedy::discard, progress, stop);
    }

private:
    void scan(const DeadFilter& filter, bool bodies, const std::stop_token& stop,
              const std::function<bool(const Reader&, const HeldPage&, std::span<const std::size_t>)>& visit) const {
        const auto catalog = backend_->read_catalog(stop);
        if (filter.route) catalog.require_route(*filter.route);
        for (const auto& state : catalog.readers) {
            if (state.dead == 0 || (filter.route && state.reader.route != *filter.route)) continue;
            for (Position after = 0;;) {
                const auto page = backend_->read_dead(state.reader.id, after, {.bodies = bodies}, stop);
                std::vector<std::size_t> chosen;
                for (std::size_t i = 0; i < page.entries.size(); ++i) {
                    if (filter.selects(page.entries[i], page.states[i])) chosen.push_back(i);
                }
                if (!visit(state.reader, page, chosen)) return;
                if (!page.truncated) break;
                after = page.entries.back().position;
            }
        }
    }

    std::size_t resolve(const DeadFilter& filter, Remedy remedy, const Progress& progress,
                        const std::stop_token& stop) {
        std::size_t total = 0;
        scan(filter, false, stop, [&](const Reader& reader, const HeldPage& page, std::span<const std::size_t> chosen) {
            std::vector<Position> positions;
            for (const auto i : chosen) positions.push_back(page.entries[i].position);
            if (!positions.empty()) total += backend_->resolve(reader.id, positions, remedy, stop);
            if (progress) progress(total);
            return true;
        });
        return total;
    }

    std::shared_ptr<OutboxBackend> backend_;
};

}  // namespace outbox
