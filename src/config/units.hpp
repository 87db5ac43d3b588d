#pragma once

// Parses durations and sizes, such as `1h 30m` and `8MiB`.

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace outbox::config {

/// The sum of numbers that are each followed by one of `units`. Absent if the text is anything else, or too large.
inline std::optional<std::int64_t> sum_of_units(std::string_view text,
                                                const std::map<std::string_view, double>& units) {
    const auto skip_spaces = [&] { text.remove_prefix(std::min(text.find_first_not_of(' '), text.size())); };
    std::optional<double> total;
    for (skip_spaces(); !text.empty(); skip_spaces()) {
        double number = 0;
        const auto [end, error] =
            std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed);
        if (error != std::errc{} || !std::isfinite(number) || number < 0) return std::nullopt;
        text.remove_prefix(static_cast<std::size_t>(end - text.data()));
        skip_spaces();
        const auto name = text.substr(0, text.find_first_of("0123456789 "));
        const auto unit = units.find(name);
        // A number with no unit must stand alone, or "1 000" would be read as 1 plus 0.
        if (unit == units.end() || (name.empty() && (total || !text.empty()))) return std::nullopt;
        text.remove_prefix(name.size());
        total = total.value_or(0) + number * unit->second;
    }
    return total && *total < 4e18 ? std::optional{std::llround(*total)} : std::nullopt;
}

inline std::optional<std::int64_t> microseconds_in(std::string_view text) {
    if (text == "0") return 0;
    return sum_of_units(
        text, {{"us", 1}, {"ms", 1e3}, {"s", 1e6}, {"m", 60e6}, {"min", 60e6}, {"h", 3600e6}, {"d", 86400e6}});
}

inline std::optional<std::int64_t> bytes_in(std::string_view text) {
    return sum_of_units(text, {{"", 1},
                               {"B", 1},
                               {"kB", 1e3},
                               {"KB", 1e3},
                               {"MB", 1e6},
                               {"GB", 1e9},
                               {"KiB", 1 << 10},
                               {"MiB", 1 << 20},
                               {"GiB", 1 << 30}});
}

}  // namespace outbox::config
