#pragma once

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>

namespace outbox::util {

inline std::string_view as_text(std::string_view text) { return text; }

template <std::integral Number>
std::string as_text(Number number) {
    return std::to_string(number);
}

/// Not inlined, since hundreds of copies of it would slow down every user's build.
[[gnu::noinline]] inline std::string concatenate(std::initializer_list<std::string_view> parts) {
    std::string out;
    for (const auto part : parts) out += part;
    return out;
}

/// Joins texts and whole numbers.
template <class... Parts>
std::string cat(const Parts&... parts) {
    return concatenate({as_text(parts)...});
}

inline void append_hex(std::string& out, unsigned char byte) {
    constexpr std::string_view digits = "0123456789abcdef";
    out += digits[byte >> 4U];
    out += digits[byte & 15U];
}

/// Any bytes as one line of ASCII, safe in a log, a terminal or a text column. Applying it twice changes nothing.
[[gnu::noinline]] inline std::string printable(std::string_view bytes, std::size_t limit = 1000) {
    std::string out;
    for (const char c : bytes) {
        if (c >= ' ' && c <= '~') {
            out += c;
        } else {
            out += "\\x";
            append_hex(out, static_cast<unsigned char>(c));
        }
        if (out.size() > limit) {
            out.resize(limit - 3);
            return out + "...";
        }
    }
    return out;
}

inline std::string quote(std::string_view bytes) { return cat("\"", printable(bytes, 260), "\""); }

template <class Range>
std::string join(const Range& parts, std::string_view separator = ", ") {
    std::string out;
    std::string_view before;
    for (const auto& part : parts) {
        out += before;
        out += as_text(part);
        before = separator;
    }
    return out;
}

}  // namespace outbox::util
