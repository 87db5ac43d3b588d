#include "client.hpp"

#include <outbox/base/error.hpp>
#include <outbox/spi/logger.hpp>
#include <outbox/util/current_error.hpp>

#include <spdlog/fmt/fmt.h>

#include <array>
#include <vector>

namespace outbox::kafka {
namespace {

using ErrorText = std::array<char, 512>;

void set(rd_kafka_conf_t* config, const std::string& name, const std::string& value) {
    ErrorText error{};
    if (rd_kafka_conf_set(config, name.c_str(), value.c_str(), error.data(), error.size()) != RD_KAFKA_CONF_OK) {
        throw ConfigError{fmt::format("Kafka setting {}: {}", util::quote(name), util::printable(error.data()))};
    }
}

}  // namespace

Client::Client(rd_kafka_type_t type, const KafkaOptions& options, const Settings& settings, Logger* logger,
               const std::function<void(rd_kafka_conf_t*)>& adjust)
    : options_{options}, logger_{logger} {
    ConfigHandle config{rd_kafka_conf_new()};
    set(config.get(), "bootstrap.servers", options.brokers);
    for (const auto& [name, value] : settings) set(config.get(), name, value);
    if (options.credentials) {
        const auto [user, password] = options.credentials();
        if (!user.empty()) set(config.get(), "sasl.username", user);
        set(config.get(), "sasl.password", password);
    }
    rd_kafka_conf_set_opaque(config.get(), this);
    rd_kafka_conf_set_log_cb(config.get(), write_log);
    if (options.token_provider) {
        rd_kafka_conf_set_oauthbearer_token_refresh_cb(config.get(), refresh_token);
        rd_kafka_conf_enable_sasl_queue(config.get(), 1);
    }
    if (adjust) adjust(config.get());

    ErrorText error{};
    handle_.reset(rd_kafka_new(type, config.get(), error.data(), error.size()));
    if (!handle_) throw ConfigError{"Kafka settings: " + util::printable(error.data())};
    [[maybe_unused]] const auto* owned_by_the_client = config.release();
    if (!options.token_provider) return;
    if (const ErrorHandle failure{rd_kafka_sasl_background_callbacks_enable(get())}) {
        throw ConfigError{
            "token_provider needs the settings security.protocol=SASL_SSL and sasl.mechanism=OAUTHBEARER"};
    }
}

void Client::renew_credentials() const {
    if (!options_.credentials) return;
    auto [user, password] = options_.credentials();
    if (const auto fixed = options_.settings.find("sasl.username"); user.empty() && fixed != options_.settings.end())
        user = fixed->second;
    rd_kafka_error_destroy(rd_kafka_sasl_set_credentials(get(), user.c_str(), password.c_str()));
}

void Client::write_log(const rd_kafka_t* client, int /*level*/, const char* /*facility*/, const char* text) {
    auto* logger = static_cast<const Client*>(rd_kafka_opaque(client))->logger_;
    if (logger != nullptr) logger->debug(fmt::format("librdkafka: {}", text));
}

void Client::refresh_token(rd_kafka_t* client, const char* /*configuration*/, void* self) {
    try {
        const auto token = static_cast<const Client*>(self)->options_.token_provider();
        std::vector<const char*> extensions;
        for (const auto& [name, value] : token.extensions)
            extensions.insert(extensions.end(), {name.c_str(), value.c_str()});
        ErrorText error{};
        const auto expiry = token.expires_at.time_since_epoch() / std::chrono::milliseconds{1};
        if (rd_kafka_oauthbearer_set_token(client, token.value.c_str(), expiry, token.principal.c_str(),
                                           extensions.data(), extensions.size(), error.data(),
                                           error.size()) != RD_KAFKA_RESP_ERR_NO_ERROR) {
            throw Error{error.data()};
        }
    } catch (...) {
        rd_kafka_oauthbearer_set_token_failure(client, ("token_provider: " + util::current_error()).c_str());
    }
}

EventQueue::EventQueue(const Client& client, const std::function<void()>& wake)
    : handle_{rd_kafka_queue_get_main(client.get())} {
    const auto call = [](rd_kafka_t*, void* function) { (*static_cast<const std::function<void()>*>(function))(); };
    rd_kafka_queue_cb_event_enable(get(), call, const_cast<std::function<void()>*>(&wake));
}

}  // namespace outbox::kafka
