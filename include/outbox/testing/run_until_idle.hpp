#pragma once

#include <outbox/outbox.hpp>
#include <outbox/testing/eventually.hpp>

namespace outbox::testing {

/// What `run_until_idle` needs of an outbox's insides.
class Driver {
public:
    /// True if a whole round of moving and delivering, by `deadline`, brought nothing new into the log.
    static bool round(Outbox& box, Cutoff deadline) {
        const auto last = [&] { return box.context_.backend->read_stats({}).last_position; };
        const auto before = last();
        box.maintenance_->promote({});
        const auto relays = box.relays_->keeper()->relays();
        for (const auto& relay : relays) relay->catch_up();
        const auto done = [&] {
            return std::ranges::all_of(relays,
                                       [](const auto& relay) { return relay->caught_up() || relay->finished(); });
        };
        if (!eventually(done, std::chrono::ceil<Duration>(deadline - std::chrono::steady_clock::now()))) return false;
        box.maintenance_->promote({});
        return last() == before;
    }
};

/// Starts the outbox if need be, and returns once its routes have dealt with all that is due, and with whatever
/// their handlers added. What backs off or is scheduled for later waits for the clock. False after `timeout`.
inline bool run_until_idle(Outbox& box, Duration timeout = std::chrono::seconds{30}) {
    box.start();
    const Cutoff deadline = std::chrono::steady_clock::now() + timeout;
    return eventually([&] { return Driver::round(box, deadline); }, timeout);
}

}  // namespace outbox::testing
