#pragma once

// Parses the times that flags such as `--since` take.

#include <outbox/config/section.hpp>
#include <outbox/spi/backend.hpp>

#include <cstring>
#include <ctime>

namespace outbox::tool {

/// Reads a date in UTC, or an RFC 3339 time. Absent if `text` does not start with a date. Throws a `ConfigError` that
/// names `flag` if the date does not exist or is before 1970, or if the rest is not a time with its zone.
inline std::optional<Timestamp> parse_timestamp(const std::string& text, std::string_view flag) {
    std::tm fields{};
    const char* rest = strptime(text.c_str(), "%F", &fields);
    if (rest == nullptr) return std::nullopt;
    const auto expect = [&](bool holds) {
        util::require(holds, flag, "must look like 2027-01-31, 2027-01-31T12:00:00Z (with its zone) or 2h");
    };
    // `strptime` accepts February 30, which `timegm` turns into a day of March.
    auto midnight = fields;
    timegm(&midnight);
    expect(midnight.tm_mday == fields.tm_mday && fields.tm_year >= 70);

    std::string microseconds;
    if (*rest != '\0') {
        rest = *rest == 'T' || *rest == ' ' ? strptime(rest + 1, "%T", &fields) : nullptr;
        // `strptime` has no format for a fraction of a second.
        if (rest != nullptr && *rest == '.') {
            microseconds.assign(rest + 1, std::strspn(rest + 1, "0123456789"));
            rest += 1 + microseconds.size();
        }
        if (rest != nullptr) rest = strptime(rest, "%z", &fields);
        expect(rest != nullptr && *rest == '\0');
    }
    microseconds.resize(6, '0');
    // `timegm` ignores the zone, and then clears it.
    const std::chrono::seconds zone{fields.tm_gmtoff};
    return Timestamp{std::chrono::seconds{timegm(&fields)} - zone + Duration{std::stoi(microseconds)}};
}

/// Whether a duration means that long ago, or that long from now.
enum class Direction : std::uint8_t { past, future };

/// Reads what `parse_timestamp` does, or a duration such as `2h`, which counts from the store's clock.
inline std::optional<Timestamp> parse_time(const std::optional<std::string>& text, OutboxBackend& store,
                                           std::string_view flag, Direction direction = Direction::past) {
    if (!text) return std::nullopt;
    if (const auto time = parse_timestamp(*text, flag)) return time;
    const auto distance = config::parse_duration(*text, util::cat(flag, " is not a date, so it"));
    return store.read_stats({}).now + (direction == Direction::past ? -distance : distance);
}

}  // namespace outbox::tool
