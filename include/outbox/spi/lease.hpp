#pragma once

// Who may run a reader.

#include <outbox/base/time.hpp>
#include <outbox/spi/reader.hpp>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace outbox {

/// Changes whenever the store may have gone back in time, as in a failover, a restore or a wipe. Positions
/// can then be issued again, so nothing learned on one timeline may be written to another.
using Timeline = std::int64_t;

/// The right to run a reader. The epoch rises with each new owner.
struct Lease {
    ReaderId reader = 0;
    std::int64_t epoch = 0;
    Timeline timeline = 0;

    friend bool operator==(const Lease&, const Lease&) = default;
};

/// What a relay's write is checked against. Each load and commit raises `serial`, so a request
/// that was given up on cannot land later.
struct Fence {
    Lease lease{};
    std::int64_t serial = 0;
};

/// What an instance asks for in a heartbeat.
struct Claim {
    std::string owner{};
    Duration ttl{};
    /// The readers that this instance is able to run. Replaces its earlier list, and lasts for `ttl`.
    std::vector<ReaderId> candidate_for{};
    /// Renewed if ours; acquired if free or expired, and not paused. Every other lease of `owner` is released.
    std::vector<ReaderId> hold{};
    /// Why messages are not flowing, for those of `hold` where they are not.
    std::map<ReaderId, std::string> troubles{};
};

}  // namespace outbox
