#pragma once

#include <outbox/admin/unrouted.hpp>
#include <outbox/delivery/failure_policy.hpp>
#include <outbox/delivery/in_flight.hpp>
#include <outbox/engine/context.hpp>
#include <outbox/engine/crash_guard.hpp>
#include <outbox/engine/dead_expiry.hpp>
#include <outbox/engine/deferrals.hpp>
#include <outbox/engine/held_view.hpp>
#include <outbox/engine/staged_messages.hpp>
#include <outbox/spi/publisher.hpp>
#include <outbox/spi/received.hpp>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

namespace outbox::detail {

/// A reader's messages between one load and the next: which may go to the session, which must queue in
/// the held set, and what the results add up to. Does no I/O; the relay does that.
class Pipeline {
public:
    /// What one poll's results mean for the destination.
    struct Tally {
        std::size_t delivered = 0;
        std::size_t unavailable = 0;
        /// Failures of single messages or topics.
        std::size_t refused = 0;
        std::string outage;
    };

    /// What the relay asks the store on the pipeline's behalf, and only when a message has to wait.
    struct Questions {
        /// How many bytes may be copied to the held set before the next checkpoint. Absent if there is no limit.
        std::function<std::optional<std::size_t>()> room;
        /// Whether the held set has the entry, or a later one of its lane.
        std::function<bool(const Entry&)> holds_from;
    };

    Pipeline(const Reader& reader, spi::FailurePolicy& policy, CrashGuard& guard, DeadExpiry& dead_expiry,
             Cursor stored, Questions ask)
        : reader_{reader},
          policy_{policy},
          guard_{guard},
          dead_expiry_{dead_expiry},
          ask_{std::move(ask)},
          cursor_{std::move(stored)},
          stored_mark_{cursor_.high_water},
          last_held_{stored_mark_} {}

    /// What has been read, finished or not.
    [[nodiscard]] const Cursor& cursor() const { return cursor_; }
    [[nodiscard]] const spi::InFlight& in_flight() const { return in_flight_; }
    [[nodiscard]] bool has_staged() const { return !staged_.empty(); }
    [[nodiscard]] HeldView& held() { return held_; }
    [[nodiscard]] Deferrals& deferred() { return deferred_; }

    /// The store's time when this process's clock read zero. Absent until a page of the log has come.
    [[nodiscard]] std::optional<Timestamp> store_epoch() const { return store_epoch_; }

    /// The messages that were given up since the last call. The history must have them before the next checkpoint.
    std::vector<HistoryRecord> take_expired() { return std::exchange(expired_, {}); }

    /// The topics that the reader does not take, among the entries that it has passed since the last call.
    TopicSightings take_foreign_topics() { return std::exchange(foreign_, {}); }

    /// Reopens the deferred messages that can go on. True if there were any.
    bool reopen_deferred() {
        const auto freed = deferred_.take_freed(policy_.parking());
        if (!freed.empty()) cursor_.open = cursor_.open | freed;
        return !freed.empty();
    }

    /// A message that was in flight at the last checkpoint may belong ahead of held ones of its lane.
    /// So nothing held is sent until the log has been read again up to the stored mark.
    [[nodiscard]] bool may_send_held() const { return reread_; }

    /// Passes the page, and leaves in it only this reader's entries that have not expired.
    void select(Page& page, TimePoint now) {
        // A page that was fetched ahead is older than it looks.
        const auto epoch = page.read_at - now.time_since_epoch();
        store_epoch_ = page.truncated && store_epoch_ ? std::max(*store_epoch_, epoch) : epoch;
        cursor_.pass(page.covered());
        reread_ = reread_ || !page.truncated || page.entries.back().position >= stored_mark_;
        std::optional<std::string_view> topic;
        bool taken = false;
        auto kept = page.entries.begin();
        for (auto& entry : page.entries) {
            if (entry.topic != topic) {
                taken = reader_.takes(topic.emplace(entry.topic));
                if (!taken && !foreign_.contains(entry.topic)) foreign_.emplace(entry.topic, entry.position);
            }
            if (!taken || !reader_.owns_key_of(entry) || expire(entry, now)) continue;
            entry.lane = lane_of(entry);
            *kept++ = entry;
        }
        page.entries.erase(kept, page.entries.end());
    }

    /// Holds what must wait, and returns the rest for the session. `held_lanes` answers `HeldView::unknown_lanes`.
    std::span<const Entry> admit(Page page, std::size_t bytes, std::span<const LaneId> held_lanes, TimePoint now) {
        std::erase_if(page.entries, [&](const Entry& entry) {
            const bool blocked = held_.blocks(entry, held_lanes);
            if (!blocked && !deferred_.covers(entry) && topic_may_take(entry)) return !may_send(entry, 0);
            if (!defer(entry, blocked)) hold(entry, {entry.position, entry.lane});
            return true;
        });
        return in_flight_.add(std::move(page.entries), {}, std::move(page.memory), bytes, now);
    }

    /// Returns each lane's entries up to the first that is not due, for the session.
    std::span<const Entry> admit(std::string_view topic, HeldPage page, TimePoint now) {
        std::vector<Entry> entries;
        std::vector<int> attempts;
        std::unordered_set<LaneId> whole;
        std::optional<LaneId> stopped;
        for (std::size_t i = 0; i < page.entries.size(); ++i) {
            Entry& entry = page.entries[i];
            if (expire(entry, now, page.states[i].reason)) {
                held_.release({entry.position, entry.lane});
            } else if (entry.lane == stopped) {
                continue;
            } else if (page.states[i].due && may_send(entry, page.states[i].attempts)) {
                entries.push_back(entry);
                attempts.push_back(page.states[i].attempts);
                whole.insert(entry.lane);
            } else {
                stopped = entry.lane;
                whole.erase(entry.lane);
            }
        }
        if (page.truncated) whole.erase(page.entries.back().lane);
        const bool beside_others = !in_flight_.held_lanes(topic).empty();
        if (entries.empty() && !beside_others && expired_.empty()) held_.nothing_due(topic);
        if (entries.empty() || !page.truncated) held_.all_due_in_flight(topic);
        held_.sent(topic, entries.size(), std::move(whole));
        return in_flight_.add(std::move(entries), std::move(attempts), std::move(page.memory),
                              spi::InFlight::weigh(page.entries), now);
    }

    /// With `ending`, no more will be submitted before a reload.
    Tally settle(std::span<const Result> results, bool ending, TimePoint now) {
        Tally tally;
        const auto outage = std::ranges::find(results, Outcome::unavailable, &Result::outcome);
        if (outage != results.end()) tally.outage = util::printable(outage->reason);
        for (const auto& result : results) {
            const Entry& entry = *result.entry;
            const auto origin = in_flight_.answer(&entry);
            if (result.outcome == Outcome::staged) {
                policy_.note_delivery(entry);
                staged_.add(entry, origin.held);
                continue;
            }
            if (origin.held) held_.answered(entry.topic);
            if (result.outcome != Outcome::skipped) guard_.survive(entry.position);
            if (result.outcome == Outcome::delivered) {
                ++tally.delivered;
                policy_.note_delivery(entry);
                if (origin.held) held_.release({entry.position, entry.lane});
            } else if (result.outcome == Outcome::expired) {
                expired_.push_back(expiry_record(entry, reader_));
                if (origin.held) held_.release({entry.position, entry.lane});
            } else if (result.outcome != Outcome::unavailable && result.outcome != Outcome::skipped) {
                ++tally.refused;
                settle_refusal(result, origin, now);
            } else {
                if (result.outcome == Outcome::unavailable) ++tally.unavailable;
                if (origin.held) continue;
                // An outage or a stop copies nothing: the messages stay where they are, and are read again.
                if (ending || outage != results.end()) {
                    unsent_.push_back(entry.position);
                } else if (!defer(entry, held_.may_hold_lane_of(entry))) {
                    hold(entry, {entry.position, entry.lane});
                }
            }
        }
        return tally;
    }

    /// Returns how many messages the transaction delivered. If it did not commit, the relay must reload before it sends
    /// more.
    std::size_t settle(const Settlement& settlement) {
        const auto [from_log, from_held] = staged_.take(settlement.topic);
        for (const auto& copy : from_held) {
            held_.answered(settlement.topic);
            if (settlement.committed) held_.release(copy);
        }
        if (settlement.committed) return from_log.size() + from_held.size();
        unsent_.insert(unsent_.end(), from_log.begin(), from_log.end());
        return 0;
    }

    /// Frees the pages that are answered, after which their entries are gone.
    std::vector<spi::InFlight::Swept> sweep() {
        auto swept = in_flight_.sweep();
        if (std::ranges::any_of(swept, [](const auto& page) { return page.held > 0; })) held_.batch_ended();
        return swept;
    }

    /// All progress since the last call. The relay must commit it or reload.
    Change take_change() {
        Change change{.checkpoint = {.cursor = cursor_, .parked = policy_.parking().list()}};
        auto& open = change.checkpoint.cursor.open;
        open = open | in_flight_.unanswered() | staged_.positions() | Ranges::of(unsent_);
        if (!deferred_.empty()) open = open | deferred_.positions();
        room_.reset();
        held_.take(change);
        failures_.clear();
        return change;
    }

    /// The progress that survives an aborted transaction: the failures, but no deliveries. The relay must reload
    /// afterwards.
    Change take_failures(Cursor stored) {
        std::vector<Position> positions(failures_.size());
        std::ranges::transform(failures_, positions.begin(), &Hold::position);
        stored.pass(Ranges::of(std::move(positions)));
        return {{std::move(stored), policy_.parking().list()}, std::exchange(failures_, {})};
    }

private:
    /// A topic that is parked for its rejections is still tried, as long as there is room to hold what it rejects.
    bool topic_may_take(const Entry& entry) {
        const auto& parking = policy_.parking();
        return !parking.parked(entry.topic) || (!parking.blocks(entry.topic) && take_room(entry));
    }

    /// Moves the entry's expiry from its headers to `expires_at`. True if it has expired, and is given up.
    bool expire(Entry& entry, TimePoint now, const std::string& last_failure = {}) {
        const auto expiry = spi::take_expiry(entry);
        if (!expiry) return false;
        entry.expires_at = TimePoint{*expiry - store_epoch_.value()};
        if (now < entry.expires_at) return false;
        guard_.survive(entry.position);
        expired_.push_back(expiry_record(entry, reader_, last_failure));
        return true;
    }

    void settle_refusal(const Result& result, spi::InFlight::Origin origin, TimePoint now) {
        const Entry& entry = *result.entry;
        auto how = policy_.on_failure(result, origin.attempts);
        // A back-off must not hold the lane past the expiry.
        if (how.due_in && entry.expires_at != never)
            how.due_in = std::clamp(entry.expires_at - now, Duration::zero(), *how.due_in);
        const bool only_waits = result.outcome == Outcome::topic_unavailable && !origin.held;
        if (!only_waits || !defer(entry, held_.may_hold_lane_of(entry))) hold_failed(entry, how);
        if (result.outcome != Outcome::rejected || !policy_.parking().parked(entry.topic)) return;
        // The topic's probes may be bad messages themselves, so it gets new ones.
        probe_bytes_[std::string{entry.topic}] = most_probe_bytes;
        deferred_.retry(entry.topic);
    }

    void hold(const Entry& entry, const Hold& how) {
        last_held_ = std::max(last_held_, entry.position);
        held_.hold(entry.topic, how);
    }

    void hold_failed(const Entry& entry, const Hold& how) {
        hold(entry, how);
        failures_.push_back(how);
        if (!how.due_in) dead_expiry_.note(entry.expires_at);
    }

    /// Leaves an entry of the log waiting there, if the store has no room for a copy. False if it must be held.
    bool defer(const Entry& entry, bool lane_may_be_held) {
        const bool parked = policy_.parking().parked(entry.topic);
        if (!deferred_.covers(entry) && (take_room(entry) || (parked && take_as_probe(entry)))) return false;
        // Held messages are sent first, so an entry that belongs ahead of a held message must be held too.
        const bool in_doubt = lane_may_be_held && entry.position <= last_held_ && !deferred_.follows_one(entry);
        if (held_.pends_behind(entry) || (in_doubt && ask_.holds_from(entry))) return false;
        deferred_.add(entry, parked, in_doubt);
        return true;
    }

    bool take_room(const Entry& entry) {
        if (!room_) room_ = ask_.room().value_or(SIZE_MAX);
        const auto cost = entry.size() + held_overhead;
        if (cost > *room_) return false;
        *room_ -= cost;
        return true;
    }

    /// A parked topic is probed with held messages, so it gets a few even in a full store.
    bool take_as_probe(const Entry& entry) {
        const auto [at, first] = probe_bytes_.try_emplace(std::string{entry.topic});
        auto& left = at->second;
        // With transactions a rejection ends the run, so the next one must find new probes.
        if (!held_.has_work(entry.topic) || (first && !policy_.parking().blocks(entry.topic))) left = most_probe_bytes;
        if (left == 0) return false;
        left -= std::min(left, std::max(entry.size(), most_probe_bytes / spi::Parking::probe_size));
        return true;
    }

    /// If false, the entry is marked dead, and never reaches the publisher.
    bool may_send(const Entry& entry, int attempts) {
        std::string fault;
        if (const auto crashes = guard_.convict(entry.position, policy_.max_attempts() - attempts)) {
            attempts += *crashes;
            fault = util::cat("the process ended ", *crashes, " times while this message's handler was running");
        } else {
            fault = fault_of(entry);
        }
        if (!fault.empty()) hold_failed(entry, policy_.mark_dead(entry, attempts, fault));
        return fault.empty();
    }

    static std::string fault_of(const Entry& entry) {
        try {
            if (!spi::is_legal_name(entry.topic)) throw FormatError{"its topic is not a legal name"};
            for_each_header(entry.headers, [](auto, auto) {});
            const auto origin = spi::origin_of(entry);
            if (!origin || origin->fault.empty()) return {};
            return util::printable(
                util::cat("the record at ", origin->place, " was not copied whole: ", origin->fault));
        } catch (const FormatError& error) {
            return util::cat("the entry cannot be decoded: ", error.what());
        }
    }

    /// What a store needs for a held message, beside its bytes.
    static constexpr std::size_t held_overhead = 768;
    static constexpr std::size_t most_probe_bytes = std::size_t{64} << 10U;

    const Reader& reader_;
    spi::FailurePolicy& policy_;
    CrashGuard& guard_;
    DeadExpiry& dead_expiry_;
    Questions ask_;
    Cursor cursor_;
    Position stored_mark_;
    /// No held message is past this.
    Position last_held_;
    bool reread_ = false;
    spi::InFlight in_flight_;
    StagedMessages staged_;
    HeldView held_;
    Deferrals deferred_;
    /// What may still be copied before the next checkpoint. Absent until the store has been asked.
    std::optional<std::size_t> room_;
    /// What each parked topic may still copy when there is no room.
    std::map<std::string, std::size_t> probe_bytes_;
    std::vector<Position> unsent_;
    std::optional<Timestamp> store_epoch_;
    std::vector<HistoryRecord> expired_;
    TopicSightings foreign_;
    /// The uncommitted holds of messages that failed, rather than queued behind one.
    std::vector<Hold> failures_;
};

}  // namespace outbox::detail
