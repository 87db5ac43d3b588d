#include "notify_listener.hpp"

#include <outbox/message/uuid.hpp>
#include <outbox/spi/logger.hpp>
#include <outbox/util/current_error.hpp>

#include <algorithm>
#include <condition_variable>
#include <mutex>

namespace outbox::postgres {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

constexpr Duration probe_interval = 3s;
constexpr Duration probe_timeout = 2s;

/// A writer that has enqueued sends an empty payload.
constexpr std::string_view enqueued;
/// The payload that a listener sends when it has cleared the `wake` flag.
constexpr std::string_view flag_cleared = "cleared";

std::size_t count(const std::vector<std::string>& payloads, std::string_view payload) {
    return static_cast<std::size_t>(std::ranges::count(payloads, payload));
}

void announce_payloads(const std::vector<std::string>& payloads, const NotifyListener::Announce& announce) {
    if (count(payloads, enqueued) + count(payloads, flag_cleared) > 0) announce(Notification::log);
    if (count(payloads, "held") > 0) announce(Notification::held);
    if (count(payloads, "leases") > 0) announce(Notification::leases);
    if (count(payloads, "scheduled") > 0) announce(Notification::scheduled);
}

void wait_for_stop(const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock{mutex};
    std::condition_variable_any{}.wait(lock, stop, [] { return false; });
}

}  // namespace

NotifyListener::NotifyListener(Database& database, PollPacer& pacer)
    : database_{database},
      pacer_{pacer},
      address_{database.options.listen_url.empty() ? database.options.url : database.options.listen_url, "listen_url"} {
}

void NotifyListener::listen(const Announce& announce, Logger& logger, const std::stop_token& stop) {
    pacer_.expect_notifications();
    if (!database_.options.listen) return wait_for_stop(stop);
    try {
        Connection connection{address_, database_.options, stop};
        if (!connection.pooled() || !database_.options.listen_url.empty()) receive(connection, announce, logger, stop);
    } catch (...) {
        if (!stop.stop_requested()) trouble_.set(util::current_error());
        pacer_.set_listening(false);
        announce(Notification::log);
        throw;
    }
    trouble_.set({});
    logger.warn("listener",
                "url goes through a pooler, where LISTEN may not work, so relays poll; "
                "set listen_url to a direct connection for prompt wake-ups");
    wait_for_stop(stop);
}

/// A listening socket can die without an error. So the listener sends itself a probe every few seconds, and throws if
/// the probe does not arrive.
void NotifyListener::receive(Connection& connection, const Announce& announce, Logger& logger,
                             const std::stop_token& stop) {
    connection.script(database_.schema.render("LISTEN @channel@"), stop);
    const auto probe = "probe " + Uuid::generate().text();
    bool any_probe_arrived = false;
    bool awaiting_probe = false;
    auto deadline = steady_clock::now();
    BurstDetector burst;
    while (true) {
        const auto payloads = connection.notifications(deadline, stop);
        const auto now = steady_clock::now();
        const bool probe_arrived = count(payloads, probe) > 0;
        if (probe_arrived) {
            awaiting_probe = false;
            deadline = now + probe_interval;
        } else if (now >= deadline) {
            if (awaiting_probe) throw StoreError{"PostgreSQL: notifications do not arrive; polling"};
            send_probe(probe, stop);
            awaiting_probe = true;
            deadline = steady_clock::now() + probe_timeout;
        }

        if (probe_arrived && !any_probe_arrived) {
            any_probe_arrived = true;
            on_first_probe(announce, logger);
        } else {
            if (count(payloads, flag_cleared) > 0) pacer_.set_listening(any_probe_arrived);
            announce_payloads(payloads, announce);
        }

        if (burst.add(count(payloads, enqueued), now)) {
            database_.run("SELECT setval('@schema@.wake', 0), @schema@.notify('cleared')", {}, stop);
        }
    }
}

void NotifyListener::send_probe(const std::string& probe, const std::stop_token& stop) {
    if (database_.run("SELECT @schema@.notify($1)", {probe}, stop).only().flag()) return;
    throw StoreError{
        "PostgreSQL: the server's queue of notifications is over half full, so relays poll: "
        "end the session that has run LISTEN and stays in a transaction"};
}

void NotifyListener::on_first_probe(const Announce& announce, Logger& logger) {
    if (!trouble_.get().empty()) logger.info("notifications arrive again");
    trouble_.set({});
    pacer_.set_listening(true);
    // Any kind of notification may have been missed until now.
    for (const auto kind : {Notification::log, Notification::held, Notification::leases, Notification::scheduled}) {
        announce(kind);
    }
}

}  // namespace outbox::postgres
