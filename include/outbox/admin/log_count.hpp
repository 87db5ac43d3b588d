#pragma once

// Counts messages in the log, exactly or from a sample.

#include <outbox/spi/backend.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <stop_token>
#include <string>

namespace outbox::detail {

struct LogCount {
    struct Topic {
        double messages = 0;
        Position first = last_position;
        Timestamp oldest = Timestamp::max();

        [[nodiscard]] std::int64_t count() const { return std::llround(messages); }
    };

    std::map<std::string, Topic, std::less<>> topics{};
    bool estimated = false;
    /// The time of the first entry that was not looked at. A message that the sample missed can be that old.
    Timestamp unseen_from = Timestamp::max();

    [[nodiscard]] std::int64_t total() const {
        std::int64_t sum = 0;
        for (const auto& [name, topic] : topics) sum += topic.count();
        return sum;
    }

    /// For two counts that may have found the same messages.
    void take_larger(const LogCount& other) {
        for (const auto& [name, theirs] : other.topics) {
            auto& ours = topics[name];
            ours = {.messages = std::max(ours.messages, theirs.messages),
                    .first = std::min(ours.first, theirs.first),
                    .oldest = std::min(ours.oldest, theirs.oldest)};
        }
    }
};

/// Counts the entries at some positions that `wanted` accepts. Reads no body.
class LogCounter {
public:
    using Wanted = std::function<bool(const Entry&)>;

    /// What keeps a status or a scrape quick, and under a megabyte.
    static constexpr std::size_t usual_effort = 4000;
    static constexpr std::size_t exact = SIZE_MAX;

    LogCounter(LogStore& store, Wanted wanted, std::stop_token stop)
        : store_{store}, wanted_{std::move(wanted)}, stop_{std::move(stop)} {}

    /// Looks at the first `effort` entries, so the oldest is usually exact. The rest is estimated from as many again,
    /// spread evenly.
    LogCount count(Ranges positions, std::size_t effort) {
        count_ = {};
        // A store may end a page early if its messages are large.
        for (auto reads = effort / 1000 + 2; !positions.empty() && effort_left(effort) > 0 && reads > 0; --reads) {
            const auto page = read(positions, std::min<std::size_t>(effort_left(effort), 10'000));
            seen_ += page.entries.size();
            add(page, positions, 1);
            positions = page.truncated ? positions - Ranges{{1, page.entries.back().position}} : Ranges{};
        }
        for (auto parts = std::clamp<std::size_t>(effort / sample_size, 1, 100); !positions.empty(); --parts) {
            const auto part = positions.first((positions.count() - 1) / static_cast<Position>(parts) + 1);
            sample(part);
            positions = positions - part;
        }
        seen_ = 0;
        return std::move(count_);
    }

private:
    [[nodiscard]] std::size_t effort_left(std::size_t effort) const { return effort - std::min(effort, seen_); }

    /// The page can reach past the end of `positions`, and is then not truncated.
    Page read(const Ranges& positions, std::size_t most) {
        const auto [first, last] = *std::prev(positions.end());
        most = std::min(most, static_cast<std::size_t>(positions.count()));
        auto page = store_.read({first - 1, positions.up_to(first - 1)}, {.messages = most, .bodies = false}, stop_);
        page.truncated = page.truncated && page.entries.back().position < last;
        return page;
    }

    void sample(const Ranges& part) {
        const auto page = read(part, sample_size);
        if (!page.truncated) return add(page, part, 1);
        // What is before the first entry has been purged.
        const auto rest = part - Ranges{{1, page.entries.front().position - 1}};
        const auto looked_at = rest.up_to(page.entries.back().position);
        add(page, part, static_cast<double>(rest.count()) / static_cast<double>(looked_at.count()));
        count_.estimated = true;
        count_.unseen_from = std::min(count_.unseen_from, page.entries.back().enqueued_at);
    }

    void add(const Page& page, const Ranges& positions, double weight) {
        for (const auto& entry : page.entries) {
            if (!positions.contains(entry.position) || !wanted_(entry)) continue;
            auto found = count_.topics.find(entry.topic);
            if (found == count_.topics.end()) found = count_.topics.try_emplace(std::string{entry.topic}).first;
            auto& [messages, first, oldest] = found->second;
            messages += weight;
            first = std::min(first, entry.position);
            oldest = std::min(oldest, entry.enqueued_at);
        }
    }

    static constexpr std::size_t sample_size = 100;

    LogStore& store_;
    Wanted wanted_;
    std::stop_token stop_;
    LogCount count_;
    std::size_t seen_ = 0;
};

/// The reader of a route whose message this is, or null.
inline const ReaderState* reader_of(const Entry& entry, std::span<const ReaderState> route) {
    const int partition = partition_of(entry, route.front().reader.partitions);
    const auto found = std::ranges::find_if(route, [&](const ReaderState& state) {
        return state.reader.partition == partition && state.reader.takes(entry.topic);
    });
    return found == route.end() ? nullptr : &*found;
}

/// The messages in the log, up to `last`, that one route's readers have yet to pass.
inline LogCount count_pending(LogStore& store, std::span<const ReaderState> route, Position last, std::size_t effort,
                              const std::stop_token& stop) {
    Ranges positions;
    for (const auto& state : route) positions = positions | state.cursor.remaining().up_to(last);
    const auto is_pending = [&](const Entry& entry) {
        const auto* state = reader_of(entry, route);
        return state != nullptr && !state->cursor.passed(entry.position);
    };
    return LogCounter{store, is_pending, stop}.count(std::move(positions), effort);
}

}  // namespace outbox::detail
