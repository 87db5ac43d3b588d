#pragma once

#include <outbox/spi/entry.hpp>

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>

namespace outbox::kafka {

inline constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

enum class CleanupPolicy : std::uint8_t { unreadable, ordinary, compacted };

/// What the cluster says of a topic's settings.
struct TopicFacts {
    CleanupPolicy policy = CleanupPolicy::unreadable;
    /// Its `max.message.bytes`, which limits a batch.
    std::size_t max_bytes = unlimited;
    /// When the cluster was asked.
    Cutoff as_of{};
};

/// The size of an uncompressed batch that holds only this entry.
std::size_t bytes_in_kafka(const Entry& entry);

/// Which records a topic will refuse, going by its settings and by what it has refused. Does no I/O.
///
/// A refusal by the broker costs a producer, so these are kept from the broker. Settings change, so a record is
/// rejected here only on evidence that is newer than the record's submission.
class TopicLimits {
public:
    /// `facts` outlives this, and may change. With `compressed`, a record's size proves nothing.
    TopicLimits(const TopicFacts& facts, bool compressed) : facts_{facts}, compressed_{compressed} {}

    [[nodiscard]] const TopicFacts& facts() const { return facts_; }

    /// Whether the topic is likely to refuse it.
    [[nodiscard]] bool doubts(const Entry& entry) const;

    /// Why the topic is sure to refuse it, if it is.
    [[nodiscard]] std::optional<std::string> rejection(const Entry& entry, Cutoff submitted_at) const;

    /// Whether it is rejected if the facts still hold when the cluster is asked again.
    [[nodiscard]] bool breaks_settings(const Entry& entry) const { return breach(entry).has_value(); }

    /// The broker refused the entry, in a batch of its own, for its size.
    void note_too_large(const Entry& entry, Cutoff submitted_at, Cutoff now);
    /// The broker refused the entry as invalid.
    void note_invalid(const Entry& entry) { refused_keyless_ = refused_keyless_ || !entry.key; }
    /// The broker took an entry that was in doubt.
    void note_accepted(const Entry& entry);

private:
    [[nodiscard]] std::optional<std::string> breach(const Entry& entry) const;

    const TopicFacts& facts_;
    bool compressed_;
    /// The smallest size that it has refused.
    std::size_t refused_bytes_ = unlimited;
    /// The smallest that it has refused of the latest submissions, and when.
    std::size_t lately_refused_bytes_ = unlimited;
    Cutoff refused_at_{};
    bool refused_keyless_ = false;
};

}  // namespace outbox::kafka
