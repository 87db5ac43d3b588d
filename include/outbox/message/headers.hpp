#pragma once

#include <outbox/util/bytes.hpp>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace outbox {

/// Names may repeat, and order is kept. An absent value is not an empty one.
struct Header {
    std::string name{};
    std::optional<std::string> value{};

    friend bool operator==(const Header&, const Header&) = default;
};

/// Appends the stored form: the name, then the value, each after a big-endian 32-bit length. The length -1 is an absent
/// value.
inline void append_header(std::string& out, std::string_view name, std::optional<std::string_view> value) {
    util::put_big_endian(out, static_cast<std::int32_t>(name.size()));
    out += name;
    util::put_big_endian(out, value ? static_cast<std::int32_t>(value->size()) : -1);
    if (value) out += *value;
}

inline void encode_headers(std::span<const Header> headers, std::string& out) {
    for (const auto& [name, value] : headers) append_header(out, name, value);
}

/// Calls `visit(string_view name, optional<string_view> value)` for each, in order. Throws `FormatError`.
template <class Visit>
void for_each_header(std::string_view encoded, const Visit& visit) {
    for (util::ByteReader in{encoded}; !in.done();) {
        const auto name = in.take(in.big_endian<std::uint32_t>());
        const auto size = in.big_endian<std::uint32_t>();
        visit(name, size == UINT32_MAX ? std::nullopt : std::optional{in.take(size)});
    }
}

inline std::vector<Header> decode_headers(std::string_view encoded) {
    std::vector<Header> headers;
    for_each_header(encoded, [&](std::string_view name, std::optional<std::string_view> value) {
        headers.push_back({std::string{name}, std::optional<std::string>{value}});
    });
    return headers;
}

}  // namespace outbox
