#include "poll_pacer.hpp"

#include <algorithm>

namespace outbox::postgres {
namespace {

using namespace std::chrono_literals;
using std::chrono::duration_cast;

/// A relay is busy for this long after it has read a message.
constexpr Duration busy_time = 100ms;
/// This many notifications within `busy_time` are a burst.
constexpr std::size_t burst_size = 20;
/// A busy relay polls twice for each message, within these limits.
constexpr Duration quickest_poll = 400us;
constexpr Duration slowest_poll = 4ms;
/// Messages closer together than `heavy_spacing` are a heavy load. Each poll then costs a request to every partition,
/// which competes with the writers, so the relay polls less often.
constexpr Duration heavy_spacing = 500us;
constexpr Duration heavy_poll = 12ms;
constexpr Duration flag_life = 5s;
/// The flag is set again when it has this long left.
constexpr Duration flag_renewal = 2s;

}  // namespace

PollPacer::Decision PollPacer::after_read(std::size_t messages, Duration flag_left, Cutoff now) {
    const std::scoped_lock lock{mutex_};
    count_messages(messages, now);
    const bool flag_is_set = flag_left > 0s;
    if (!flag_is_set) flag_set_since_.reset();
    const bool will_be_notified = listening_ && flag_is_set;
    if (now < busy_until_ && !will_be_notified) return {.look_again = std::min(busy_poll(), fallback_poll_)};
    if (!listening_) return {.look_again = fallback_poll_};
    return rely_on_flag(flag_left, now);
}

void PollPacer::expect_notifications() {
    const std::scoped_lock lock{mutex_};
    expected_ = true;
}

void PollPacer::set_listening(bool listening) {
    const std::scoped_lock lock{mutex_};
    listening_ = listening;
    flag_set_since_.reset();
}

Duration PollPacer::longest_silence() const {
    const std::scoped_lock lock{mutex_};
    return expected_ && !listening_ ? fallback_poll_ : Duration::max();
}

void PollPacer::count_messages(std::size_t messages, Cutoff now) {
    if (messages > 0) busy_until_ = now + busy_time;
    counted_ += messages;
    if (now < counted_since_ + busy_time) return;
    message_spacing_ = duration_cast<Duration>(now - counted_since_) / std::max<std::size_t>(counted_, 1);
    counted_ = 0;
    counted_since_ = now;
}

Duration PollPacer::busy_poll() const {
    if (message_spacing_ < heavy_spacing) return heavy_poll;
    return std::clamp(message_spacing_ / 2, quickest_poll, slowest_poll);
}

PollPacer::Decision PollPacer::rely_on_flag(Duration flag_left, Cutoff now) {
    if (!flag_set_since_) flag_set_since_ = now;
    // A writer that enqueued before the flag was set commits without notifying.
    // So the relay keeps polling, ever more slowly.
    const auto slowing_poll = std::max<Duration>(duration_cast<Duration>(now - *flag_set_since_) / 4, 1ms);
    const bool renew = flag_left <= flag_renewal;
    const Duration until_renewal = (renew ? flag_life : flag_left) - flag_renewal + 1ms;
    return {.look_again = std::min(slowing_poll, until_renewal),
            .set_flag_for = renew ? std::optional{flag_life} : std::nullopt};
}

bool BurstDetector::add(std::size_t notifications, Cutoff now) {
    if (now >= window_end_) {
        window_end_ = now + busy_time;
        in_window_ = 0;
    }
    in_window_ += notifications;
    if (in_window_ < burst_size) return false;
    in_window_ = 0;
    return true;
}

}  // namespace outbox::postgres
