#pragma once

#include "handles.hpp"
#include "settings.hpp"

#include <atomic>
#include <functional>

namespace outbox {
class Logger;
}

namespace outbox::kafka {

/// A librdkafka client that logs in as the options say. Its log lines go to `logger` at level debug.
class Client {
public:
    /// `options` and `logger` must outlive the client, and `logger` may be null. `adjust` can change the configuration
    /// just before the client is created. Throws `ConfigError`.
    Client(rd_kafka_type_t type, const KafkaOptions& options, const Settings& settings, Logger* logger,
           const std::function<void(rd_kafka_conf_t*)>& adjust = {});

    Client(const Client&) = delete;
    Client& operator=(const Client&) = delete;
    ~Client() = default;

    [[nodiscard]] rd_kafka_t* get() const { return handle_.get(); }

    /// Calls the credential provider again. The client uses the result for its next login.
    void renew_credentials() const;

    /// For a consumer. Returns the text of an error event, or empty for another event. Renews the credentials after a
    /// failed login. Throws `Error` if the client cannot go on.
    std::string serve_error(rd_kafka_event_t* event) const;

    /// Call this while the cluster does not answer. A broker that is starting, or was frozen, can answer that the
    /// cluster has no brokers. librdkafka then forgets them all, and never connects again. So after a silence of that
    /// length, this gives it the first brokers back.
    void recover_brokers(Duration silence);

private:
    static void note_answers(rd_kafka_conf_t* config, Client* self);
    static void write_log(const rd_kafka_t* client, int level, const char* facility, const char* text);
    static void refresh_token(rd_kafka_t* client, const char* configuration, void* self);

    const KafkaOptions& options_;
    Logger* logger_;
    /// The time of the last answer, until `recover_brokers` has acted on it.
    mutable std::atomic<Cutoff> answered_at_ = Cutoff::max();
    ClientHandle handle_;
};

/// Has librdkafka check the settings now, by creating a client that has no broker and calls none of the user's code.
/// Throws `ConfigError`.
void validate_client(rd_kafka_type_t type, KafkaOptions options, const Settings& settings);

/// A client's main queue, or another, which calls `wake` when an event arrives. `wake` must outlive the queue.
class EventQueue {
public:
    EventQueue(const Client& client, const std::function<void()>& wake);
    EventQueue(QueueHandle queue, const std::function<void()>& wake);
    EventQueue(const EventQueue&) = delete;
    EventQueue& operator=(const EventQueue&) = delete;
    ~EventQueue() { rd_kafka_queue_cb_event_enable(get(), nullptr, nullptr); }

    [[nodiscard]] rd_kafka_queue_t* get() const { return handle_.get(); }
    /// Returns null if no event is waiting.
    [[nodiscard]] EventHandle next() const { return EventHandle{rd_kafka_queue_poll(get(), 0)}; }

private:
    QueueHandle handle_;
};

}  // namespace outbox::kafka
