#pragma once

#include <outbox/detail/context.hpp>
#include <outbox/detail/parking.hpp>
#include <outbox/publisher.hpp>
#include <outbox/route.hpp>

#include <cstdint>
#include <random>
#include <string>
#include <string_view>

namespace outbox::detail {

/// Decides what becomes of a message that failed (back-off, death or a parked topic), and reports it.
class Judge {
public:
    Judge(Context& context, const RouteOptions& options, const Reader& reader, std::uint64_t seed)
        : context_{context}, options_{options}, reader_{reader}, random_{seed} {}

    [[nodiscard]] const Parking& parking() const { return parking_; }

    /// For `retry`, `rejected`, `later` and `topic_unavailable`. `attempts` were spent before this result.
    Hold sentence(const Result& result, int attempts) {
        const Entry& entry = *result.entry;
        const auto reason = result.reason.empty() ? "the publisher gave no reason" : printable(result.reason);
        if (result.outcome == Outcome::later) {
            const auto delay = std::clamp<Duration>(result.delay, Duration::zero(), std::chrono::years{100});
            return {entry.position, entry.lane, attempts, delay};
        }
        if (result.outcome == Outcome::topic_unavailable) {
            park(entry.topic, reason);
            return {entry.position, entry.lane, attempts};
        }
        if (result.outcome == Outcome::rejected) {
            // A message that is rejected again, once its topic works, is at fault itself.
            const bool topic_at_fault =
                parking_.parked(entry.topic) ||
                (attempts == 0 && parking_.count_rejection(entry) > options_.park_after_rejections);
            if (!topic_at_fault) return kill(entry, attempts + 1, reason);
            mark_parked(entry.topic, cat(Parking::rejecting, ": ", reason));
            // A first rejection is no failed probe: the messages behind it have not been tried, and may be good.
            if (attempts > 0) parking_.put_off_probe(entry.topic, context_.now());
        } else if (attempts + 1 >= options_.max_attempts) {
            return kill(entry, attempts + 1, reason);
        }
        context_.observer().on_retry(reader_, entry, reason);
        context_.log.error(reader_.label() + " will retry", cat(describe(entry), ": ", reason));
        return {entry.position, entry.lane, attempts + 1, options_.backoff.delay(attempts + 1, random_()), reason};
    }

    Hold kill(const Entry& entry, int attempts, const std::string& reason) {
        context_.observer().on_dead(reader_, entry, reason);
        context_.log.error(reader_.label() + " has a dead message",
                           cat(describe(entry), ": ", reason, "; replay or discard it"));
        return {entry.position, entry.lane, attempts, std::nullopt, reason, options_.on_dead == OnDead::continue_lane};
    }

    void park(std::string_view topic, std::string_view reason) {
        mark_parked(topic, reason);
        parking_.put_off_probe(topic, context_.now());
    }

    /// The destination took the entry.
    void note_delivery(const Entry& entry) {
        parking_.note_delivery(entry);
        acquit(entry.topic);
    }

    /// The topic took a message, or has none left to probe with.
    void acquit(std::string_view topic) {
        if (!parking_.clear(topic)) return;
        context_.observer().on_parked(reader_, topic, false);
        context_.log.info(cat(reader_.label(), ": topic ", quote(topic), " is no longer parked"));
    }

private:
    void mark_parked(std::string_view topic, std::string_view reason) {
        if (!parking_.park(topic, reason)) return;
        context_.observer().on_parked(reader_, topic, true);
        context_.log.error(reader_.label() + " parked a topic", cat(quote(topic), ": ", reason));
    }

    static std::string describe(const Entry& entry) { return cat(entry.id.text(), " on topic ", quote(entry.topic)); }

    Context& context_;
    const RouteOptions& options_;
    const Reader& reader_;
    std::mt19937_64 random_;
    Parking parking_;
};

}  // namespace outbox::detail
