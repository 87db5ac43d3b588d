#pragma once

#include <outbox/delivery/parking.hpp>
#include <outbox/delivery/reporting.hpp>
#include <outbox/service/route.hpp>
#include <outbox/spi/held.hpp>
#include <outbox/spi/publisher.hpp>
#include <outbox/spi/received.hpp>

#include <algorithm>
#include <functional>
#include <random>
#include <string>
#include <utility>

namespace outbox::spi {

/// Decides what becomes of a message that failed: it backs off, it dies, or its topic is parked. Reports each
/// decision. For one thread.
class FailurePolicy {
public:
    /// How the log speaks of the reader and of its messages.
    struct Wording {
        std::string reader;
        std::string dead = "a dead message";
        std::function<std::string(const Entry&)> entry = [](const Entry& one) {
            return util::cat(one.id.text(), " on topic ", util::quote(spi::own_topic(one.topic)));
        };
    };

    /// `options` and `reader` outlive the policy.
    FailurePolicy(const Reporting& reporting, const RouteOptions& options, const Reader& reader, Wording wording,
                  std::uint64_t seed)
        : report_{reporting}, options_{options}, reader_{reader}, wording_{std::move(wording)}, random_{seed} {}

    [[nodiscard]] const Parking& parking() const { return parking_; }
    [[nodiscard]] int max_attempts() const { return options_.max_attempts; }

    /// For `retry`, `rejected`, `later` and `topic_unavailable`. `attempts` were spent before this result.
    Hold on_failure(const Result& result, int attempts) {
        const Entry& entry = *result.entry;
        const auto reason = result.reason.empty() ? "the publisher gave no reason" : util::printable(result.reason);
        Hold hold{.position = entry.position, .lane = entry.lane, .attempts = attempts};
        if (result.outcome == Outcome::later) {
            hold.due_in = std::clamp<Duration>(result.delay, Duration::zero(), std::chrono::years{100});
            return hold;
        }
        if (result.outcome == Outcome::topic_unavailable) {
            park(entry.topic, reason);
            return hold;
        }
        ++hold.attempts;
        const bool dies = result.outcome == Outcome::rejected ? !blame_topic(entry, attempts, reason)
                                                              : hold.attempts >= options_.max_attempts;
        if (dies) return mark_dead(entry, hold.attempts, reason);
        report_.observer.on_retry(reader_, entry, reason);
        report_.logger.error(wording_.reader + " will retry", util::cat(wording_.entry(entry), ": ", reason));
        hold.due_in = options_.backoff.delay(hold.attempts, random_());
        hold.reason = reason;
        return hold;
    }

    Hold mark_dead(const Entry& entry, int attempts, const std::string& reason) {
        report_.observer.on_dead(reader_, entry, reason);
        report_.logger.error(util::cat(wording_.reader, " has ", wording_.dead),
                             util::cat(wording_.entry(entry), ": ", reason, "; replay or discard it"));
        return {.position = entry.position,
                .lane = entry.lane,
                .attempts = attempts,
                .due_in = std::nullopt,
                .reason = reason,
                .leaves_lane = options_.on_dead == OnDead::continue_lane};
    }

    void park(std::string_view topic, std::string_view reason) {
        mark_parked(topic, reason);
        parking_.put_off_probe(topic, report_.clock.now());
    }

    /// The destination took the entry.
    void note_delivery(const Entry& entry) {
        parking_.note_delivery(entry);
        unpark(entry.topic);
    }

    /// The topic took a message, or has none left to probe with.
    void unpark(std::string_view topic) {
        if (!parking_.clear(topic)) return;
        report_.observer.on_parked(reader_, topic, false);
        report_.logger.info(util::cat(wording_.reader, ": topic ", util::quote(topic), " is no longer parked"));
    }

private:
    /// Parks the topic if a rejection is more likely its fault than the message's. A message that is rejected again,
    /// once its topic works, is at fault itself.
    bool blame_topic(const Entry& entry, int attempts, const std::string& reason) {
        const bool blamed = parking_.parked(entry.topic) ||
                            (attempts == 0 && parking_.count_rejection(entry) > options_.park_after_rejections);
        if (!blamed) return false;
        mark_parked(entry.topic, util::cat(Parking::rejecting, ": ", reason));
        // A first rejection is no failed probe: the messages behind it have not been tried, and may be good.
        if (attempts > 0) parking_.put_off_probe(entry.topic, report_.clock.now());
        return true;
    }

    void mark_parked(std::string_view topic, std::string_view reason) {
        if (!parking_.park(topic, reason)) return;
        report_.observer.on_parked(reader_, topic, true);
        report_.logger.error(wording_.reader + " parked a topic", util::cat(util::quote(topic), ": ", reason));
    }

    Reporting report_;
    const RouteOptions& options_;
    const Reader& reader_;
    Wording wording_;
    std::mt19937_64 random_;
    Parking parking_;
};

}  // namespace outbox::spi
