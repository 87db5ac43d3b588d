#pragma once

#include <outbox/spi/codec.hpp>

#include <cstdint>
#include <string>
#include <string_view>

namespace outbox::detail {

/// Exactly-once: a change that is owed to the store if the destination committed the transaction of `receipt`.
struct Intent {
    std::string receipt;
    Change change;

    friend bool operator==(const Intent&, const Intent&) = default;
};

/// Format 1: that number, the receipt, the checkpoint, the count of holds, the holds, and the releases.
/// Numbers are varints, and strings follow their length.
inline std::string encode_intent(const Intent& intent) {
    std::string out;
    const auto number = [&](auto value) { util::put_varint(out, static_cast<std::uint64_t>(value)); };
    const auto& [checkpoint, holds, releases] = intent.change;
    number(1);
    util::put_sized(out, intent.receipt);
    spi::put_checkpoint(out, checkpoint);
    number(holds.size());
    for (const auto& hold : holds) {
        number(hold.position);
        number(hold.lane);
        number(hold.attempts);
        number(hold.due_in ? hold.due_in->count() + 1 : 0);
        util::put_sized(out, hold.reason);
        number(hold.leaves_lane);
    }
    for (const auto& release : releases) {
        number(release.position);
        number(release.lane);
    }
    return out;
}

/// Throws `FormatError`.
inline Intent decode_intent(std::string_view bytes) {
    util::ByteReader in{bytes};
    const auto number = [&] { return static_cast<std::int64_t>(in.varint()); };
    if (number() != 1) throw FormatError{"a stored intent is in a newer format: upgrade"};
    Intent intent{std::string{in.sized()}, {spi::take_checkpoint(in)}};
    for (auto left = in.varint(); left > 0; --left) {
        Hold hold{number(), number(), static_cast<int>(number()), std::nullopt};
        if (const auto delay = number(); delay > 0) hold.due_in = Duration{delay - 1};
        hold.reason = in.sized();
        hold.leaves_lane = number() != 0;
        intent.change.hold.push_back(std::move(hold));
    }
    while (!in.done()) intent.change.release.push_back({number(), number()});
    return intent;
}

}  // namespace outbox::detail
