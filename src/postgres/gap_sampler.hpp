#pragma once

#include "database.hpp"
#include "gap_prover.hpp"

#include <mutex>
#include <stop_token>
#include <string>
#include <vector>

namespace outbox::postgres {

/// Feeds a `GapProver` with samples from the server, and shares the prover among threads.
class GapSampler {
public:
    using Proof = GapProver::Proof;

    explicit GapSampler(Database& database) : database_{database} {}

    /// The proof for a read that is about to start. Takes a sample first, if that could settle some of `open`.
    Proof prove(const Ranges& open, const std::stop_token& stop);

    /// These three are the prover's own, under a lock.
    void on_absent(const Proof& used, const Ranges& absent);
    void on_outdated(const Proof& used, Timeline found);
    [[nodiscard]] std::vector<std::string> list_troubles() const;

private:
    GapProver::Sample take_sample(const std::vector<std::string>& long_lived, const std::stop_token& stop);

    Database& database_;
    /// Held from taking a sample to adding it, so that samples are added in order.
    std::mutex sampling_;
    mutable std::mutex mutex_;
    GapProver prover_;
};

}  // namespace outbox::postgres
