#pragma once

#include <outbox/base/time.hpp>
#include <outbox/spi/lease.hpp>
#include <outbox/spi/ranges.hpp>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace outbox::postgres {

/// Works out which absent positions will stay empty, from samples of who holds the sequence's lock. It does no I/O,
/// reads no clock, and is not thread-safe. `GapSampler` takes the samples.
///
/// A sample's *mark* is the highest position issued before the sample. A writer that is not in a sample can own only
/// positions above that sample's mark. A position is *settled* once no open writer can own it. If a later read does
/// not find a settled position, the position is empty for good.
///
/// One idle writer would leave every later gap unsettled, and every read would probe those gaps. So a gap that only
/// idle writers can fill is *dormant*: a read skips the gap, and checks instead that those writers are still open.
class GapProver {
public:
    /// A transaction that holds the sequence's lock.
    struct Writer {
        std::string virtual_id{};
        /// Zero for a prepared transaction.
        std::int64_t pid = 0;
        /// Looked up only for the writers that `long_lived_writers` named. A writer that has one counts as idle.
        std::optional<std::int64_t> transaction_id{};
    };

    struct Sample {
        Timeline timeline = 0;
        /// Taken before `writers`, and durable. From then on, no writer may take a position at or below the mark.
        Position mark = 0;
        std::vector<Writer> writers{};
    };

    /// What was known before a read began. It holds only if the read finds this timeline, and every idle writer open.
    struct Proof {
        Timeline timeline = 0;
        /// Every position up to here is settled.
        Position settled = 0;
        /// Up to here, only `idle_writers` can fill a gap. Zero if there are none.
        Position only_idle_up_to = 0;
        /// Transaction ids, sorted.
        std::vector<std::int64_t> idle_writers{};
        std::shared_ptr<const Ranges> dormant = std::make_shared<const Ranges>();
    };

    [[nodiscard]] const Proof& proof() const { return proof_; }

    /// Whether a sample could settle more of the `open` gaps, and the last sample is old enough.
    [[nodiscard]] bool wants_sample(const Ranges& open, Cutoff now) const;

    /// The virtual ids of the writers whose transaction ids the next sample should look up.
    [[nodiscard]] std::vector<std::string> long_lived_writers(Cutoff now) const;

    /// Samples must be added in the order that they were taken.
    void add_sample(const Sample& sample, Cutoff now);

    /// A read confirmed the proof that it `used`, and found no row at the `absent` positions.
    void on_absent(const Proof& used, const Ranges& absent);

    /// A read found that the proof it `used` no longer holds: an idle writer has ended, or the timeline has changed.
    void on_outdated(const Proof& used, Timeline found);

    /// Names the writers that have been open for `long_transaction` or longer.
    [[nodiscard]] std::vector<std::string> list_troubles(Duration long_transaction, Cutoff now) const;

private:
    struct KnownWriter {
        /// The writer owns only positions above this.
        Position owns_above = 0;
        Cutoff first_seen{};
        std::int64_t pid = 0;
    };

    void start_timeline(Timeline timeline);
    void track_writers(const Sample& sample, Cutoff now);
    /// Whether `used` has the same timeline and idle writers as the present proof.
    [[nodiscard]] bool is_current(const Proof& used) const;

    Proof proof_;
    Position last_mark_ = 0;
    Cutoff sampled_at_{};
    /// By virtual id.
    std::map<std::string, KnownWriter> writers_;
};

}  // namespace outbox::postgres
