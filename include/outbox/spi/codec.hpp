#pragma once

// The stored forms of a reader's progress, the same on every backend. Decoders throw `FormatError`.

#include <outbox/spi/checkpoint.hpp>
#include <outbox/util/bytes.hpp>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace outbox::spi {

/// For each range, as varints: its distance from the end of the one before, and its length less one.
inline std::string encode_ranges(const Ranges& ranges) {
    std::string out;
    Position previous = 0;
    for (const auto [first, last] : ranges) {
        util::put_varint(out, static_cast<std::uint64_t>(first - previous));
        util::put_varint(out, static_cast<std::uint64_t>(last - first));
        previous = last;
    }
    return out;
}

inline Ranges decode_ranges(std::string_view bytes) {
    util::ByteReader in{bytes};
    Position at = 0;
    const auto step = [&] {
        const auto distance = in.varint();
        if (std::cmp_greater(distance, last_position - at)) throw FormatError{"a stored range is too large"};
        return at += static_cast<Position>(distance);
    };
    Ranges ranges;
    while (!in.done()) ranges.append({step(), step()});
    return ranges;
}

/// For each topic its name, then its reason, each after a varint length.
inline std::string encode_parked(const std::vector<ParkedTopic>& parked) {
    std::string out;
    for (const auto& [topic, reason] : parked) {
        util::put_sized(out, topic);
        util::put_sized(out, reason);
    }
    return out;
}

inline std::vector<ParkedTopic> decode_parked(std::string_view bytes) {
    std::vector<ParkedTopic> parked;
    for (util::ByteReader in{bytes}; !in.done();) parked.push_back({std::string{in.sized()}, std::string{in.sized()}});
    return parked;
}

/// The high-water mark as a varint, then the open ranges and the parked topics, each after its length. Not the intent.
inline void put_checkpoint(std::string& out, const Checkpoint& checkpoint) {
    util::put_varint(out, static_cast<std::uint64_t>(checkpoint.cursor.high_water));
    util::put_sized(out, encode_ranges(checkpoint.cursor.open));
    util::put_sized(out, encode_parked(checkpoint.parked));
}

inline Checkpoint take_checkpoint(util::ByteReader& in) {
    return {{static_cast<Position>(in.varint()), decode_ranges(in.sized())}, decode_parked(in.sized())};
}

}  // namespace outbox::spi
