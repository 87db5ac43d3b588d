#pragma once

#include "database.hpp"
#include "poll_pacer.hpp"

#include <outbox/spi/backend.hpp>
#include <outbox/util/guarded.hpp>

#include <functional>
#include <string>

namespace outbox::postgres {

/// Receives notifications on a connection of its own, and tells the pacer whether they arrive. Thread-safe.
class NotifyListener {
public:
    using Announce = std::function<void(Notification)>;

    NotifyListener(Database& database, PollPacer& pacer);

    /// Throws when notifications stop arriving. Returns or throws on `stop`.
    void listen(const Announce& announce, Logger& logger, const std::stop_token& stop);

    /// Why notifications do not arrive, or empty.
    [[nodiscard]] std::string trouble() const { return trouble_.get(); }

private:
    [[noreturn]] void receive(Connection& connection, const Announce& announce, Logger& logger,
                              const std::stop_token& stop);
    void send_probe(const std::string& probe, const std::stop_token& stop);
    void on_first_probe(const Announce& announce, Logger& logger);

    Database& database_;
    PollPacer& pacer_;
    Address address_;
    util::Guarded<std::string> trouble_;
};

}  // namespace outbox::postgres
