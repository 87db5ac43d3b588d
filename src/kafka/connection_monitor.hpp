#pragma once

#include <outbox/base/time.hpp>

#include <librdkafka/rdkafka.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>

namespace outbox::kafka {

/// Follows one client's requests and errors, to know the state of its connections. librdkafka retries silently, so
/// delivery reports do not show whether a request is still in flight. Thread-safe.
class ConnectionMonitor {
public:
    /// Makes the client that is created from `config` report to this monitor, which must outlive that client.
    void attach(rd_kafka_conf_t* config);

    /// Call this for each of the client's error events that is not fatal. Returns true if a login has failed.
    bool note_error(rd_kafka_event_t* event);

    /// The reason, if the client cannot reach any broker or cannot log in. `busy` says that the client has work, and so
    /// is trying to connect. A busy client that was connected before gets a grace period to reconnect.
    [[nodiscard]] std::optional<std::string> outage(bool busy, Cutoff now) const;

    /// The latest error, or empty.
    [[nodiscard]] std::string last_error() const;

    /// Whether records have been sent since `note_idle`. Those that are unanswered may still arrive.
    [[nodiscard]] bool may_have_requests_in_flight() const;
    /// The client has no records in flight.
    void note_idle();

    /// Whether that broker has been sent records, and has answered none for the grace period.
    [[nodiscard]] bool is_silent(std::int32_t broker, Cutoff now) const;

    /// How often a broker has completed a connection's handshake, and then closed it with records unanswered.
    [[nodiscard]] std::size_t produce_disconnects() const;

    /// Whether a request to end a transaction got no answer. That request may still arrive, and end a later
    /// transaction.
    [[nodiscard]] bool has_unanswered_commit() const;

private:
    struct Broker {
        std::optional<Cutoff> unanswered_since;
        bool handshake_done = false;
    };

    void note_request(std::int32_t broker, std::int16_t api);
    void note_response(std::int32_t broker, std::int16_t api, rd_kafka_resp_err_t error);

    mutable std::mutex mutex_;
    std::map<std::int32_t, Broker> brokers_;
    std::string last_error_;
    std::optional<std::string> failed_login_;
    /// Set when all brokers are down, and cleared when a broker answers.
    std::optional<Cutoff> down_since_;
    bool has_answered_ = false;
    bool produced_since_idle_ = false;
    bool unanswered_commit_ = false;
    std::size_t produce_disconnects_ = 0;
};

}  // namespace outbox::kafka
