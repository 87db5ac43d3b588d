#pragma once

#include <outbox/base/error.hpp>
#include <outbox/spi/held.hpp>
#include <outbox/spi/page.hpp>

#include <algorithm>
#include <cstddef>
#include <vector>

namespace outbox::spi {

/// Counts the entries of one page against a budget.
class BudgetMeter {
public:
    /// Throws `ConfigError` for a budget of nothing, since its empty page would pass for the end of the log.
    explicit BudgetMeter(const Budget& budget) : left_{budget} {
        if (spent()) throw ConfigError{"a page's budget must allow at least one message and one byte"};
    }

    [[nodiscard]] const Budget& left() const { return left_; }
    [[nodiscard]] bool spent() const { return left_.messages == 0 || left_.bytes == 0; }

    /// Counts the entry, after removing its payload and headers if the budget leaves those out.
    void count(Entry& entry) {
        if (!left_.bodies) {
            entry.payload.reset();
            entry.headers = {};
        }
        left_.messages -= std::min<std::size_t>(left_.messages, 1);
        left_.bytes -= std::min(left_.bytes, entry.size());
    }

private:
    Budget left_;
};

/// Drops the entries past the budget, and marks the page as truncated if the budget is spent. So a store's query
/// need only fetch enough, and not too much.
inline void cut_to_budget(std::vector<Entry>& entries, bool& truncated, const Budget& budget) {
    BudgetMeter meter{budget};
    std::size_t kept = 0;
    while (kept < entries.size() && !meter.spent()) meter.count(entries[kept++]);
    entries.resize(kept);
    truncated = truncated || meter.spent();
}

inline void cut_to_budget(Page& page, const Budget& budget) { cut_to_budget(page.entries, page.truncated, budget); }

inline void cut_to_budget(HeldPage& page, const Budget& budget) {
    cut_to_budget(page.entries, page.truncated, budget);
    page.states.resize(page.entries.size());
}

}  // namespace outbox::spi
