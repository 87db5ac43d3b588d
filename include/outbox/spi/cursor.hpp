#pragma once

#include <outbox/spi/ranges.hpp>

#include <algorithm>

namespace outbox {

/// How far a reader is: everything up to `high_water`, except `open`.
///
/// Transactions commit out of order, so a position below the mark can still fill. It stays open
/// until its message is read, or the store proves that none will come.
struct Cursor {
    Position high_water = 0;
    Ranges open{};

    friend bool operator==(const Cursor&, const Cursor&) = default;

    [[nodiscard]] bool passed(Position position) const { return position <= high_water && !open.contains(position); }

    /// Every position that is not passed.
    [[nodiscard]] Ranges remaining() const {
        Ranges all = open;
        all.append({high_water + 1, last_position});
        return all;
    }

    /// Passes `positions`. Whatever that steps over becomes open.
    void pass(const Ranges& positions) {
        if (positions.empty()) return;
        const Position last = std::prev(positions.end())->last;
        open.append({high_water + 1, last});
        open = open - positions;
        high_water = std::max(high_water, last);
    }
};

}  // namespace outbox
