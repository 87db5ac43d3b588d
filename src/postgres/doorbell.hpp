#pragma once

#include "database.hpp"

#include <outbox/spi/backend.hpp>
#include <outbox/util/guarded.hpp>

#include <functional>
#include <mutex>
#include <optional>
#include <string>

namespace outbox {
class Logger;
}

namespace outbox::postgres {

/// Decides whether relays poll or sleep until a writer notifies, and listens for that. Thread-safe.
///
/// Commits that notify share one lock, so writers notify only while the `wake` flag is set. A busy relay
/// polls and leaves it alone; an idle one sets it, for a few seconds at a time so that a dead relay costs
/// nothing. Under a burst a listener clears it, and notifies in the same step, so nobody sleeps on.
class Doorbell {
public:
    explicit Doorbell(Database& database);

    /// Throws when notifications stop getting through. Returns or throws on `stop`.
    void listen(const std::function<void(Notification)>& announce, Logger& logger, const std::stop_token& stop);

    /// When to read again, after a read that reached the end of the log and saw the flag set for `flag_left`.
    Duration after_read(std::size_t messages, Duration flag_left, const std::stop_token& stop);

    /// How long to go without looking at the store: not long while notifications are wanted and do not arrive.
    [[nodiscard]] Duration longest_silence();

    /// Why notifications are not getting through, or empty.
    [[nodiscard]] std::string trouble() const { return trouble_.get(); }

private:
    void receive(Connection& connection, const std::function<void(Notification)>& announce, Logger& logger,
                 const std::stop_token& stop);
    void send_probe(const std::string& probe, const std::stop_token& stop);
    void set_listening(bool listening);

    Database& database_;
    Address address_;
    util::Guarded<std::string> trouble_;
    std::mutex mutex_;
    bool listening_ = false;
    std::atomic<bool> wanted_ = false;
    Cutoff busy_until_{};
    /// The mean time between the messages that this process's relays read, and the count towards the next mean.
    Duration spacing_ = std::chrono::seconds{1};
    Cutoff counted_since_{};
    std::size_t counted_ = 0;
    /// Since when we know the flag to have been set without a break.
    std::optional<Cutoff> flag_since_;
};

}  // namespace outbox::postgres
