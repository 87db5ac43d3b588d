#pragma once

// Turns results into the backend's records, and back. Pages of entries are in pages.hpp.

#include "values.hpp"

#include <outbox/spi/backend.hpp>
#include <outbox/spi/codec.hpp>

#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

namespace outbox::postgres {

inline std::vector<std::string> lines_of(std::string_view text) {
    std::vector<std::string> lines;
    for (const auto line : std::views::split(text, '\n')) lines.emplace_back(line.begin(), line.end());
    return lines;
}

inline Cursor cursor_of(Row& row) { return {.high_water = row.number(), .open = spi::decode_ranges(row.bytes())}; }

inline std::optional<Duration> retention_of(Row& row) { return std::optional<Duration>{row.maybe_number()}; }

inline ReaderState reader_state_of(Row& row) {
    return {.reader = {.id = row.number(),
                       .route = row.text(),
                       .generation = row.number<int>(),
                       .partition = row.number<int>(),
                       .partitions = row.number<int>(),
                       .kind = row.text(),
                       .patterns = lines_of(row.bytes()),
                       .excluded = lines_of(row.bytes())},
            .cursor = cursor_of(row),
            .owner = row.text(),
            .candidates = lines_of(row.bytes()),
            .parked = spi::decode_parked(row.bytes()),
            .held_lanes = row.number<std::size_t>(),
            .dead = row.number<std::size_t>(),
            .paused = row.flag(),
            .trouble = row.text()};
}

/// For the result of catalog.sql.
inline Catalog catalog_of(const Rows& rows) {
    if (rows.size() == 0) throw StoreError{"PostgreSQL: the outbox's `state` table is empty: restore its row"};
    Catalog catalog;
    for (int i = 0; i < rows.size(); ++i) {
        auto row = rows[i];
        catalog.revision = row.number();
        catalog.timeline = row.number();
        catalog.overdue = Duration{row.number()};
        catalog.retentions = {.log = retention_of(row), .inbox = retention_of(row), .dead_letters = retention_of(row)};
        catalog.last_removal = Timestamp{Duration{row.number()}};
        if (row.next_is_null()) break;
        catalog.readers.push_back(reader_state_of(row));
    }
    return catalog;
}

inline Lease lease_of(Row& row) { return {.reader = row.number(), .epoch = row.number(), .timeline = row.number()}; }

inline Checkpoint checkpoint_of(Row& row) {
    return {.cursor = cursor_of(row), .parked = spi::decode_parked(row.bytes()), .intent = row.text()};
}

/// For a row of held_topics.sql.
inline HeldTopic held_topic_of(Row& row) {
    HeldTopic held{.topic = row.text()};
    if (row.next_is_null()) return held;
    const auto due_at = row.time();
    const auto now = row.time();
    held.due_in = due_at - now;
    return held;
}

/// The arguments of record.sql, after `values`. `record_of(item)` gives each record.
template <class Items, class RecordOf = std::identity>
std::vector<Value> with_records(std::vector<Value> values, const Items& items, RecordOf record_of = {}) {
    const auto add = [&](const auto& part) {
        values.push_back(Value::array(items, [&](const auto& item) { return part(std::invoke(record_of, item)); }));
    };
    add([](const HistoryRecord& record) { return part_of(record) == HistoryPart::expiries ? 1 : 0; });
    values.push_back(Value::array_of(type_id::uuid, items,
                                     [&](const auto& item) { return std::invoke(record_of, item).id.view(); }));
    add([](const HistoryRecord& record) { return Bytes{record.route}; });
    add([](const HistoryRecord& record) { return Bytes{spi::encode_record(record)}; });
    return values;
}

inline HistoryRecord history_record_of(Row& row) {
    const auto at = row.time();
    const auto id = Uuid::from_bytes(row.bytes());
    return spi::decode_record(at, id, row.bytes());
}

/// The arguments of `append_received`.
inline std::vector<Value> values_of(const ReceivedBatch& batch) {
    std::vector<Value> values{batch.source, Value::array(batch.moves, &BookmarkMove::partition),
                              Value::array(batch.moves, &BookmarkMove::from),
                              Value::array(batch.moves, &BookmarkMove::to)};
    const auto add = [&](Oid type, const auto& part) { values.push_back(Value::array_of(type, batch.items, part)); };
    add(type_id::uuid, [&](const auto& item) { return item.entry.id.view(); });
    add(type_id::text, [](const auto& item) { return item.entry.topic; });
    add(type_id::bytea, [](const auto& item) { return item.entry.key; });
    add(type_id::bytea, [](const auto& item) { return item.entry.payload; });
    add(type_id::bytea, [](const auto& item) { return item.entry.headers; });
    add(type_id::uuid,
        [&](const auto& item) { return item.fingerprint ? std::optional{item.fingerprint->view()} : std::nullopt; });
    values.emplace_back(batch.window.count());
    return values;
}

/// For the row of stats.sql.
inline StoreStats stats_of(Row row) {
    return {.now = row.time(),
            .last_position = row.number(),
            .bytes = row.number<std::uint64_t>(),
            .scheduled = row.number<std::size_t>(),
            .inbox_horizon = row.maybe_time()};
}

}  // namespace outbox::postgres
