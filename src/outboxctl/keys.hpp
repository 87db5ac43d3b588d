#pragma once

// Between keys, which are any bytes, and the text that the tool prints and takes for them.

#include <outbox/util/text.hpp>

#include <charconv>
#include <optional>
#include <string>
#include <string_view>

namespace outbox::tool {

/// The byte, if the text starts with `\xNN`.
inline std::optional<char> escaped_byte(std::string_view text) {
    unsigned char byte = 0;
    if (text.size() < 4 || !text.starts_with("\\x") ||
        std::from_chars(&text[2], &text[2] + 2, byte, 16).ptr != &text[2] + 2)
        return std::nullopt;
    return static_cast<char>(byte);
}

/// Printable, and such that `key_from_text` gives the key back.
inline std::string key_to_text(std::string_view key) {
    std::string text;
    for (; !key.empty(); key.remove_prefix(1)) text += escaped_byte(key) ? "\\x5c" : key.substr(0, 1);
    return util::printable(text, SIZE_MAX);
}

inline std::string key_from_text(std::string_view text) {
    std::string key;
    while (!text.empty()) {
        const auto byte = escaped_byte(text);
        key += byte.value_or(text.front());
        text.remove_prefix(byte ? 4 : 1);
    }
    return key;
}

}  // namespace outbox::tool
