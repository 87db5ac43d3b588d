#include "doorbell.hpp"

#include "embedded_sql.hpp"

#include <outbox/message/uuid.hpp>
#include <outbox/spi/logger.hpp>
#include <outbox/util/current_error.hpp>

#include <algorithm>

namespace outbox::postgres {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

/// A busy relay polls twice for each message, within these limits.
constexpr Duration quickest_poll = 400us;
constexpr Duration slowest_poll = 4ms;
/// Under heavy load each poll costs a request to every partition, and that competes with the writers.
constexpr Duration heavy_poll = 12ms;
constexpr Duration heavy_spacing = 500us;
/// A relay is busy for this long after a message. As many notifications within it make a burst.
constexpr Duration busy_time = 100ms;
constexpr std::size_t burst = 20;
constexpr Duration flag_life = 5s;
constexpr Duration flag_renewal = 2s;
constexpr Duration probe_interval = 3s;
constexpr Duration probe_timeout = 2s;

void wait_for(const std::stop_token& stop) {
    Signal stopped;
    const std::stop_callback wake{stop, [&] { stopped.raise(); }};
    stopped.wait();
}

}  // namespace

Doorbell::Doorbell(Database& database)
    : database_{database},
      address_{database.options.listen_url.empty() ? database.options.url : database.options.listen_url, "listen_url"} {
}

Duration Doorbell::after_read(std::size_t messages, Duration flag_left, const std::stop_token& stop) {
    const auto now = steady_clock::now();
    std::unique_lock lock{mutex_};
    if (messages > 0) busy_until_ = now + busy_time;
    counted_ += messages;
    if (now >= counted_since_ + busy_time) {
        spacing_ = std::chrono::duration_cast<Duration>(now - std::exchange(counted_since_, now)) /
                   std::max<std::size_t>(std::exchange(counted_, 0), 1);
    }
    if (flag_left <= 0s) flag_since_.reset();
    if (now < busy_until_ && (!listening_ || flag_left <= 0s)) {
        return std::min(spacing_ < heavy_spacing ? heavy_poll : std::clamp(spacing_ / 2, quickest_poll, slowest_poll),
                        database_.options.fallback_poll);
    }
    if (!listening_) return database_.options.fallback_poll;
    const auto set_for = std::chrono::duration_cast<Duration>(now - flag_since_.emplace(flag_since_.value_or(now)));
    lock.unlock();
    if (flag_left <= flag_renewal) {
        database_.run(sql::set_wake, {flag_life / 1ms}, stop);
        flag_left = flag_life;
    }
    // A writer that enqueued before the flag was set will commit in silence. So poll on, ever more slowly.
    return std::min(std::max<Duration>(set_for / 4, 1ms), flag_left - flag_renewal + 1ms);
}

void Doorbell::listen(const std::function<void(Notification)>& announce, Logger& logger, const std::stop_token& stop) {
    wanted_ = true;
    if (!database_.options.listen) return wait_for(stop);
    try {
        Connection connection{address_, database_.options, stop};
        if (!connection.pooled() || !database_.options.listen_url.empty()) receive(connection, announce, logger, stop);
    } catch (...) {
        if (!stop.stop_requested()) trouble_.set(util::current_error());
        set_listening(false);
        announce(Notification::log);
        throw;
    }
    trouble_.set({});
    logger.warn("listener",
                "url goes through a pooler, where LISTEN may not work, so relays poll; "
                "set listen_url to a direct connection for prompt wake-ups");
    wait_for(stop);
}

/// A listening socket can die without an error, so it has to hear a probe of ours every few seconds.
void Doorbell::receive(Connection& connection, const std::function<void(Notification)>& announce, Logger& logger,
                       const std::stop_token& stop) {
    connection.script(database_.schema.render("LISTEN @channel@"), stop);
    const auto probe = "probe " + Uuid::generate().text();
    bool verified = false;
    bool probing = false;
    auto deadline = steady_clock::now();
    auto window_end = deadline;
    std::size_t in_window = 0;
    while (true) {
        const auto payloads = connection.notifications(deadline, stop);
        const auto count = [&](std::string_view payload) { return std::ranges::count(payloads, payload); };
        const auto now = steady_clock::now();
        if (count(probe) > 0) {
            probing = false;
            deadline = now + probe_interval;
        } else if (now >= deadline) {
            if (std::exchange(probing, true)) throw StoreError{"PostgreSQL: notifications do not arrive; polling"};
            send_probe(probe, stop);
            deadline = steady_clock::now() + probe_timeout;
        }
        const bool newly_verified = count(probe) > 0 && !std::exchange(verified, true);
        if (newly_verified) {
            if (!trouble_.get().empty()) logger.info("notifications arrive again");
            trouble_.set({});
        }
        if (newly_verified || count("cleared") > 0) set_listening(verified);
        if (newly_verified || count("") + count("cleared") > 0) announce(Notification::log);
        if (newly_verified || count("held") > 0) announce(Notification::held);
        if (newly_verified || count("leases") > 0) announce(Notification::leases);
        if (newly_verified || count("scheduled") > 0) announce(Notification::scheduled);

        if (now >= window_end) {
            window_end = now + busy_time;
            in_window = 0;
        }
        in_window += static_cast<std::size_t>(count(""));
        if (in_window >= burst) {
            in_window = 0;
            database_.run("SELECT setval('@schema@.wake', 0), @schema@.notify('cleared')", {}, stop);
        }
    }
}

void Doorbell::send_probe(const std::string& probe, const std::stop_token& stop) {
    if (database_.run("SELECT @schema@.notify($1)", {probe}, stop).only().flag()) return;
    throw StoreError{
        "PostgreSQL: the server's queue of notifications is over half full, so relays poll: "
        "end the session that has run LISTEN and stays in a transaction"};
}

Duration Doorbell::longest_silence() {
    const std::scoped_lock lock{mutex_};
    return wanted_ && !listening_ ? database_.options.fallback_poll : Duration::max();
}

void Doorbell::set_listening(bool listening) {
    const std::scoped_lock lock{mutex_};
    listening_ = listening;
    flag_since_.reset();
}

}  // namespace outbox::postgres
