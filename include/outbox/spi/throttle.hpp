#pragma once

#include <outbox/spi/entry.hpp>

#include <cstddef>
#include <cstdint>

namespace outbox {

/// What a session adds if it runs users' code, which may take any time or end the process. It lets the relay decide
/// when that code may begin on an entry.
class Throttle {
public:
    static constexpr std::size_t unlimited = SIZE_MAX;

    struct State {
        /// How many more entries may begin.
        std::size_t allowed = 0;
        std::size_t running = 0;
        /// The entries that wait for nothing but their turn, and the first of those, or null.
        std::size_t ready = 0;
        const Entry* next = nullptr;
        /// The next `poll` has results.
        bool has_results = false;
        /// How many entries have begun, and how many of the first of those have all ended.
        std::uint64_t begun = 0;
        std::uint64_t ended_in_a_row = 0;
    };

    [[nodiscard]] virtual State state() = 0;

    /// Replaces the number of entries that may begin. A new session allows any number.
    virtual void allow(std::size_t count) = 0;

    /// If every entry that has not begun is behind a running one of its lane, hands those entries back: the first of a
    /// lane as `later`, and the rest as `skipped`. That frees their memory for other lanes.
    virtual void postpone_busy_lanes() = 0;

protected:
    ~Throttle() = default;
};

}  // namespace outbox
