#include "pages.hpp"

#include "embedded_sql.hpp"
#include "schema.hpp"

#include <outbox/spi/page_budget.hpp>

#include <algorithm>
#include <cstdint>

namespace outbox::postgres {
namespace {

Uuid id_of(std::string_view bytes) {
    Uuid id;
    std::ranges::copy(bytes.substr(0, id.bytes.size()), id.bytes.begin());
    return id;
}

std::optional<std::string_view> take_value(util::ByteReader& column, std::uint32_t size) {
    return size == 0 ? std::nullopt : std::optional{column.take(size - 1)};
}

}  // namespace

std::string page_of(std::string_view rows, std::string_view extra_columns) {
    return replace_all(replace_all(std::string{sql::page}, "@rows@", rows), "@columns@", extra_columns);
}

std::string held_page_of(std::string_view rows) {
    return page_of(rows,
                   ", lane, attempts::bigint, due_at <= now(), reason, first_failed_at, last_failed_at, due_at, "
                   "(SELECT @schema@.make_durable())");
}

std::string packed(std::string_view rows) { return replace_all(std::string{sql::packed}, "@rows@", rows); }

Entry entry_of(Row& row) {
    return {row.number(),      id_of(row.bytes()), row.time(), row.bytes(),
            row.maybe_bytes(), row.maybe_bytes(),  row.bytes()};
}

HeldPage held_page(const Rows& rows, const Budget& budget) {
    HeldPage page{.memory = rows.result};
    page.entries = rows.map([&](Row& row) {
        auto entry = entry_of(row);
        entry.lane = row.number();
        page.states.push_back({row.number<int>(), row.flag(), row.text(), row.time(), row.time()});
        if (!row.next_is_null()) page.states.back().due_at = row.time();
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
        entries.push_back({positions.big_endian<Position>(), id_of(ids.take(16)),
                           time_of(times.big_endian<std::int64_t>()), topic, take_value(keys, key_size),
                           take_value(payloads, payload_size), take_value(headers, header_size).value_or("")});
    }
    return entries;
}

}  // namespace outbox::postgres
