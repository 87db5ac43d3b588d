#pragma once

// Between messages and the entries of a stream. docs/formats.md has the form.

#include <utility>
#include "reply.hpp"
#include "url.hpp"

#include <outbox/redis/command.hpp>
#include <outbox/redis/stream_fields.hpp>
#include <outbox/spi/entry.hpp>

#include <deque>

namespace outbox::redis {

inline constexpr std::string_view id_field = "outbox.id";
inline constexpr std::string_view topic_field = "outbox.topic";
/// Before the name of a header that would be taken for something else, and of one with no value.
inline constexpr std::string_view escaped_field = "outbox.header:";
inline constexpr std::string_view absent_field = "outbox.absent:";

struct StreamId {
    std::uint64_t milliseconds = 0;
    std::uint64_t sequence = 0;

    friend auto operator<=>(const StreamId&, const StreamId&) = default;

    static StreamId parse(std::string_view text) {
        const auto dash = text.find('-');
        return {number_in<std::uint64_t>(text.substr(0, dash)).value_or(0),
                number_in<std::uint64_t>(text.substr(dash + 1)).value_or(0)};
    }

    [[nodiscard]] std::string text() const { return util::cat(milliseconds, "-", sequence); }

    /// Other programs may choose ids that are no times.
    [[nodiscard]] Timestamp time() const {
        return Timestamp{std::chrono::milliseconds{std::min(milliseconds, std::uint64_t{1} << 48U)}};
    }
};

/// The fields and values in turn, with the id first.
inline void append_fields(RedisWords& words, const Entry& entry, std::string_view stream, const StreamFields& fields) {
    const auto add = [&](std::string_view name, std::string_view value) {
        words.emplace_back(name);
        words.emplace_back(value);
    };
    add(id_field, entry.id.text());
    if (entry.topic != stream) add(topic_field, entry.topic);
    if (entry.key) add(fields.key, *entry.key);
    if (entry.payload) add(fields.body, *entry.payload);
    for_each_header(entry.headers, [&](std::string_view name, std::optional<std::string_view> value) {
        if (!value) return add(util::cat(absent_field, name), "");
        if (name == "type") return add(fields.type, *value);
        const bool taken =
            name == fields.body || name == fields.key || name == fields.type || name.starts_with(reserved_prefix);
        add(util::cat(taken ? escaped_field : "", name), *value);
    });
}

/// The id of another program's entry: a version 8 UUID from its stream and its place there, the same on every read.
inline Uuid derived_id(std::string_view stream, StreamId place) {
    return Uuid::derive(place.milliseconds, util::stable_hash(stream),
                        util::stable_hash(stream, place.milliseconds >> 48U) + place.sequence);
}

/// The fields and values in turn, of an entry as XRANGE and XREADGROUP give it.
inline void parts_of(const Value& entry, std::vector<std::string_view>& parts) {
    parts.clear();
    for (const auto part : entry[1].items()) parts.push_back(part.bytes());
}

/// `parts` are the fields and values in turn. The entry views them, and a string added to `memory` if it has
/// headers. Throws `FormatError`.
inline Entry read_fields(std::span<const std::string_view> parts, std::string_view stream, StreamId place,
                         const StreamFields& fields, std::deque<std::string>& memory) {
    Entry entry{.enqueued_at = place.time(), .topic = stream};
    std::optional<std::string_view> id;
    std::optional<std::string_view> topic;
    std::vector<Header> headers;
    for (std::size_t i = 0; i + 1 < parts.size(); i += 2) {
        const auto name = parts[i];
        const auto value = parts[i + 1];
        const auto once = [&](std::optional<std::string_view>& part) {
            if (std::exchange(part, value)) throw FormatError{"it has the field " + util::quote(name) + " twice"};
        };
        if (name == id_field) {
            once(id);
        } else if (name == topic_field) {
            once(topic);
        } else if (name == fields.key) {
            once(entry.key);
        } else if (name == fields.body) {
            once(entry.payload);
        } else if (name.starts_with(absent_field)) {
            headers.push_back({std::string{name.substr(absent_field.size())}});
        } else if (name == fields.type) {
            // Ahead of another program's field that happens to be called `type`.
            const auto first = fields.type == "type" || id ? headers.end() : headers.begin();
            headers.insert(first, {"type", std::string{value}});
        } else {
            headers.push_back({std::string{name.substr(name.starts_with(escaped_field) ? escaped_field.size() : 0)},
                               std::string{value}});
        }
    }
    entry.id = id ? Uuid::parse(*id) : derived_id(stream, place);
    entry.topic = topic.value_or(stream);
    if (!headers.empty()) {
        encode_headers(headers, memory.emplace_back());
        entry.headers = memory.back();
    }
    return entry;
}

}  // namespace outbox::redis
