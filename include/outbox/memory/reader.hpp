#pragma once

#include <outbox/memory/held_set.hpp>
#include <outbox/spi/catalog.hpp>

#include <algorithm>
#include <map>
#include <string>
#include <utility>

namespace outbox::detail {

/// A reader in a `MemoryBackend`, with its lease.
struct MemoryReader {
    Reader reader{};
    Checkpoint checkpoint{};
    bool paused = false;
    MemoryHeldSet held{};
    std::string owner{};
    std::string trouble{};
    Timestamp expires_at{};
    std::int64_t epoch = 0;
    std::int64_t serial = 0;
    /// The instances that could run it, and until when each has said so.
    std::map<std::string, Timestamp> candidates{};

    void release() {
        ++epoch;
        owner.clear();
        expires_at = {};
    }

    /// Applies this reader's part of a claim, except for a release. True if the claimant has the lease.
    bool renew(const Claim& claim, Timestamp now) {
        candidates.erase(claim.owner);
        if (std::ranges::count(claim.candidate_for, reader.id) > 0) candidates[claim.owner] = now + claim.ttl;
        const bool available = owner == claim.owner || (expires_at <= now && !paused);
        if (!available || std::ranges::count(claim.hold, reader.id) == 0) return false;
        if (std::exchange(owner, claim.owner) != claim.owner) ++epoch;
        trouble = claim.troubles.contains(reader.id) ? claim.troubles.at(reader.id) : "";
        expires_at = now + claim.ttl;
        return true;
    }

    void amend(const Amendment& amendment, Timestamp now) {
        paused = amendment.paused;
        if (expires_at <= now) release();
        if (amendment.restart) ++epoch;
        if (amendment.cursor) checkpoint = {*amendment.cursor, checkpoint.parked};
    }

    [[nodiscard]] ReaderState state(Timestamp now) const {
        ReaderState state{.reader = reader,
                          .cursor = checkpoint.cursor,
                          .owner = expires_at > now ? owner : "",
                          .parked = checkpoint.parked,
                          .held_lanes = std::min(held.count_lanes(), count_limit),
                          .dead = std::min(held.count_dead(), count_limit),
                          .paused = paused,
                          .trouble = expires_at > now ? trouble : ""};
        for (const auto& [candidate, until] : candidates) {
            if (until > now) state.candidates.push_back(candidate);
        }
        return state;
    }
};

}  // namespace outbox::detail
