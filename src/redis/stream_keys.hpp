#pragma once

// The keys that are kept beside a stream. docs/formats.md has their contents.

#include "layout.hpp"

namespace outbox::redis {

/// The Cluster slot of a key with no hash tag: its CRC-16, cut to 14 bits.
inline unsigned slot_of_whole(std::string_view key) {
    unsigned crc = 0;
    for (const char c : key) {
        crc ^= static_cast<unsigned>(static_cast<unsigned char>(c)) << 8U;
        for (int bit = 0; bit < 8; ++bit) crc = (crc << 1U) ^ ((crc & 0x8000U) != 0 ? 0x1021U : 0U);
    }
    return crc & 0x3fffU;
}

/// A key in the stream's slot.
inline std::string key_beside(const std::string& stream, std::string_view name) {
    if (has_hash_tag(stream) || stream.find('}') == std::string::npos) return util::cat(tagged(stream), ":", name);
    // The stream's name cannot be a hash tag, so the first number of the same slot is.
    const auto slot = slot_of_whole(stream);
    int tag = 0;
    while (slot_of_whole(std::to_string(tag)) != slot) ++tag;
    return util::cat("{", tag, "}", stream, ":", name);
}

/// One key for all the streams of a server: the groups that have poison.
inline constexpr const char* poisoned_groups_key = "outbox.poisoned";

inline std::string reasons_key(const std::string& stream) { return key_beside(stream, "poison"); }
inline std::string fences_key(const std::string& stream) { return key_beside(stream, "fences"); }
inline std::string retention_key(const std::string& stream) { return key_beside(stream, "retention"); }

/// As it is stored. Anything but a number of milliseconds means for ever.
inline std::string retention_text(std::optional<Duration> retention) {
    return retention ? std::to_string(*retention / std::chrono::milliseconds{1}) : "forever";
}

}  // namespace outbox::redis
