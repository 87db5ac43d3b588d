#pragma once

// Between records of the history and the members of its sorted set. docs/formats.md has the form.

#include "url.hpp"

#include <outbox/redis/command.hpp>
#include <outbox/spi/history.hpp>

#include <spdlog/fmt/fmt.h>

#include <string>
#include <string_view>

namespace outbox::redis {

inline std::string letter_of(HistoryPart part) { return part == HistoryPart::expiries ? "e" : "c"; }

/// As add_record in prelude.lua takes it.
inline void append_record(RedisWords& words, const HistoryRecord& record) {
    words.insert(words.end(), {letter_of(part_of(record)), std::string{record.id.view()}, util::printable(record.route),
                               spi::encode_record(record)});
    std::erase(words[words.size() - 2], ' ');
}

/// What the record's member starts with, after its part.
inline std::string place_of(const HistoryRecord& record) {
    RedisWords words;
    append_record(words, record);
    return fmt::format("{:016}{}{} ", record.at.time_since_epoch().count(), words[1], words[2]);
}

/// Throws `FormatError`.
inline HistoryRecord record_of(std::string_view member) {
    util::ByteReader in{member.substr(1)};
    const Timestamp at{Duration{number_in<std::int64_t>(in.take(16)).value_or(0)}};
    const auto id = Uuid::from_bytes(in.take(16));
    const auto rest = in.rest();
    return spi::decode_record(at, id, rest.substr(rest.find(' ') + 1));
}

}  // namespace outbox::redis
