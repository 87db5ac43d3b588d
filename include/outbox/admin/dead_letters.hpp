#pragma once

#include <outbox/admin/scans.hpp>
#include <outbox/service/force.hpp>
#include <outbox/spi/backend.hpp>
#include <outbox/spi/poison.hpp>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <tuple>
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

/// The dead messages of one route and topic that have the same reason, or one that differs only in its numbers.
struct DeadGroup {
    std::string route{};
    std::string topic{};
    /// If their reasons differ, each word with a digit in it is `#`. Either form works in a `DeadFilter`.
    std::string reason{};
    std::size_t count = 0;
    Timestamp first_died_at{};
    Timestamp last_died_at{};
};

namespace detail {

inline std::string without_numbers(std::string_view reason) {
    std::string out;
    while (!reason.empty()) {
        const auto size = std::ranges::find_if_not(reason, spi::is_name_character) - reason.begin();
        const auto word = reason.substr(0, std::max<std::size_t>(static_cast<std::size_t>(size), 1));
        out += word.find_first_of("0123456789") == std::string_view::npos ? word : "#";
        reason.remove_prefix(word.size());
    }
    return out;
}

}  // namespace detail

/// Selects the dead messages that match every field that is set.
struct DeadFilter {
    /// Or `group:NAME`, for the poison of a group of stream consumers.
    std::optional<std::string> route{};
    std::optional<Uuid> id{};
    /// A pattern.
    std::optional<std::string> topic{};
    std::optional<std::string> key{};
    /// Part of the reason.
    std::optional<std::string> reason{};
    std::optional<Timestamp> died_after{};
    std::optional<Timestamp> died_before{};

    [[nodiscard]] bool selects(const Entry& entry, const HeldState& state) const {
        return (!id || entry.id == *id) && detail::has_topic_and_key(entry, topic, key) &&
               (!reason || is_part_of(state.reason)) && (!died_after || state.last_failed_at > *died_after) &&
               (!died_before || state.last_failed_at < *died_before);
    }

private:
    [[nodiscard]] bool is_part_of(const std::string& stored) const {
        const auto part = util::printable(reason.value());
        // Release 0.1, and a database that is not in UTF-8, store only ASCII.
        for (const auto& form : {part, util::escape_to_ascii(part)}) {
            if (stored.find(form) != std::string::npos) return true;
        }
        return part.find('#') != std::string::npos && detail::without_numbers(stored).find(part) != std::string::npos;
    }
};

/// A store's dead messages, and the poison in the destinations that are given. Works from any process, with or without
/// a running relay. Calls throw `StoreError`, or `ConfigError` if the filter names a route that the store does not
/// have.
class DeadLetters {
public:
    /// The history names `author` for each replay and discard.
    explicit DeadLetters(std::shared_ptr<OutboxBackend> backend, Author author = {}, PoisonStores poison = {})
        : backend_{std::move(backend)}, author_{std::move(author)}, poison_{std::move(poison)} {}

    using Progress = outbox::Progress;

    /// The first `limit`, by route and then oldest first.
    [[nodiscard]] std::vector<DeadLetter> list(const DeadFilter& filter = {}, std::size_t limit = 100,
                                               const std::stop_token& stop = {}) const {
        std::vector<DeadLetter> letters;
        scan(filter, true, stop, [&](const Batch& batch) {
            for (const auto& [entry, state, place] : batch.messages) {
                if (letters.size() == limit) break;
                letters.push_back({batch.route, entry.id, spi::as_produced(entry).salvage(), state.attempts,
                                   state.reason, entry.enqueued_at, state.first_failed_at, state.last_failed_at});
            }
            return letters.size() < limit;
        });
        return letters;
    }

    [[nodiscard]] std::size_t count(const DeadFilter& filter = {}, const std::stop_token& stop = {}) const {
        std::size_t total = 0;
        scan(filter, false, stop, [&](const Batch& batch) {
            total += batch.messages.size();
            return true;
        });
        return total;
    }

    /// The largest group first. Once there are 10,000 groups, a topic's further reasons count as the reason "".
    [[nodiscard]] std::vector<DeadGroup> group_by_reason(const DeadFilter& filter = {},
                                                         const std::stop_token& stop = {}) const {
        std::map<std::tuple<std::string, std::string, std::string>, DeadGroup> groups;
        scan(filter, false, stop, [&](const Batch& batch) {
            for (const auto& [entry, state, place] : batch.messages) {
                std::tuple name{batch.route, std::string{spi::own_topic(entry.topic)},
                                detail::without_numbers(state.reason)};
                auto& [route, topic, shape] = name;
                if (groups.size() >= 10'000 && !groups.contains(name)) shape.clear();
                auto& group = groups[name];
                if (group.count++ == 0) group = {route, topic, state.reason, 1, state.last_failed_at};
                if (group.reason != state.reason) group.reason = shape;
                group.first_died_at = std::min(group.first_died_at, state.last_failed_at);
                group.last_died_at = std::max(group.last_died_at, state.last_failed_at);
            }
            return true;
        });
        std::vector<DeadGroup> all;
        all.reserve(groups.size());
        for (auto& [name, group] : groups) all.push_back(std::move(group));
        std::ranges::stable_sort(all, std::greater{}, &DeadGroup::count);
        return all;
    }

    /// Sends them again with a fresh budget of attempts, ahead of whatever waits behind them. Returns how many.
    /// Throws `NeedsForce`, having replayed none, if the inbox may have forgotten one.
    std::size_t replay(const DeadFilter& filter, Force force = Force::no, const Progress& progress = {},
                       const std::stop_token& stop = {}) {
        if (const auto horizon = backend_->read_stats(stop).inbox_horizon; horizon && force == Force::no) {
            scan(filter, false, stop, [&](const Batch& batch) {
                for (const auto& one : batch.messages) spi::check_horizon(one.entry.enqueued_at, *horizon);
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
    /// Selected messages of one reader, or of one group.
    struct Batch {
        struct Dead {
            Entry entry;
            HeldState state;
            /// Only for poison.
            std::string place{};
        };

        std::string route;
        ReaderId reader = 0;
        PoisonStore* poison = nullptr;
        const PoisonedGroup* group = nullptr;
        std::vector<Dead> messages{};
    };

    /// Returns false to end the scan.
    using Visit = std::function<bool(const Batch&)>;

    void scan(const DeadFilter& filter, bool bodies, const std::stop_token& stop, const Visit& visit) const {
        const bool only_poison = filter.route && filter.route->starts_with(PoisonedGroup{}.route());
        if (!only_poison && !scan_store(filter, bodies, stop, visit)) return;
        if (filter.route && !only_poison) return;
        for (const auto& poison : poison_) {
            for (const auto& group : poison->list_groups(stop)) {
                const bool wanted = !filter.route || *filter.route == util::printable(group.route());
                if (wanted && !scan_poison(*poison, group, filter, stop, visit)) return;
            }
        }
    }

    bool scan_store(const DeadFilter& filter, bool bodies, const std::stop_token& stop, const Visit& visit) const {
        const auto catalog = backend_->read_catalog(stop);
        if (filter.route) catalog.require_route(*filter.route);
        for (const auto& state : catalog.readers) {
            if (state.dead == 0 || (filter.route && state.reader.route != *filter.route)) continue;
            for (Position after = 0;;) {
                const auto page = backend_->read_dead(state.reader.id, after, {.bodies = bodies}, stop);
                Batch batch{.route = state.reader.route, .reader = state.reader.id};
                for (std::size_t i = 0; i < page.entries.size(); ++i) {
                    if (filter.selects(page.entries[i], page.states[i]))
                        batch.messages.push_back({page.entries[i], page.states[i]});
                }
                if (!visit(batch)) return false;
                if (!page.truncated) break;
                after = page.entries.back().position;
            }
        }
        return true;
    }

    static bool scan_poison(PoisonStore& poison, const PoisonedGroup& group, const DeadFilter& filter,
                            const std::stop_token& stop, const Visit& visit) {
        for (auto page = poison.read(group, {}, stop); !page.empty();
             page = poison.read(group, page.back().place, stop)) {
            Batch batch{.route = util::printable(group.route()), .poison = &poison, .group = &group};
            std::vector<std::string> headers(page.size());
            for (std::size_t i = 0; i < page.size(); ++i) {
                const auto& [place, id, message, attempts, reason, added_at, died_at] = page[i];
                encode_headers(message.headers, headers[i]);
                const Entry entry{0, id, added_at, message.topic, message.key, message.payload, headers[i]};
                const HeldState state{.attempts = attempts, .reason = reason, .last_failed_at = died_at};
                if (filter.selects(entry, state)) batch.messages.push_back({entry, state, place});
            }
            if (!visit(batch)) return false;
        }
        return true;
    }

    std::size_t resolve(const DeadFilter& filter, Remedy remedy, const Progress& progress,
                        const std::stop_token& stop) {
        const auto action = remedy == Remedy::replay ? Action::replayed : Action::discarded;
        std::size_t total = 0;
        scan(filter, false, stop, [&](const Batch& batch) {
            std::vector<Resolution> held;
            for (const auto& [entry, state, place] : batch.messages) {
                auto record = detail::record_about(entry, action, batch.route, author_, state.reason);
                if (batch.poison == nullptr) {
                    held.push_back({entry.position, entry.lane, std::move(record)});
                } else if (batch.poison->resolve(*batch.group, place, remedy, stop)) {
                    ++total;
                    backend_->record({&record, 1}, stop);
                }
            }
            if (!held.empty()) total += backend_->resolve(batch.reader, held, remedy, stop);
            if (progress) progress(total);
            return true;
        });
        return total;
    }

    std::shared_ptr<OutboxBackend> backend_;
    Author author_;
    PoisonStores poison_;
};

}  // namespace outbox
