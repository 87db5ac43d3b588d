#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <limits>
#include <vector>

namespace outbox {

/// A place in the log. The first is 1.
using Position = std::int64_t;

inline constexpr Position last_position = std::numeric_limits<Position>::max() - 1;

/// Both ends are included, so `first > last` is empty.
struct Range {
    Position first = 0;
    Position last = 0;

    friend bool operator==(const Range&, const Range&) = default;
};

/// A set of positions, as sorted ranges that do not touch. Set operations take linear time.
class Ranges {
public:
    Ranges() = default;

    Ranges(std::initializer_list<Range> ascending) {
        for (const auto range : ascending) append(range);
    }

    static Ranges of(std::vector<Position> positions) {
        std::ranges::sort(positions);
        Ranges ranges;
        for (const auto position : positions) ranges.append({position, position});
        return ranges;
    }

    /// `range` must not start before the last one does.
    void append(Range range) {
        if (range.first > range.last) return;
        if (!ranges_.empty() && range.first <= ranges_.back().last + 1) {
            ranges_.back().last = std::max(ranges_.back().last, range.last);
        } else {
            ranges_.push_back(range);
        }
    }

    [[nodiscard]] bool contains(Position position) const {
        const auto found = std::ranges::lower_bound(ranges_, position, {}, &Range::last);
        return found != ranges_.end() && found->first <= position;
    }

    [[nodiscard]] bool empty() const { return ranges_.empty(); }
    /// The number of ranges, not of positions.
    [[nodiscard]] std::size_t size() const { return ranges_.size(); }
    /// The number of positions.
    [[nodiscard]] Position count() const {
        Position total = 0;
        for (const auto [first, last] : ranges_) total += last - first + 1;
        return total;
    }
    [[nodiscard]] auto begin() const { return ranges_.begin(); }
    [[nodiscard]] auto end() const { return ranges_.end(); }

    [[nodiscard]] Ranges up_to(Position last) const {
        Ranges result;
        for (auto at = begin(); at != end() && at->first <= last; ++at) {
            result.append({at->first, std::min(at->last, last)});
        }
        return result;
    }

    /// The lowest `count` positions.
    [[nodiscard]] Ranges first(Position count) const {
        Ranges result;
        for (auto at = begin(); at != end() && count > 0; count -= at->last - at->first + 1, ++at)
            result.append({at->first, std::min(at->last, at->first + count - 1)});
        return result;
    }

    friend Ranges operator|(const Ranges& a, const Ranges& b) {
        Ranges result;
        auto next = b.begin();
        for (const auto range : a) {
            for (; next != b.end() && next->first < range.first; ++next) result.append(*next);
            result.append(range);
        }
        for (; next != b.end(); ++next) result.append(*next);
        return result;
    }

    friend Ranges operator-(const Ranges& a, const Ranges& b) {
        Ranges result;
        auto cut = b.begin();
        for (auto range : a) {
            for (; cut != b.end() && cut->first <= range.last; ++cut) {
                result.append({range.first, cut->first - 1});
                range.first = std::max(range.first, cut->last + 1);
                if (cut->last > range.last) break;
            }
            result.append(range);
        }
        return result;
    }

    friend Ranges operator&(const Ranges& a, const Ranges& b) { return a - (a - b); }
    friend bool operator==(const Ranges&, const Ranges&) = default;

private:
    std::vector<Range> ranges_;
};

}  // namespace outbox
