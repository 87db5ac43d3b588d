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

/// What one client's requests and errors show of the way to its brokers. librdkafka retries in silence, so its
/// delivery reports do not tell whether a request is still out there. Thread-safe.
class Wire {
public:
    /// Has the client that is made from `config` report here. This must outlive that client.
    void watch(rd_kafka_conf_t* config);

    /// For each of the client's events of type error that is not fatal. True if a login has failed.
    bool note_error(rd_kafka_event_t* event);

    /// Why no broker can be reached or logged in to, if so. With `busy`, the client is trying, and a client that has
    /// been connected before gets a moment to connect again.
    [[nodiscard]] std::optional<std::string> outage(bool busy, Cutoff now) const;

    /// The latest error, or empty.
    [[nodiscard]] std::string last_error() const;

    /// Whether records have been sent since `settle`. If they are unanswered, they may yet land.
    [[nodiscard]] bool unsettled() const;
    void settle();

    /// Whether records have gone to that broker and it has answered none for some seconds.
    [[nodiscard]] bool silent(std::int32_t broker, Cutoff now) const;

    /// How often a broker has greeted a new connection and then closed it with records unanswered.
    [[nodiscard]] std::size_t cut_offs() const;

    /// Whether a request to end a transaction has gone unanswered. It may yet arrive, and end another.
    [[nodiscard]] bool lost_a_commit() const;

private:
    struct Broker {
        std::optional<Cutoff> unanswered_since;
        bool greeted = false;
    };

    void note_request(std::int32_t broker, std::int16_t api);
    void note_end(std::int32_t broker, std::int16_t api, rd_kafka_resp_err_t error);

    mutable std::mutex mutex_;
    std::map<std::int32_t, Broker> brokers_;
    std::string last_error_;
    std::optional<std::string> failed_login_;
    /// Set from when all brokers are down until one answers.
    std::optional<Cutoff> down_since_;
    bool has_answered_ = false;
    bool unsettled_ = false;
    bool lost_a_commit_ = false;
    std::size_t cut_offs_ = 0;
};

}  // namespace outbox::kafka
