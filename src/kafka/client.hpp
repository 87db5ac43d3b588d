#pragma once

#include "handles.hpp"
#include "settings.hpp"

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

private:
    static void write_log(const rd_kafka_t* client, int level, const char* facility, const char* text);
    static void refresh_token(rd_kafka_t* client, const char* configuration, void* self);

    const KafkaOptions& options_;
    Logger* logger_;
    ClientHandle handle_;
};

/// A client's main queue, which calls `wake` when an event arrives. `wake` must outlive the queue.
class EventQueue {
public:
    EventQueue(const Client& client, const std::function<void()>& wake);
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
