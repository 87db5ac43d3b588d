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

/// Each of these wraps the statement `rows`.
std::string page_of(std::string_view rows, std::string_view extra_columns = {});
std::string held_page_of(std::string_view rows);
std::string packed(std::string_view rows);

Entry entry_of(Row& row);
HeldPage held_page(const Rows& rows, const Budget& budget);

/// No less than the sum of the entry's sizes in a `packed` result.
inline std::size_t packed_size(const Entry& entry) { return entry.size() + 3; }

/// The entries of a `packed` result, or nothing if the sizes of one add up to more than `size_limit`.
std::optional<std::vector<Entry>> unpack(const Rows& rows, std::size_t size_limit);

}  // namespace outbox::postgres
