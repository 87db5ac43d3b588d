#pragma once

#include <algorithm>
#include <numeric>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace outbox::util {

/// The Levenshtein distance.
inline std::size_t edit_distance(std::string_view from, std::string_view to) {
    std::vector<std::size_t> row(to.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char c : from) {
        auto diagonal = row[0]++;
        for (std::size_t i = 1; i < row.size(); ++i) {
            diagonal =
                std::exchange(row[i], std::min({row[i] + 1, row[i - 1] + 1, diagonal + (c == to[i - 1] ? 0 : 1)}));
        }
    }
    return row.back();
}

/// The member of `names` that is spelt most like `name`. Empty if there is none.
inline std::string nearest(std::string_view name, const std::set<std::string>& names) {
    const auto distance = [&](const std::string& other) { return edit_distance(name.substr(0, 100), other); };
    return names.empty() ? "" : *std::ranges::min_element(names, {}, distance);
}

/// Whether `name` is so like `other` that it was probably meant to be that.
inline bool is_misspelling(std::string_view name, std::string_view other) {
    return name != other && edit_distance(name.substr(0, 300), other) <= 2;
}

}  // namespace outbox::util
