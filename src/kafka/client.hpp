#pragma once

#include "handles.hpp"
#include "settings.hpp"

#include <functional>

namespace outbox {
class Log;
}

namespace outbox::kafka {

/// A librdkafka client that logs in as the options say, and writes its own log to ours at level debug.
class Client {
public:
    /// `options` and `log`, which may be null, outlive the client. `adjust` sees the configuration last.
    /// Throws `ConfigError`.
    Client(rd_kafka_type_t type, const KafkaOptions& options, const Settings& settings, Log* log,
           const std::function<void(rd_kafka_conf_t*)>& adjust = {});

    Client(const Client&) = delete;
    Client& operator=(const Client&) = delete;
    ~Client() = default;

    [[nodiscard]] rd_kafka_t* get() const { return handle_.get(); }

private:
    static void write_log(const rd_kafka_t* client, int level, const char* facility, const char* text);
    static void refresh_token(rd_kafka_t* client, const char* configuration, void* self);

    const KafkaOptions& options_;
    Log* log_;
    ClientHandle handle_;
};

}  // namespace outbox::kafka
