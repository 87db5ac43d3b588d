#pragma once

#include <outbox/message/uuid.hpp>
#include <outbox/util/bytes.hpp>

#include <cstdint>
#include <string>
#include <string_view>

namespace outbox::kafka {

/// Where a transaction's token was written. A consumer with `read_committed` finds the token there only if the
/// transaction committed.
struct Receipt {
    std::string topic;
    std::int32_t partition = 0;
    std::int64_t offset = 0;
    Uuid token;

    friend bool operator==(const Receipt&, const Receipt&) = default;

    [[nodiscard]] std::string encode() const {
        std::string out;
        util::put_sized(out, topic);
        util::put_big_endian(out, partition);
        util::put_big_endian(out, offset);
        return out + token.text();
    }

    /// Throws `FormatError`.
    static Receipt decode(std::string_view bytes) {
        util::ByteReader in{bytes};
        return {.topic = std::string{in.sized()},
                .partition = in.big_endian<std::int32_t>(),
                .offset = in.big_endian<std::int64_t>(),
                .token = Uuid::parse(in.take(36))};
    }
};

}  // namespace outbox::kafka
