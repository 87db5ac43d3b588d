#pragma once

#include <outbox/base/error.hpp>
#include <outbox/base/time.hpp>
#include <outbox/util/entropy.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace outbox {

/// A message's id. A duplicate delivery carries the same one.
struct Uuid {
    std::array<std::uint8_t, 16> bytes{};

    friend auto operator<=>(const Uuid&, const Uuid&) = default;

    /// New version 7 ids: the time in milliseconds, then 74 random bits.
    static std::vector<Uuid> generate(std::size_t count) {
        std::vector<Uuid> ids(count);
        util::fill_random(std::as_writable_bytes(std::span{ids}));
        const auto now = static_cast<std::uint64_t>(std::chrono::system_clock::now().time_since_epoch() /
                                                    std::chrono::milliseconds{1});
        for (auto& [bytes] : ids) {
            for (std::size_t i = 0; i < 6; ++i) bytes[i] = static_cast<std::uint8_t>(now >> (40 - 8 * i));
            bytes[6] = static_cast<std::uint8_t>(0x70U | (bytes[6] & 0x0fU));
            bytes[8] = static_cast<std::uint8_t>(0x80U | (bytes[8] & 0x3fU));
        }
        return ids;
    }

    static Uuid generate() { return generate(1).front(); }

    /// A version 8 id that is the same whenever its parts are: 48 bits of milliseconds, and 74 bits from the rest.
    static Uuid derive(std::uint64_t milliseconds, std::uint64_t twelve_bits, std::uint64_t rest) {
        const auto high = milliseconds << 16U | 0x8000U | (twelve_bits & 0xfffU);
        const auto low = rest << 2U >> 2U | std::uint64_t{1} << 63U;
        Uuid id;
        for (std::size_t i = 0; i < 16; ++i)
            id.bytes[i] = static_cast<std::uint8_t>((i < 8 ? high : low) >> (56 - i % 8 * 8));
        return id;
    }

    /// Reads the usual 36 characters, in either case. Throws `FormatError`.
    static Uuid parse(std::string_view text) {
        if (const auto id = try_parse(text)) return *id;
        throw FormatError{"an id must look like 01940000-0000-7000-8000-000000000000"};
    }

    static std::optional<Uuid> try_parse(std::string_view text) {
        Uuid id;
        bool valid = text.size() == 36 && text[8] == '-' && text[13] == '-' && text[18] == '-' && text[23] == '-';
        for (std::size_t i = 0; valid && i < 16; ++i) {
            const char* digits = &text[offsets[i]];
            valid = std::from_chars(digits, digits + 2, id.bytes[i], 16).ptr == digits + 2;
        }
        return valid ? std::optional{id} : std::nullopt;
    }

    /// From the first 16 of `raw`.
    static Uuid from_bytes(std::string_view raw) {
        Uuid id;
        std::ranges::copy(raw.substr(0, id.bytes.size()), id.bytes.begin());
        return id;
    }

    /// The 16 bytes.
    [[nodiscard]] std::string_view view() const { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

    /// When a version 7 id was made, by its maker's clock.
    [[nodiscard]] Timestamp time() const {
        std::uint64_t milliseconds = 0;
        for (std::size_t i = 0; i < 6; ++i) milliseconds = milliseconds << 8U | bytes[i];
        return Timestamp{std::chrono::milliseconds{milliseconds}};
    }

    [[nodiscard]] std::array<char, 36> characters() const {
        constexpr std::string_view digits = "0123456789abcdef";
        std::array<char, 36> text{};
        text.fill('-');
        for (std::size_t i = 0; i < 16; ++i) {
            text[offsets[i]] = digits[bytes[i] >> 4U];
            text[offsets[i] + 1] = digits[bytes[i] & 15U];
        }
        return text;
    }

    [[nodiscard]] std::string text() const {
        const auto all = characters();
        return {all.begin(), all.end()};
    }

private:
    static constexpr std::array<std::size_t, 16> offsets{0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34};
};

}  // namespace outbox
