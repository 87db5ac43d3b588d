#pragma once

#include <outbox/message/message.hpp>

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

namespace outbox {

/// `*` stands for any run of characters, dots too. A reserved topic matches only a pattern that spells out the prefix.
///
/// Given another pattern as `topic`, this says whether `pattern` matches all that the other does.
constexpr bool matches(std::string_view pattern, std::string_view topic) {
    if (topic.starts_with(reserved_prefix) && !pattern.starts_with(reserved_prefix)) return false;
    auto star = pattern.find('*');
    if (star == std::string_view::npos) return pattern == topic;
    if (!topic.starts_with(pattern.substr(0, star))) return false;
    topic.remove_prefix(star);
    while (true) {
        pattern.remove_prefix(star + 1);
        star = pattern.find('*');
        if (star == std::string_view::npos) return topic.ends_with(pattern);
        const auto found = topic.find(pattern.substr(0, star));
        if (found == std::string_view::npos) return false;
        topic.remove_prefix(found + star);
    }
}

inline bool matches_any(std::span<const std::string> patterns, std::string_view topic) {
    return std::ranges::any_of(patterns, [&](const auto& pattern) { return matches(pattern, topic); });
}

inline bool is_legal_pattern(std::string pattern) {
    std::ranges::replace(pattern, '*', 'x');
    return spi::is_legal_name(pattern);
}

}  // namespace outbox
