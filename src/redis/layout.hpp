#pragma once

// The keys and stored forms that docs/formats.md describes.

#include <outbox/spi/codec.hpp>
#include <outbox/spi/reader.hpp>
#include <outbox/util/require.hpp>

#include <bit>
#include <optional>
#include <string>
#include <vector>

namespace outbox::redis {

/// The format of an entry.
inline constexpr int format = 1;
/// The highest `oldest_format` that this release can run on. Format 2 adds received records and expiry.
inline constexpr int store_format = 2;

inline bool has_hash_tag(std::string_view key) {
    const auto open = key.find('{');
    const auto close = key.find('}', open);
    return close != std::string_view::npos && close > open + 1;
}

/// Keys that start with this are in the slot of `name`.
inline std::string tagged(const std::string& name) { return has_hash_tag(name) ? name : '{' + name + '}'; }

struct Keys {
    /// Throws `ConfigError`.
    explicit Keys(const std::string& prefix) {
        util::require(has_hash_tag(prefix) || (!prefix.empty() && prefix.find_first_of("{}") == std::string::npos),
                      "prefix", "must be a name such as outbox, or hold a hash tag as {shop}:outbox does");
        // In the order that the scripts take them.
        for (const auto* name :
             {"state", "log", "entries", "dedup", "dedup_expiry", "held", "attempts", "queues", "heads", "lanes",
              "dead", "scheduled", "timers", "timer_of", "deadlines", "history", "history_ids"}) {
            all.push_back(util::cat(tagged(prefix), ":", name));
        }
    }

    /// Also the name of the channel for notifications.
    [[nodiscard]] const std::string& state() const { return all[0]; }
    [[nodiscard]] const std::string& log() const { return all[1]; }
    [[nodiscard]] const std::string& entries() const { return all[2]; }
    [[nodiscard]] const std::string& timers() const { return all[12]; }

    [[nodiscard]] std::string bookmarks(std::string_view source) const {
        return util::cat(state().substr(0, state().rfind(':')), ":bookmarks:", source);
    }

    std::vector<std::string> all;
};

inline std::string bytes_of(const Uuid& id) { return std::string{id.view()}; }

/// All of an entry but its first 8 bytes, the time, which the store puts in front.
inline std::string encode_entry(const Entry& entry, std::size_t room_for_headers = 0) {
    std::string out;
    out.reserve(entry.size() + room_for_headers + entry.topic.size() + 32);
    out += static_cast<char>(format);
    out.append(entry.id.bytes.begin(), entry.id.bytes.end());
    out += static_cast<char>(entry.topic.size());
    out += entry.topic;
    for (const auto& part : {entry.key, entry.payload}) {
        util::put_varint(out, part ? part->size() + 1 : 0);
        if (part) out += *part;
    }
    out += entry.headers;
    return out;
}

inline std::string encode_entry(const Uuid& id, const Message& message) {
    const Entry entry{.id = id, .topic = message.topic, .key = message.key, .payload = message.payload};
    auto out = encode_entry(entry, size_of(message) - entry.size());
    spi::append_stored_headers(message, out);
    return out;
}

/// Absent if even the topic and key cannot be made out. Damage further on shows in the headers.
inline std::optional<Entry> decode_entry(Position position, std::string_view bytes) {
    Entry entry{.position = position};
    util::ByteReader in{bytes};
    const auto part = [&] {
        const auto size = in.varint();
        return size == 0 ? std::nullopt : std::optional{in.take(size - 1)};
    };
    bool addressed = false;
    try {
        const auto microseconds = std::bit_cast<double>(in.big_endian<std::uint64_t>());
        const bool plausible = microseconds >= 0 && microseconds < 1e18;
        if (!plausible || in.big_endian<std::uint8_t>() != format) return std::nullopt;
        entry.enqueued_at = Timestamp{Duration{static_cast<std::int64_t>(microseconds)}};
        std::ranges::copy(in.take(entry.id.bytes.size()), entry.id.bytes.begin());
        entry.topic = in.take(in.big_endian<std::uint8_t>());
        entry.key = part();
        addressed = true;
        entry.payload = part();
        entry.headers = in.rest();
    } catch (const FormatError&) {
        if (!addressed) return std::nullopt;
        entry.headers = "?";
    }
    return entry;
}

inline std::string encode_reader(const Reader& reader) {
    std::string out;
    for (const std::int64_t number :
         std::initializer_list<std::int64_t>{reader.id, reader.generation, reader.partition, reader.partitions}) {
        util::put_varint(out, static_cast<std::uint64_t>(number));
    }
    util::put_sized(out, reader.route);
    util::put_sized(out, reader.kind);
    for (const auto* patterns : {&reader.patterns, &reader.excluded}) {
        util::put_varint(out, patterns->size());
        for (const auto& pattern : *patterns) util::put_sized(out, pattern);
    }
    return out;
}

/// Throws `FormatError`.
inline Reader decode_reader(std::string_view bytes) {
    util::ByteReader in{bytes};
    Reader reader{.id = static_cast<ReaderId>(in.varint())};
    for (auto* number : {&reader.generation, &reader.partition, &reader.partitions})
        *number = static_cast<int>(in.varint());
    reader.route = in.sized();
    reader.kind = in.sized();
    for (auto* patterns : {&reader.patterns, &reader.excluded}) {
        for (auto left = in.varint(); left > 0; --left) patterns->emplace_back(in.sized());
    }
    return reader;
}

}  // namespace outbox::redis
