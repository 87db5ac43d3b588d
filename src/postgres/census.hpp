#pragma once

#include "database.hpp"
#include "embedded_sql.hpp"

#include <outbox/spi/census.hpp>

#include <algorithm>
#include <map>
#include <stop_token>
#include <utility>

namespace outbox::postgres {

inline HeldCount held_count_of(Row& row) {
    return {.reader = row.number(),
            .topic = row.text(),
            .messages = row.number(),
            .lanes = row.number(),
            .dead = row.number(),
            .oldest = row.maybe_time().value_or(Timestamp::max()),
            .estimated = row.flag()};
}

/// Small topics are counted along the indexes. A row costs ten times as much that way as in a scan, so large topics
/// are counted in a scan of the table, or of a sample of it.
inline Census take_census(Database& database, const std::stop_token& stop) {
    constexpr std::int64_t rows_by_index = 10'000;
    constexpr std::int64_t bytes_by_scan = 256'000'000;
    const auto results = database.run_all(stop, database.query(sql::count_held, {rows_by_index}),
                                          database.query(sql::count_scheduled, {rows_by_index, bytes_by_scan / 10}));
    auto scheduled = results[1].only();
    Census census{.held = results[0].map(held_count_of),
                  .scheduled = scheduled.number(),
                  .scheduled_estimated = scheduled.flag()};
    if (std::ranges::none_of(census.held, &HeldCount::estimated)) return census;

    std::map<std::pair<ReaderId, std::string>, HeldCount> scanned;
    for (const auto& count : database.run(sql::sample_held, {bytes_by_scan}, stop).map(held_count_of))
        scanned[{count.reader, count.topic}] = count;
    for (auto& count : census.held) {
        const auto found = scanned.find({count.reader, count.topic});
        if (!count.estimated || found == scanned.end()) continue;
        const HeldCount& more = found->second;
        count.lanes = std::max(count.lanes, more.lanes);
        count.dead = std::max(count.dead, more.dead);
        count.messages = std::max({count.messages, more.messages, count.lanes, count.dead});
        count.oldest = std::min(count.oldest, more.oldest);
        count.estimated = more.estimated;
    }
    return census;
}

}  // namespace outbox::postgres
