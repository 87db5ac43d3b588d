#pragma once

#include <concepts>
#include <cstddef>
#include <string>
#include <string_view>

namespace outbox::util {

inline void append(std::string& out, std::string_view text) { out += text; }

template <std::integral Number>
void append(std::string& out, Number number) {
    out += std::to_string(number);
}

template <class... Parts>
std::string cat(const Parts&... parts) {
    std::string out;
    (append(out, parts), ...);
    return out;
}

inline void append_hex(std::string& out, unsigned char byte) {
    constexpr std::string_view digits = "0123456789abcdef";
    out += digits[byte >> 4U];
    out += digits[byte & 15U];
}

/// Any bytes as one line of ASCII, safe in a log, a terminal or a text column. Applying it twice changes nothing.
inline std::string printable(std::string_view bytes, std::size_t limit = 1000) {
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

inline std::string quote(std::string_view bytes) { return '"' + printable(bytes, 260) + '"'; }

template <class Range>
std::string join(const Range& parts, std::string_view separator = ", ") {
    std::string out;
    std::string_view before;
    for (const auto& part : parts) {
        out += before;
        append(out, part);
        before = separator;
    }
    return out;
}

}  // namespace outbox::util
