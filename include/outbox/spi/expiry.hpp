#pragma once

#include <outbox/spi/entry.hpp>

#include <charconv>
#include <cstdint>
#include <optional>

namespace outbox::spi {

/// If the entry expires, says when by the store's clock, and takes that out of its headers.
inline std::optional<Timestamp> take_expiry(Entry& entry) {
    constexpr auto value_at = 4 + expiry_header.size() + 4;
    if (entry.headers.size() <= value_at || entry.headers[3] != expiry_header.size() ||
        entry.headers.substr(4, expiry_header.size()) != expiry_header)
        return std::nullopt;
    const auto size = util::ByteReader{entry.headers.substr(value_at - 4)}.big_endian<std::uint32_t>();
    const auto value = entry.headers.substr(value_at, size);
    if (value.empty()) return std::nullopt;
    std::int64_t microseconds = 0;
    std::from_chars(value.data() + 1, value.data() + value.size(), microseconds);
    entry.headers.remove_prefix(value_at + value.size());
    const auto offset = std::clamp<Duration>(Duration{microseconds}, {}, std::chrono::years{300});
    return (value.front() == '+' ? entry.enqueued_at : Timestamp{}) + offset;
}

}  // namespace outbox::spi
