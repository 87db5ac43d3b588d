#pragma once

#include <outbox/base/error.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

namespace outbox::util {

template <std::integral Number>
void put_big_endian(std::string& out, Number number) {
    const auto bits = static_cast<std::make_unsigned_t<Number>>(number);
    for (std::size_t i = sizeof bits; i-- > 0;) out += static_cast<char>(bits >> (8 * i));
}

inline void put_varint(std::string& out, std::uint64_t number) {
    for (; number >= 0x80; number >>= 7U) out += static_cast<char>(number | 0x80U);
    out += static_cast<char>(number);
}

inline void put_sized(std::string& out, std::string_view bytes) {
    put_varint(out, bytes.size());
    out += bytes;
}

/// Reads what the `put_` functions wrote. Throws `FormatError` rather than read past the end.
class ByteReader {
public:
    explicit ByteReader(std::string_view bytes) : rest_{bytes} {}

    [[nodiscard]] bool done() const { return rest_.empty(); }
    [[nodiscard]] std::size_t left() const { return rest_.size(); }

    std::string_view take(std::uint64_t size) {
        if (size > rest_.size()) throw FormatError{"stored bytes end too soon"};
        const auto taken = rest_.substr(0, size);
        rest_.remove_prefix(size);
        return taken;
    }

    template <std::integral Number>
    Number big_endian() {
        std::uint64_t bits = 0;
        for (const char byte : take(sizeof(Number))) bits = bits << 8U | static_cast<unsigned char>(byte);
        return static_cast<Number>(bits);
    }

    std::uint64_t varint() {
        std::uint64_t number = 0;
        for (unsigned shift = 0; shift < 64; shift += 7) {
            const auto byte = big_endian<std::uint8_t>();
            number |= std::uint64_t{byte & 0x7fU} << shift;
            if (byte < 0x80) return number;
        }
        throw FormatError{"a stored number is too long"};
    }

    std::string_view rest() { return take(rest_.size()); }
    std::string_view sized() { return take(varint()); }

private:
    std::string_view rest_;
};

}  // namespace outbox::util
