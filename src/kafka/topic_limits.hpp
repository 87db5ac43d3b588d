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

/// A topic's configuration, as the cluster reported it.
struct TopicConfig {
    CleanupPolicy policy = CleanupPolicy::unreadable;
    /// The topic's `max.message.bytes`, which limits a whole batch.
    std::size_t max_bytes = unlimited;
    /// When the cluster was asked. Zero if the configuration is not known.
    Cutoff as_of{};
};

/// The size of an uncompressed batch that holds only this entry.
std::size_t bytes_in_kafka(const Entry& entry);

/// Predicts which records a topic will refuse, from its configuration and its past refusals. Does no I/O.
///
/// A refusal by the broker costs a producer, so such records are rejected without being sent. A configuration can
/// change, so a record is rejected only on evidence that is newer than the record's submission.
class TopicLimits {
public:
    /// `config` may change, and must outlive this object. With `compressed`, a record's size does not prove that it is
    /// too large.
    TopicLimits(const TopicConfig& config, bool compressed) : config_{config}, compressed_{compressed} {}

    [[nodiscard]] const TopicConfig& config() const { return config_; }

    /// Whether the topic is likely to refuse the entry.
    [[nodiscard]] bool is_risky(const Entry& entry) const;

    /// Why the topic is certain to refuse the entry, if it is.
    [[nodiscard]] std::optional<std::string> rejection(const Entry& entry, Cutoff submitted_at) const;

    /// Whether the entry breaks a rule of the configuration, however old that configuration is.
    [[nodiscard]] bool violates_config(const Entry& entry) const { return config_violation(entry).has_value(); }

    /// The reason for an entry that was refused for its size, in the words `refusal`.
    [[nodiscard]] std::string explain_too_large(const Entry& entry, std::string_view refusal) const;

    /// The broker refused the entry, in a batch of its own, for its size.
    void note_too_large(const Entry& entry, Cutoff submitted_at, Cutoff now);
    /// The broker refused the entry as invalid.
    void note_invalid(const Entry& entry) { refused_keyless_ = refused_keyless_ || !entry.key; }
    /// The broker accepted a risky entry.
    void note_accepted(const Entry& entry);

private:
    [[nodiscard]] std::optional<std::string> config_violation(const Entry& entry) const;

    const TopicConfig& config_;
    bool compressed_;
    /// The smallest size that the broker has refused.
    std::size_t refused_bytes_ = unlimited;
    /// The smallest size that the broker has refused among the latest submissions, and when it did so.
    std::size_t recently_refused_bytes_ = unlimited;
    Cutoff refused_at_{};
    bool refused_keyless_ = false;
};

}  // namespace outbox::kafka
