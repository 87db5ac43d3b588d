#pragma once

// The statements that return a page of entries, and how to read their results.

#include "values.hpp"

#include <outbox/spi/held.hpp>
#include <outbox/spi/page.hpp>

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace outbox::postgres {

/// Wraps the statement `rows` in one that stops at the budget.
std::string page_sql(std::string_view rows, std::string_view extra_columns = {});
/// The same for held messages, with the columns of their state.
std::string held_page_sql(std::string_view rows);
/// Wraps the statement `rows` in one that returns all of its rows as a single row.
std::string packed_sql(std::string_view rows);

Entry entry_of(Row& row);
HeldPage held_page_of(const Rows& rows, const Budget& budget);

/// At least what `unpack` counts for the entry: there, the key, the payload and the headers each count one more.
inline std::size_t packed_size(const Entry& entry) { return entry.size() + 3; }

/// The entries in the result of `packed_sql`. Absent if any entry's sizes add up to more than `size_limit`.
std::optional<std::vector<Entry>> unpack(const Rows& rows, std::size_t size_limit);

}  // namespace outbox::postgres
