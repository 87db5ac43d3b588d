#pragma once

#include "reply.hpp"

#include <outbox/spi/census.hpp>

#include <algorithm>
#include <cstdint>
#include <vector>

namespace outbox::redis {

/// Adds a reply of count_held.lua. The messages of the lanes that it did not look into are known only in sum, so the
/// topics share them by their numbers of such lanes.
inline void add_held_counts(ReaderId reader, const Value& reply, std::vector<HeldCount>& into) {
    std::int64_t other_messages = reply[0].number();
    std::int64_t other_lanes = 0;
    for (const auto topic : reply[1].items()) {
        other_messages -= topic[4].number();
        other_lanes += topic[1].number() - topic[3].number();
    }
    for (const auto topic : reply[1].items()) {
        const auto unseen = topic[1].number() - topic[3].number();
        into.push_back(
            {.reader = reader,
             .topic = topic[0].text(),
             .messages = topic[4].number() + other_messages * unseen / std::max<std::int64_t>(other_lanes, 1),
             .lanes = topic[1].number(),
             .dead = topic[2].number(),
             .oldest = Timestamp{Duration{topic[5].number()}},
             .estimated = unseen > 0});
    }
}

}  // namespace outbox::redis
