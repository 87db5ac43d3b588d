#pragma once

#include <outbox/admin/scans.hpp>
#include <outbox/base/clock.hpp>
#include <outbox/spi/backend.hpp>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <stop_token>
#include <vector>

namespace outbox::detail {

inline HistoryRecord expiry_record(const Entry& entry, const Reader& reader, const std::string& reason = {}) {
    return record_about(entry, Action::expired, reader.route, {.name = "the relay"}, reason);
}

/// Gives up a reader's dead messages as they expire, which frees their lanes. A dead message is never due, so nothing
/// else would look at it again.
///
/// It reads the dead messages once after a takeover, and after that only when one of them expires.
class DeadExpiry {
public:
    /// A message has died.
    void note(TimePoint expires_at) { next_ = std::min(next_, expires_at); }

    /// The reader holds nothing.
    void clear() {
        next_ = never;
        swept_.reset();
    }

    /// When `step` has the next page of a sweep to read.
    [[nodiscard]] TimePoint next_page_at() const { return swept_ ? rest_until_ : never; }

    /// Looks at one page, if it is time, and returns how many expired. Every death must be in the store by now.
    /// `store_epoch` is the store's time when this process's clock read zero.
    std::size_t step(HeldStore& store, const Reader& reader, Timestamp store_epoch, const Clock& clock,
                     const std::stop_token& stop) {
        const auto now = clock.now();
        if (now < rest_until_ || (!swept_ && now < next_)) return 0;
        if (!swept_) {
            swept_ = 0;
            next_ = never;
        }
        const auto page = store.read_dead(reader.id, *swept_, {}, stop);
        std::vector<Resolution> expired;
        for (std::size_t i = 0; i < page.entries.size(); ++i) {
            auto entry = page.entries[i];
            const auto expiry = spi::take_expiry(entry);
            const auto at = expiry ? TimePoint{*expiry - store_epoch} : never;
            if (at > now) note(at);
            if (at <= now)
                expired.push_back({entry.position, entry.lane, expiry_record(entry, reader, page.states[i].reason)});
        }
        const auto count = expired.empty() ? 0 : store.resolve(reader.id, expired, Remedy::discard, stop);
        swept_ = page.truncated ? std::optional{page.entries.back().position} : std::nullopt;
        // With very many dead messages, this takes a tenth of the time at most.
        rest_until_ = clock.now() + (clock.now() - now) * 9;
        return count;
    }

private:
    TimePoint next_{};
    TimePoint rest_until_{};
    /// How far the sweep that is under way has got.
    std::optional<Position> swept_;
};

}  // namespace outbox::detail
