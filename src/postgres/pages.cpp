#include "pages.hpp"

#include "embedded_sql.hpp"
#include "schema.hpp"

#include <outbox/spi/page_budget.hpp>

#include <algorithm>
#include <cstdint>

namespace outbox::postgres {
namespace {

/// `size` is one more than the value's length, or 0 for NULL.
std::optional<std::string_view> take_value(util::ByteReader& column, std::uint32_t size) {
    return size == 0 ? std::nullopt : std::optional{column.take(size - 1)};
}

}  // namespace

std::string page_sql(std::string_view rows, std::string_view extra_columns) {
    return replace_all(replace_all(std::string{sql::page}, "@rows@", rows), "@columns@", extra_columns);
}

std::string held_page_sql(std::string_view rows) {
    return page_sql(rows,
                    ", lane, attempts::bigint, due_at <= now(), reason, first_failed_at, last_failed_at, due_at, "
                    "(SELECT @schema@.make_durable())");
}

std::string packed_sql(std::string_view rows) { return replace_all(std::string{sql::packed}, "@rows@", rows); }

Entry entry_of(Row& row) {
    return {.position = row.number(),
            .id = Uuid::from_bytes(row.bytes()),
            .enqueued_at = row.time(),
            .topic = row.bytes(),
            .key = row.maybe_bytes(),
            .payload = row.maybe_bytes(),
            .headers = row.bytes()};
}

HeldPage held_page_of(const Rows& rows, const Budget& budget) {
    HeldPage page{.memory = rows.result};
    page.entries = rows.map([&](Row& row) {
        auto entry = entry_of(row);
        entry.lane = row.number();
        page.states.push_back({.attempts = row.number<int>(),
                               .due = row.flag(),
                               .reason = row.text(),
                               .first_failed_at = row.time(),
                               .last_failed_at = row.time(),
                               .due_at = row.maybe_time()});
        return entry;
    });
    spi::cut_to_budget(page, budget);
    return page;
}

std::optional<std::vector<Entry>> unpack(const Rows& rows, std::size_t size_limit) {
    std::vector<Entry> entries;
    if (rows.size() == 0) return entries;
    auto row = rows.only();
    const auto column = [&] { return util::ByteReader{row.bytes()}; };
    auto positions = column();
    auto ids = column();
    auto times = column();
    auto topics = row.bytes();
    auto sizes = column();
    auto header_sizes = column();
    auto keys = column();
    auto payloads = column();
    auto headers = column();
    entries.reserve(positions.left() / sizeof(Position));
    while (!positions.done()) {
        const auto key_size = sizes.big_endian<std::uint32_t>();
        const auto payload_size = sizes.big_endian<std::uint32_t>();
        const auto header_size = header_sizes.big_endian<std::uint32_t>();
        if (std::size_t{key_size} + payload_size + header_size > size_limit) return std::nullopt;
        const auto topic = topics.substr(0, topics.find('\0'));
        topics.remove_prefix(std::min(topic.size() + 1, topics.size()));
        entries.push_back({.position = positions.big_endian<Position>(),
                           .id = Uuid::from_bytes(ids.take(16)),
                           .enqueued_at = time_of(times.big_endian<std::int64_t>()),
                           .topic = topic,
                           .key = take_value(keys, key_size),
                           .payload = take_value(payloads, payload_size),
                           .headers = take_value(headers, header_size).value_or("")});
    }
    return entries;
}

}  // namespace outbox::postgres
