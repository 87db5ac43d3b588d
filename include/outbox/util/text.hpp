#pragma once

#include <algorithm>
#include <bit>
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

/// The size of the UTF-8 character that `bytes` starts with, or 0 if it is malformed or could disturb a terminal.
constexpr std::size_t printable_size(std::string_view bytes) {
    const auto lead = static_cast<unsigned char>(bytes.front());
    if (lead < 0x80) return lead >= ' ' && lead <= '~' ? 1 : 0;
    const auto size = static_cast<std::size_t>(std::countl_one(lead));
    if (size < 2 || size > 4 || size > bytes.size()) return 0;
    unsigned code = lead & (0x7fU >> size);
    for (const char next : bytes.substr(1, size - 1)) {
        if ((static_cast<unsigned char>(next) & 0xc0U) != 0x80) return 0;
        code = code << 6U | (static_cast<unsigned char>(next) & 0x3fU);
    }
    const auto within = [code](unsigned first, unsigned last) { return code >= first && code <= last; };
    const bool valid = within(size == 2 ? 0xa0 : size == 3 ? 0x800 : 0x10000, 0x10ffff) && !within(0xd800, 0xdfff);
    // These are invisible, break the line, or change the direction of the text around them.
    const bool disturbs = code == 0x61c || code == 0x200b || within(0x200e, 0x200f) || within(0x2028, 0x202e) ||
                          within(0x2060, 0x206f) || code == 0xfeff;
    return valid && !disturbs ? size : 0;
}

inline void append_escaped(std::string& out, char byte) {
    out += "\\x";
    append_hex(out, static_cast<unsigned char>(byte));
}

/// Any bytes as one line of UTF-8, safe in a log, a terminal or a text column. Control characters and other bytes
/// become `\xNN`. Applying it twice changes nothing.
[[gnu::noinline]] inline std::string printable(std::string_view bytes, std::size_t limit = 1000) {
    std::string out;
    std::size_t fits_with_dots = 0;
    while (!bytes.empty()) {
        const auto size = printable_size(bytes);
        if (size == 0) append_escaped(out, bytes.front());
        out += bytes.substr(0, size);
        bytes.remove_prefix(std::max<std::size_t>(size, 1));
        if (out.size() > limit) return out.substr(0, fits_with_dots) + "...";
        if (out.size() + 3 <= limit) fits_with_dots = out.size();
    }
    return out;
}

/// Printable text in ASCII alone.
inline std::string escape_to_ascii(std::string_view text) {
    std::string ascii;
    for (const char& byte : text) ascii += printable({&byte, 1});
    return ascii;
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
