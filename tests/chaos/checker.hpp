#pragma once

#include "books.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace chaos {

/// Compares the books with what a consumer saw. It knows nothing of the outbox.
class Checker {
public:
    explicit Checker(const std::vector<Line>& committed) : missing_{committed.begin(), committed.end()} {}

    /// In the order consumed.
    void see(const std::string& payload) {
        const auto line = Line::parse(payload);
        if (!seen_.insert(line).second) {
            ++duplicated;
        } else if (missing_.erase(line) == 0) {
            ++phantom;
        } else if (auto& next = next_[line.account]; line.number < next) {
            ++reordered;
        } else {
            next = line.number + 1;
        }
    }

    [[nodiscard]] std::size_t lost() const { return missing_.size(); }

    std::size_t phantom = 0;
    std::size_t reordered = 0;
    std::size_t duplicated = 0;

private:
    std::set<Line> missing_;
    std::set<Line> seen_;
    std::map<int, std::int64_t> next_;
};

}  // namespace chaos
