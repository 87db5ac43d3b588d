#pragma once

#include "database.hpp"

#include <outbox/spi/lease.hpp>

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace outbox::postgres {

/// Works out which absent positions will stay empty, from who holds the sequence's lock. Thread-safe.
///
/// A sample bars writers from the positions issued so far, then notes those that hold the lock. A writer that was
/// not in a sample can own only positions above that sample's mark. So a position is *settled* once it is
/// at or below the mark that came before every writer still open: if a later read misses it, it is empty.
///
/// One idle writer would leave every later gap unsettled, to be probed by every read. So gaps that only
/// long-lived writers can fill are *dormant*: reads skip them, and check instead that those writers are open.
class GapProver {
public:
    /// What was known before a read began.
    struct Proof {
        Timeline timeline = 0;
        Position settled = 0;
        /// Up to here, only `sleepers` can fill a gap.
        Position quiet = 0;
        /// Transaction ids.
        std::vector<std::int64_t> sleepers{};
        std::shared_ptr<const Ranges> dormant = std::make_shared<const Ranges>();
    };

    explicit GapProver(Database& database) : database_{database} {}

    /// Takes a new sample first, if that could close some of `open`.
    Proof before_read(const Ranges& open, const std::stop_token& stop);

    /// The read that used `proof` found `absent` empty while the sleepers were still open.
    void found_absent(const Proof& proof, const Ranges& absent);

    /// The read that used `proof` found that a sleeper has ended, or another timeline.
    void outdated(const Proof& proof, Timeline timeline);

    /// Names the writers that have been open for longer than `long_transaction`.
    [[nodiscard]] std::vector<std::string> troubles() const;

private:
    struct Writer {
        /// It owns nothing at or below this.
        Position mark = 0;
        Cutoff first_seen{};
        std::int64_t pid = 0;
    };

    void sample(const std::stop_token& stop);

    Database& database_;
    /// Samples must be applied in the order taken.
    std::mutex sampling_;
    mutable std::mutex mutex_;
    Proof proof_;
    Position mark_ = 0;
    Cutoff sampled_at_{};
    /// By virtual transaction id.
    std::map<std::string, Writer> writers_;
};

}  // namespace outbox::postgres
