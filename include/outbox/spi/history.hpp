#pragma once

// The record of what operators did, and of messages that expired.

#include <outbox/spi/codec.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace outbox {

/// The numbers are stored.
enum class Action : std::uint8_t { discarded, replayed, cancelled, erased, expired, rewound, removed, skipped };

constexpr std::string_view to_string(Action action) {
    constexpr std::array names{"discarded", "replayed", "cancelled", "erased",
                               "expired",   "rewound",  "removed",   "skipped"};
    return names.at(static_cast<std::size_t>(action));
}

/// Who makes a change, and what they say about it.
struct Author {
    std::string name = "the application";
    std::string note{};

    friend bool operator==(const Author&, const Author&) = default;
};

/// It holds no key and no payload.
struct HistoryRecord {
    /// The store sets this.
    Timestamp at{};
    Action action = Action::discarded;
    /// Nil if the record is not about one message.
    Uuid id{};
    /// Empty if the record is about every route.
    std::string route{};
    std::string topic{};
    Author author{};
    /// Why the message had failed, or what was done in all.
    std::string reason{};
    /// For a route that was rewound, removed or started from now: the log positions that this concerns.
    Ranges positions{};
    /// The generation of the route, or 0 for all.
    int generation = 0;

    friend bool operator==(const HistoryRecord&, const HistoryRecord&) = default;
};

/// Expiries can be many, so they are kept apart from the other records, and for a shorter time.
enum class HistoryPart : bool { changes, expiries };

constexpr HistoryPart part_of(const HistoryRecord& record) {
    return record.action == Action::expired ? HistoryPart::expiries : HistoryPart::changes;
}

struct HistoryQuery {
    /// If set, the records with this id in both parts, and `part` and `before` are ignored.
    std::optional<Uuid> id{};
    HistoryPart part = HistoryPart::changes;
    /// If set, the records that come before this one by time, id and route.
    std::optional<HistoryRecord> before{};
    std::size_t limit = 1000;
};

namespace spi {

/// All but the time and the id. docs/formats.md has the form.
inline std::string encode_record(const HistoryRecord& record) {
    std::string out;
    util::put_varint(out, static_cast<std::uint64_t>(record.action));
    util::put_varint(out, static_cast<std::uint64_t>(record.generation));
    for (const auto* text : {&record.route, &record.topic, &record.author.name, &record.author.note, &record.reason})
        util::put_sized(out, *text);
    util::put_sized(out, encode_ranges(record.positions));
    return out;
}

/// Throws `FormatError`.
inline HistoryRecord decode_record(Timestamp at, const Uuid& id, std::string_view bytes) {
    util::ByteReader in{bytes};
    const auto action = in.varint();
    if (action > static_cast<std::uint64_t>(Action::skipped))
        throw FormatError{"the history is in a newer format: upgrade"};
    HistoryRecord record{.at = at, .action = static_cast<Action>(action), .id = id};
    record.generation = static_cast<int>(in.varint());
    for (auto* text : {&record.route, &record.topic, &record.author.name, &record.author.note, &record.reason})
        *text = in.sized();
    record.positions = decode_ranges(in.sized());
    return record;
}

}  // namespace spi

/// A held message to replay or delete, and the record to keep if that is done.
struct Resolution {
    Position position = 0;
    LaneId lane = 0;
    HistoryRecord record{};
};

}  // namespace outbox
