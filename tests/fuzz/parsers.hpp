#pragma once

// Each parser that we wrote, as a property that must hold for any input: it either throws `FormatError`, or
// gives a value that survives being written and read again. The fuzzer and the seeded tests both run these.

#include "config/units.hpp"
#include "kafka/receipt.hpp"
#include "redis/layout.hpp"
#include "redis/stream_entry.hpp"
#include "redis/url.hpp"

#include <outbox/engine/intent.hpp>
#include <outbox/message/patterns.hpp>

#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace fuzz {

struct Parser {
    std::function<bool(std::string_view)> holds_for;
    /// A valid input to start from.
    std::string sample;
};

template <class Value, class Read, class Write>
Parser codec(const Value& sample, Read read, Write write) {
    const auto holds_for = [=](std::string_view bytes) {
        std::optional<Value> value;
        try {
            value = read(bytes);
        } catch (const outbox::FormatError&) {
            return true;
        }
        return read(write(*value)) == *value;
    };
    return {holds_for, write(sample)};
}

inline std::map<std::string, Parser> parsers() {
    using namespace outbox;
    using namespace outbox::detail;
    const Ranges ranges{{1, 1}, {5, 900}, {1 << 30, last_position}};
    const std::vector<ParkedTopic> parked{{"t", "why"}, {"u", ""}};
    const auto id = Uuid::parse("01940000-0000-7000-8000-00000000abcd");
    const auto write_headers = [](const std::vector<Header>& headers) {
        std::string out;
        encode_headers(headers, out);
        return out;
    };
    // Whatever a pattern matches, it still matches with one of its characters made a wildcard.
    const auto pattern_property = [](std::string_view bytes) {
        const std::string pattern{bytes.substr(0, bytes.size() / 2)};
        const auto topic = bytes.substr(pattern.size());
        return pattern.empty() || topic.starts_with(reserved_prefix) || !matches(pattern, topic) ||
               matches(pattern.substr(0, pattern.size() - 1) + '*', topic);
    };
    const auto read_entry = [](std::string_view bytes) {
        const auto entry = redis::decode_entry(1, bytes);
        if (!entry) throw FormatError{"damaged"};
        return std::pair{entry->id, entry->message()};
    };
    const auto write_entry = [](const std::pair<Uuid, Message>& entry) {
        return std::string(8, '\0') + redis::encode_entry(entry.first, entry.second);
    };
    const auto url_property = [](std::string_view text) {
        try {
            return !redis::Url{"redis://" + std::string{text}}.seeds.empty();
        } catch (const ConfigError&) {
            return true;
        }
    };
    // Fields and values travel here in the form of headers.
    const auto read_stream_entry = [](std::string_view bytes) {
        std::vector<std::string_view> parts;
        for_each_header(bytes, [&](auto name, auto value) { parts.insert(parts.end(), {name, value.value_or("")}); });
        std::deque<std::string> memory;
        const auto entry = redis::read_fields(parts, "s", {1, 2}, {}, memory);
        return std::pair{entry.id, entry.message()};
    };
    const auto write_stream_entry = [=](const std::pair<Uuid, Message>& entry) {
        const Message& message = entry.second;
        const auto headers = write_headers(message.headers);
        RedisWords words;
        redis::append_fields(words, {0, entry.first, {}, message.topic, message.key, message.payload, headers}, "s",
                             {});
        std::vector<Header> fields;
        for (std::size_t i = 0; i < words.size(); i += 2) fields.push_back({words[i], words[i + 1]});
        return write_headers(fields);
    };
    const auto units_property = [](std::string_view text) {
        return config::microseconds_in(text).value_or(0) >= 0 && config::bytes_in(text).value_or(0) >= 0;
    };
    return {
        {"redis-entry", codec(std::pair{id, Message{"t", "k", "p", {{"a", "b"}}}}, read_entry, write_entry)},
        {"redis-reader",
         codec(Reader{1, "r", 2, 3, 4, "k", {"a*"}, {"ab"}}, redis::decode_reader, redis::encode_reader)},
        {"redis-url", {url_property, "u:p%40@a:1,[::1]:2/3"}},
        {"stream-entry", codec(std::pair{id, Message{"t", "k", "p", {{"key", "b"}, {"type", "T"}, {"c"}}}},
                               read_stream_entry, write_stream_entry)},
        {"units", {units_property, "1h 30.5m"}},
        {"ranges", codec(ranges, spi::decode_ranges, spi::encode_ranges)},
        {"parked", codec(parked, spi::decode_parked, spi::encode_parked)},
        {"headers", codec(std::vector<Header>{{"a", "b"}, {"c"}}, decode_headers, write_headers)},
        {"intent",
         codec(Intent{"r", {{{9, ranges}, parked}, {{3, -3, 2, std::nullopt, "why", true}, {4, 7}}, {{5, 6}}}},
               decode_intent, encode_intent)},
        {"uuid", codec(id, Uuid::parse, std::mem_fn(&Uuid::text))},
        {"receipt", codec(kafka::Receipt{"t", 1, 2, id}, kafka::Receipt::decode, std::mem_fn(&kafka::Receipt::encode))},
        {"pattern", {pattern_property, "a*b*ca.b.c"}},
    };
}

}  // namespace fuzz
