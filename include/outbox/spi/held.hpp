#pragma once

// A reader's held set: copies of the messages that are retrying, dead, or waiting behind one of those.

#include <outbox/base/time.hpp>
#include <outbox/spi/entry.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace outbox {

/// What the held set knows of a message, beside the message.
struct HeldState {
    int attempts = 0;
    /// Neither dead nor backing off.
    bool due = false;
    /// Empty until the message itself has failed.
    std::string reason{};
    Timestamp first_failed_at{};
    Timestamp last_failed_at{};
    /// Absent if dead.
    std::optional<Timestamp> due_at{};
};

/// Held messages.
struct HeldPage {
    std::vector<Entry> entries{};
    /// One for each entry.
    std::vector<HeldState> states{};
    std::shared_ptr<const void> memory{};
    bool truncated = false;
};

/// Chooses held lanes whose head is due.
struct DueQuery {
    std::string_view topic{};
    /// Lanes to leave out.
    std::span<const LaneId> except{};
};

struct HeldTopic {
    std::string topic{};
    /// Until the first of its lanes is due; negative if overdue. Absent if every lane's head is dead.
    std::optional<Duration> due_in{};
};

struct HeldSummary {
    std::vector<HeldTopic> topics{};
    /// Every held lane, unless there are more than the caller's limit.
    std::optional<std::vector<LaneId>> lanes{};
};

/// Copies a log entry into the held set, or updates the copy.
struct Hold {
    Position position = 0;
    LaneId lane = 0;
    int attempts = 0;
    /// Absent means dead.
    std::optional<Duration> due_in = Duration::zero();
    /// Why the message failed just now. If empty, the stored reason and its times stay.
    std::string reason{};
    /// Moves it to a lane of its own, where it holds no other message.
    bool leaves_lane = false;

    friend bool operator==(const Hold&, const Hold&) = default;

    [[nodiscard]] LaneId next_lane() const { return leaves_lane ? lane_of_its_own(position) : lane; }
};

/// Deletes a held message that was delivered.
struct Release {
    Position position = 0;
    LaneId lane = 0;

    friend bool operator==(const Release&, const Release&) = default;
};

/// What an operator does with a held message.
enum class Remedy : std::uint8_t {
    /// If it is dead, it becomes due now, with no attempts spent.
    replay,
    /// If it is dead, it is deleted.
    discard,
    /// It is deleted, dead or not.
    erase,
};

constexpr std::string_view to_string(Remedy remedy) {
    if (remedy == Remedy::replay) return "replay";
    return remedy == Remedy::discard ? "discard" : "erase";
}

}  // namespace outbox
