#pragma once

#include <outbox/base/error.hpp>
#include <outbox/spi/page.hpp>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace outbox::spi {

/// How long other lanes wait for the memory that a busy lane takes, before that lane's messages are postponed.
inline constexpr Duration longest_wait_for_memory = std::chrono::milliseconds{250};

/// The entries that a session has been given and has yet to answer. Keeps them alive, and keeps their memory bounded.
class InFlight {
public:
    /// Stands for the memory that a message takes beside its bytes, here and in the session.
    static constexpr std::size_t overhead = 256;

    struct Origin {
        bool held = false;
        int attempts = 0;
    };

    /// `attempts` has one number for each held entry, and none for entries of the log. `bytes` is the
    /// size of the whole page, which stays in memory until its last answer.
    std::span<const Entry> add(std::vector<Entry> entries, std::vector<int> attempts,
                               std::shared_ptr<const void> memory, std::size_t bytes, TimePoint now) {
        if (entries.empty()) return {};
        const std::size_t size = entries.size();
        count_ += size;
        bytes_ += bytes;
        const Entry* first = entries.data();
        Batch batch{
            std::move(entries), std::move(attempts), std::move(memory), bytes, std::vector<bool>(size), size, now};
        return batches_.emplace(first, std::move(batch)).first->second.entries;
    }

    /// The entry stays valid until `sweep`.
    Origin answer(const Entry* entry) {
        auto found = batches_.upper_bound(entry);
        if (found != batches_.begin()) {
            Batch& batch = (--found)->second;
            if (std::less_equal{}(entry, &batch.entries.back())) {
                const auto index = static_cast<std::size_t>(entry - batch.entries.data());
                if (!batch.answered[index]) {
                    batch.answered[index] = true;
                    --batch.unanswered;
                    --count_;
                    return batch.attempts.empty() ? Origin{} : Origin{true, batch.attempts[index]};
                }
            }
        }
        throw Error{"the publisher answered an entry that was not in flight"};
    }

    struct Swept {
        TimePoint added_at{};
        /// How many entries it had, if they were held ones.
        std::size_t held = 0;
    };

    /// Frees the batches that are now answered.
    std::vector<Swept> sweep() {
        std::vector<Swept> swept;
        std::erase_if(batches_, [&](const auto& item) {
            if (item.second.unanswered > 0) return false;
            bytes_ -= item.second.bytes;
            swept.push_back({item.second.added_at, item.second.attempts.size()});
            return true;
        });
        return swept;
    }

    /// When the oldest batch was added, or `never`.
    [[nodiscard]] TimePoint oldest() const {
        auto oldest = never;
        for (const auto& [first, batch] : batches_) oldest = std::min(oldest, batch.added_at);
        return oldest;
    }

    /// When the entry's batch was added. Before `sweep`.
    [[nodiscard]] TimePoint added_at(const Entry* entry) const {
        return std::prev(batches_.upper_bound(entry))->second.added_at;
    }

    /// Whether an entry has expired that is still unanswered.
    [[nodiscard]] bool has_expired(TimePoint now) const {
        for (const auto& [first, batch] : batches_) {
            for (std::size_t i = 0; i < batch.entries.size(); ++i) {
                if (!batch.answered[i] && batch.entries[i].expires_at <= now) return true;
            }
        }
        return false;
    }

    /// The lanes of a topic that have held entries in flight.
    [[nodiscard]] std::vector<LaneId> held_lanes(std::string_view topic) const {
        std::vector<LaneId> lanes;
        for (const auto& [first, batch] : batches_) {
            if (batch.attempts.empty() || first->topic != topic) continue;
            for (std::size_t i = 0; i < batch.entries.size(); ++i) {
                const auto lane = batch.entries[i].lane;
                if (!batch.answered[i] && (lanes.empty() || lanes.back() != lane)) lanes.push_back(lane);
            }
        }
        return lanes;
    }

    /// The log positions that a checkpoint must leave open.
    [[nodiscard]] Ranges unanswered() const {
        std::vector<Position> positions;
        for (const auto& [first, batch] : batches_) {
            if (!batch.attempts.empty()) continue;
            for (std::size_t i = 0; i < batch.entries.size(); ++i) {
                if (!batch.answered[i]) positions.push_back(batch.entries[i].position);
            }
        }
        return Ranges::of(std::move(positions));
    }

    struct Limits {
        /// The most messages in one page.
        std::size_t page_size;
        /// The most messages and bytes in flight. With none in flight, one message of any size may go.
        std::size_t messages;
        std::size_t bytes;
    };

    /// The budget for one more page, if the limits allow one. A page takes up to a quarter of the bytes: half of that
    /// for what its messages hold, and half for their overhead.
    [[nodiscard]] std::optional<Budget> room(const Limits& limits) const {
        const auto page = std::max<std::size_t>(limits.bytes / 4, 1);
        if (count_ >= limits.messages || (count_ > 0 && bytes_ + page > limits.bytes)) return std::nullopt;
        const auto fit = std::max<std::size_t>(page / 2 / overhead, 1);
        return Budget{std::min({limits.page_size, limits.messages - count_, fit}), (page + 1) / 2};
    }

    [[nodiscard]] std::size_t count() const { return count_; }

    /// The memory of the batches of held entries.
    [[nodiscard]] std::size_t held_bytes() const {
        std::size_t bytes = 0;
        for (const auto& [first, batch] : batches_) bytes += batch.attempts.empty() ? 0 : batch.bytes;
        return bytes;
    }

    static std::size_t weigh(std::span<const Entry> entries) {
        std::size_t bytes = 0;
        for (const auto& entry : entries) bytes += entry.size() + overhead;
        return bytes;
    }

private:
    struct Batch {
        std::vector<Entry> entries;
        std::vector<int> attempts;
        std::shared_ptr<const void> memory;
        std::size_t bytes;
        std::vector<bool> answered;
        std::size_t unanswered;
        TimePoint added_at;
    };

    std::map<const Entry*, Batch> batches_;
    std::size_t count_ = 0;
    std::size_t bytes_ = 0;
};

}  // namespace outbox::spi
