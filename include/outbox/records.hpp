#pragma once

// The values that pass between the core and a backend.

#include <map>
#include <outbox/cursor.hpp>
#include <outbox/entry.hpp>
#include <outbox/reader.hpp>
#include <outbox/time.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

namespace outbox {

/// Changes whenever the store may have gone back in time, as in a failover, a restore or a wipe. Positions
/// can then be issued again, so nothing learned on one timeline may be written to another.
using Timeline = std::int64_t;

/// The right to run a reader. The epoch rises with each new owner.
struct Lease {
    ReaderId reader = 0;
    std::int64_t epoch = 0;
    Timeline timeline = 0;

    friend bool operator==(const Lease&, const Lease&) = default;
};

/// What a relay's write is checked against. Each load and commit raises `serial`, so a request
/// that was given up on cannot land later.
struct Fence {
    Lease lease{};
    std::int64_t serial = 0;
};

struct Claim {
    std::string owner{};
    Duration ttl{};
    /// The readers that this instance is able to run. Replaces its earlier list, and lasts for `ttl`.
    std::vector<ReaderId> candidate_for{};
    /// Renewed if ours; acquired if free or expired, and not paused. Every other lease of `owner` is released.
    std::vector<ReaderId> hold{};
    /// Why messages are not flowing, for those of `hold` where they are not.
    std::map<ReaderId, std::string> troubles{};
};

/// A topic whose messages go to the held set until a probe gets through.
struct ParkedTopic {
    std::string topic{};
    std::string reason{};

    friend bool operator==(const ParkedTopic&, const ParkedTopic&) = default;
};

/// A catalog's counts stop here, so that reading it stays cheap.
inline constexpr std::size_t count_limit = 1000;

struct ReaderState {
    Reader reader{};
    Cursor cursor{};
    /// Empty if the lease is free or has expired.
    std::string owner{};
    std::vector<std::string> candidates{};
    std::vector<ParkedTopic> parked{};
    std::size_t held_lanes = 0;
    std::size_t dead = 0;
    bool paused = false;
    /// What the owner said at its last heartbeat. Empty if there is no owner.
    std::string trouble{};
};

/// The longest retentions that any instance has set explicitly. Absent where none has.
struct Retentions {
    std::optional<Duration> log{};
    std::optional<Duration> inbox{};
    std::optional<Duration> dead_letters{};

    friend bool operator==(const Retentions&, const Retentions&) = default;
};

/// Every reader, at one moment.
struct Catalog {
    /// Rises when readers are added, removed or amended, and when the retentions are set.
    std::int64_t revision = 0;
    Timeline timeline = 0;
    /// By route, generation and partition.
    std::vector<ReaderState> readers{};
    /// How long ago the first scheduled message became due, or zero.
    Duration overdue{};
    Retentions retentions{};
    /// When a reader was last removed, or zero. It rises with each removal.
    Timestamp last_removal{};

    [[nodiscard]] bool has(ReaderId id) const {
        return std::ranges::any_of(readers, [&](const ReaderState& state) { return state.reader.id == id; });
    }

    /// The longer of an instance's retention for the log, and the stored one.
    [[nodiscard]] Duration log_retention(Duration own) const { return std::max(own, retentions.log.value_or(own)); }

    void sort() {
        std::ranges::sort(readers, {}, [](const ReaderState& state) {
            return std::tie(state.reader.route, state.reader.generation, state.reader.partition);
        });
    }

    [[nodiscard]] bool routes(std::string_view topic) const {
        return std::ranges::any_of(readers, [&](const ReaderState& state) { return state.reader.takes(topic); });
    }

    /// The furthest that any reader has come.
    [[nodiscard]] Position high_water() const {
        Position furthest = 0;
        for (const auto& state : readers) furthest = std::max(furthest, state.cursor.high_water);
        return furthest;
    }
};

struct NewReader {
    Reader reader{};
    Cursor cursor{};
    bool paused = false;
};

/// An operator's change to a reader. It also takes away a lease that has expired.
struct Amendment {
    ReaderId reader = 0;
    bool paused = false;
    /// Only for a reader that is paused and has no owner. Replaces its cursor, and drops its intent.
    std::optional<Cursor> cursor{};
};

/// A page ends at `messages` entries, or with the entry that reaches `bytes`.
struct Budget {
    std::size_t messages = 1000;
    std::size_t bytes = std::size_t{4} << 20U;
    /// If false, payloads and headers are left out, and `bytes` counts keys alone.
    bool bodies = true;

    [[nodiscard]] bool spent_by(std::span<const Entry> entries) const {
        std::size_t total = 0;
        for (const auto& entry : entries) total += entry.size();
        return entries.size() >= messages || total >= bytes;
    }
};

struct Page {
    /// In position order.
    std::vector<Entry> entries{};
    /// Keeps what the entries view alive.
    std::shared_ptr<const void> memory{};
    /// Positions proven to stay empty. None is past both the cursor's mark and the last entry.
    Ranges empty{};
    /// The budget ended the page, so there may be more.
    bool truncated = false;
    Timeline timeline = 0;
    Timestamp read_at{};
    /// When to read again unasked. Absent if the backend will announce the next commit.
    std::optional<Duration> look_again{};

    /// What a cursor passes by reading this page.
    [[nodiscard]] Ranges covered() const {
        Ranges found;
        for (const auto& entry : entries) found.append({entry.position, entry.position});
        return found | empty;
    }

    /// Where the read for `cursor` looked and found nothing, short of the end of the log. For backends to fill `empty`.
    [[nodiscard]] Ranges absent(const Cursor& cursor) const {
        const Position last = entries.empty() ? 0 : entries.back().position;
        return cursor.remaining().up_to(truncated ? last : std::max(last, cursor.high_water)) - covered();
    }
};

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

struct HeldPage {
    std::vector<Entry> entries{};
    /// One for each entry.
    std::vector<HeldState> states{};
    std::shared_ptr<const void> memory{};
    bool truncated = false;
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

/// A reader's stored progress.
struct Checkpoint {
    Cursor cursor{};
    std::vector<ParkedTopic> parked{};
    /// Exactly-once: a change that is owed if the destination committed. Opaque to the backend; empty if none.
    std::string intent{};

    friend bool operator==(const Checkpoint&, const Checkpoint&) = default;
};

struct Loaded {
    Fence fence{};
    Checkpoint checkpoint{};
};

/// Applied whole or not at all. A position appears at most once.
struct Change {
    Checkpoint checkpoint{};
    std::vector<Hold> hold{};
    std::vector<Release> release{};

    friend bool operator==(const Change&, const Change&) = default;
};

/// What one move of due messages into the log did.
struct Promotion {
    std::size_t moved = 0;
    /// When to try again unasked. Absent if the backend will announce whatever is scheduled next.
    std::optional<Duration> look_again{};
    /// The topics of the deadlines among those moved.
    std::vector<std::string> deadline_topics{};
};

/// Scheduled messages come as entries whose `enqueued_at` is the due time, and whose `position` is the order in
/// which they were scheduled.
struct ScheduledQuery {
    /// If set, just that one.
    std::optional<Uuid> id{};
    /// Otherwise those past this due time and order.
    Timestamp after_due{};
    Position after_position = 0;
};

struct StoreStats {
    Timestamp now{};
    /// The highest position that has been given out.
    Position last_position = 0;
    std::uint64_t bytes = 0;
    /// Stops at `count_limit`.
    std::size_t scheduled = 0;
    /// The inbox may have forgotten messages that were enqueued up to this time.
    std::optional<Timestamp> inbox_horizon{};
};

/// Something that is wrong with a store or a destination, such as a way to lose what it acknowledged.
struct Finding {
    /// The name of the check, by which one of durability can be waived.
    std::string check{};
    /// What is wrong, and what to change.
    std::string text{};
    /// False if the store would not say. That is logged, and refuses nothing.
    bool certain = true;
};

enum class Remedy : std::uint8_t { replay, discard };

/// What a backend announces.
enum class News : std::uint8_t { log, held, leases, scheduled };

}  // namespace outbox
