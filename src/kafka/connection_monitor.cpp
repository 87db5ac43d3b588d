#include "connection_monitor.hpp"

#include <utility>

namespace outbox::kafka {
namespace {

using std::chrono::steady_clock;

// API keys of the Kafka protocol.
constexpr std::int16_t produce_api = 0;
constexpr std::int16_t metadata_api = 3;
constexpr std::int16_t versions_api = 18;
constexpr std::int16_t end_transaction_api = 26;

/// Longer than the longest pause between two attempts to connect.
constexpr std::chrono::seconds grace_period{2};

}  // namespace

void ConnectionMonitor::attach(rd_kafka_conf_t* config) {
    const auto on_new = [](rd_kafka_t* client, const rd_kafka_conf_t*, void* monitor, char*, std::size_t) {
        const auto sent = [](rd_kafka_t*, int, const char*, std::int32_t broker, std::int16_t api, std::int16_t,
                             std::int32_t, std::size_t, void* self) {
            static_cast<ConnectionMonitor*>(self)->note_request(broker, api);
            return RD_KAFKA_RESP_ERR_NO_ERROR;
        };
        const auto received = [](rd_kafka_t*, int, const char*, std::int32_t broker, std::int16_t api, std::int16_t,
                                 std::int32_t, std::size_t, std::int64_t, rd_kafka_resp_err_t error, void* self) {
            static_cast<ConnectionMonitor*>(self)->note_response(broker, api, error);
            return RD_KAFKA_RESP_ERR_NO_ERROR;
        };
        rd_kafka_interceptor_add_on_request_sent(client, "outbox.monitor", sent, monitor);
        return rd_kafka_interceptor_add_on_response_received(client, "outbox.monitor", received, monitor);
    };
    rd_kafka_conf_interceptor_add_on_new(config, "outbox.monitor", on_new, this);
}

void ConnectionMonitor::note_request(std::int32_t broker, std::int16_t api) {
    if (api != produce_api) return;
    const std::scoped_lock lock{mutex_};
    produced_since_idle_ = true;
    if (auto& since = brokers_[broker].unanswered_since; !since) since = steady_clock::now();
}

void ConnectionMonitor::note_response(std::int32_t broker, std::int16_t api, rd_kafka_resp_err_t error) {
    const std::scoped_lock lock{mutex_};
    auto& state = brokers_[broker];
    if (error != RD_KAFKA_RESP_ERR_NO_ERROR) {
        unanswered_commit_ = unanswered_commit_ || api == end_transaction_api;
        const bool closed = error == RD_KAFKA_RESP_ERR__TRANSPORT || error == RD_KAFKA_RESP_ERR__SSL;
        if (api == produce_api && std::exchange(state.handshake_done, false) && closed) ++produce_disconnects_;
        return;
    }
    has_answered_ = true;
    down_since_.reset();
    if (api == versions_api) state.handshake_done = true;
    if (api == produce_api) state.unanswered_since.reset();
    if (api == produce_api || api == metadata_api) failed_login_.reset();
}

bool ConnectionMonitor::note_error(rd_kafka_event_t* event) {
    const auto error = rd_kafka_event_error(event);
    const std::scoped_lock lock{mutex_};
    if (error == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN) {
        if (!down_since_) down_since_ = steady_clock::now();
        if (!last_error_.empty()) return false;
    }
    last_error_ = rd_kafka_event_error_string(event);
    if (error != RD_KAFKA_RESP_ERR__AUTHENTICATION) return false;
    failed_login_ = last_error_;
    return true;
}

std::optional<std::string> ConnectionMonitor::outage(bool busy, Cutoff now) const {
    const std::scoped_lock lock{mutex_};
    if (failed_login_) return failed_login_;
    if (!down_since_ || (busy && has_answered_ && now < *down_since_ + grace_period)) return std::nullopt;
    return last_error_;
}

std::string ConnectionMonitor::last_error() const {
    const std::scoped_lock lock{mutex_};
    return last_error_;
}

bool ConnectionMonitor::may_have_requests_in_flight() const {
    const std::scoped_lock lock{mutex_};
    return produced_since_idle_;
}

void ConnectionMonitor::note_idle() {
    const std::scoped_lock lock{mutex_};
    produced_since_idle_ = false;
    for (auto& [id, state] : brokers_) state.unanswered_since.reset();
}

bool ConnectionMonitor::is_silent(std::int32_t broker, Cutoff now) const {
    const std::scoped_lock lock{mutex_};
    const auto found = brokers_.find(broker);
    return found != brokers_.end() && now >= found->second.unanswered_since.value_or(now) + grace_period;
}

std::size_t ConnectionMonitor::produce_disconnects() const {
    const std::scoped_lock lock{mutex_};
    return produce_disconnects_;
}

bool ConnectionMonitor::has_unanswered_commit() const {
    const std::scoped_lock lock{mutex_};
    return unanswered_commit_;
}

}  // namespace outbox::kafka
