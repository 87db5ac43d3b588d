#pragma once

// When relays poll, and when they sleep until a writer notifies. Nothing here does I/O or reads a clock.
//
// Commits that notify share one lock, so writers notify only while the `wake` flag is set. A busy relay polls and
// leaves the flag alone. An idle relay sets the flag, for a few seconds at a time, so that a dead relay costs writers
// nothing. A listener that hears a burst clears the flag, and notifies in the same statement so that every relay wakes.

#include <outbox/base/time.hpp>

#include <cstddef>
#include <mutex>
#include <optional>

namespace outbox::postgres {

/// Decides how long a relay waits before its next read, and when to set the `wake` flag. Thread-safe.
class PollPacer {
public:
    struct Decision {
        Duration look_again{};
        /// If present, the caller must set the flag for this long before it waits.
        std::optional<Duration> set_flag_for{};
    };

    explicit PollPacer(Duration fallback_poll) : fallback_poll_{fallback_poll} {}

    /// For a read that reached the end of the log, found that many `messages`, and saw the flag set for `flag_left`.
    Decision after_read(std::size_t messages, Duration flag_left, Cutoff now);

    /// From now on, someone relies on notifications.
    void expect_notifications();

    /// Says whether notifications arrive. Call it also when the flag was cleared.
    void set_listening(bool listening);

    /// How long to go without looking at the store. Unlimited, unless notifications are expected and do not arrive.
    [[nodiscard]] Duration longest_silence() const;

private:
    void count_messages(std::size_t messages, Cutoff now);
    [[nodiscard]] Duration busy_poll() const;
    Decision rely_on_flag(Duration flag_left, Cutoff now);

    const Duration fallback_poll_;
    mutable std::mutex mutex_;
    bool expected_ = false;
    bool listening_ = false;
    Cutoff busy_until_{};
    /// The mean time between the messages that this process's relays read.
    Duration message_spacing_ = std::chrono::seconds{1};
    /// The messages that count towards the next mean.
    std::size_t counted_ = 0;
    Cutoff counted_since_{};
    /// Since when the flag is known to have been set without a break.
    std::optional<Cutoff> flag_set_since_;
};

/// Tells one listener when writers notify so often that relays should poll instead.
class BurstDetector {
public:
    /// True if these notifications complete a burst. The count then starts again.
    bool add(std::size_t notifications, Cutoff now);

private:
    Cutoff window_end_{};
    std::size_t in_window_ = 0;
};

}  // namespace outbox::postgres
