#include "client.hpp"

#include <outbox/base/error.hpp>
#include <outbox/spi/logger.hpp>
#include <outbox/util/current_error.hpp>
#include <outbox/util/require.hpp>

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
    note_answers(config.get(), this);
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

std::string Client::serve_error(rd_kafka_event_t* event) const {
    if (rd_kafka_event_type(event) != RD_KAFKA_EVENT_ERROR) return {};
    const auto code = rd_kafka_event_error(event);
    // The errors before it say why.
    if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN) return {};
    auto text = util::printable(rd_kafka_event_error_string(event));
    if (rd_kafka_event_error_is_fatal(event) != 0) throw Error{"Kafka: " + text};
    if (code == RD_KAFKA_RESP_ERR__AUTHENTICATION) renew_credentials();
    return text;
}

void Client::recover_brokers(Duration silence) {
    // librdkafka keeps each list that it is given, so this adds at most one for each silence.
    auto last = answered_at_.load();
    if (last <= std::chrono::steady_clock::now() - silence && answered_at_.compare_exchange_strong(last, Cutoff::max()))
        rd_kafka_brokers_add(get(), options_.brokers.c_str());
}

void Client::note_answers(rd_kafka_conf_t* config, Client* self) {
    const auto on_new = [](rd_kafka_t* client, const rd_kafka_conf_t*, void* owner, char*, std::size_t) {
        const auto received = [](rd_kafka_t*, int, const char*, std::int32_t, std::int16_t, std::int16_t, std::int32_t,
                                 std::size_t, std::int64_t, rd_kafka_resp_err_t error, void* same) {
            if (error == RD_KAFKA_RESP_ERR_NO_ERROR)
                static_cast<Client*>(same)->answered_at_ = std::chrono::steady_clock::now();
            return RD_KAFKA_RESP_ERR_NO_ERROR;
        };
        return rd_kafka_interceptor_add_on_response_received(client, "outbox.client", received, owner);
    };
    rd_kafka_conf_interceptor_add_on_new(config, "outbox.client", on_new, self);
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

void validate_client(rd_kafka_type_t type, KafkaOptions options, const Settings& settings) {
    util::require(options.brokers.find_first_not_of(" ,") != std::string::npos, "brokers",
                  "must be set, as in host:9092");
    options.brokers.clear();
    if (options.credentials) options.credentials = [] { return Credentials{"user", "password"}; };
    if (options.token_provider) options.token_provider = []() -> OAuthToken { throw Error{"not asked yet"}; };
    const Client client{type, options, settings, nullptr};
}

EventQueue::EventQueue(const Client& client, const std::function<void()>& wake)
    : EventQueue{QueueHandle{rd_kafka_queue_get_main(client.get())}, wake} {}

EventQueue::EventQueue(QueueHandle queue, const std::function<void()>& wake) : handle_{std::move(queue)} {
    const auto call = [](rd_kafka_t*, void* function) { (*static_cast<const std::function<void()>*>(function))(); };
    rd_kafka_queue_cb_event_enable(get(), call, const_cast<std::function<void()>*>(&wake));
}

}  // namespace outbox::kafka
