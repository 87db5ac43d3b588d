#pragma once

#include <outbox/detail/bytes.hpp>
#include <outbox/uuid.hpp>

#include <cstdint>
#include <string>
#include <string_view>

namespace outbox::kafka {

/// Where a transaction's token went. A reader of committed records finds it there only if the transaction committed.
struct Receipt {
    std::string topic;
    std::int32_t partition = 0;
    std::int64_t offset = 0;
    Uuid token;

    friend bool operator==(const Receipt&, const Receipt&) = default;

    [[nodiscard]] std::string encode() const {
        std::string out;
        detail::put_sized(out, topic);
        detail::put_big_endian(out, partition);
        detail::put_big_endian(out, offset);
        return out + token.text();
    }

    /// Throws `FormatError`.
    static Receipt decode(std::string_view bytes) {
        detail::ByteReader in{bytes};
        return {std::string{in.sized()}, in.big_endian<std::int32_t>(), in.big_endian<std::int64_t>(),
                Uuid::parse(in.take(36))};
    }
};

}  // namespace outbox::kafka
