#pragma once

#include "support/fixtures.hpp"
#include "support/kafka.hpp"
#include "support/proxy.hpp"
#include "support/server.hpp"

#include <outbox/kafka.hpp>

#include <spdlog/sinks/callback_sink.h>

namespace support {

inline std::shared_ptr<KafkaPublisher> kafka(KafkaSettings settings = {}, const std::string& servers = brokers()) {
    return std::make_shared<KafkaPublisher>(KafkaOptions{.brokers = servers, .settings = std::move(settings)});
}

inline bool starts(const Process& relay) { return says(relay, "] started"); }

/// After an answer with no brokers, librdkafka goes back to its first ones unless its main thread is slow to finish
/// with that answer. With the setting `debug=metadata`, these options make it slow.
inline OutboxOptions slowing_metadata() {
    const auto sink = std::make_shared<spdlog::sinks::callback_sink_st>([](const spdlog::details::log_msg& line) {
        if (std::string_view{line.payload.data(), line.payload.size()}.ends_with("with 1 partitions"))
            std::this_thread::sleep_for(100ms);
    });
    const auto logger = std::make_shared<spdlog::logger>("outbox", sink);
    logger->set_level(spdlog::level::debug);
    return {.logger = logger};
}

/// The shared broker behind a proxy. The broker advertises one port for that, so such a test is tagged [proxied].
struct ProxiedBroker {
    explicit ProxiedBroker(Proxy::Tap tap = {})
        : proxy{Server::shared("kafka").port("1/inner_port"), Server::shared("kafka").port("1/proxy_port"),
                std::move(tap)} {}

    /// Cuts the connections, and answers requests for metadata as a broker does that is starting or was frozen: with
    /// the topics, but no brokers. That ends a second after the first such answer.
    [[nodiscard]] bool deny_that_it_exists() {
        const auto edited = std::make_shared<std::atomic<bool>>();
        proxy.edit_answers([edited](std::string& answer) {
            // After the size, the request's number, a tag and a throttle time: the count of brokers, and the one
            // broker.
            constexpr std::size_t count_at = 13;
            constexpr std::uint32_t broker_size = 20;
            if (answer.size() < count_at + broker_size || answer.substr(count_at + 6, 9) != "127.0.0.1") return;
            std::string size;
            util::put_big_endian(size, util::ByteReader{answer}.big_endian<std::uint32_t>() - broker_size);
            answer.replace(count_at, 1 + broker_size, "\1").replace(0, 4, size);
            *edited = true;
        });
        proxy.cut();
        const bool asked = eventually([&] { return edited->load(); });
        std::this_thread::sleep_for(1s);
        proxy.edit_answers({});
        return asked;
    }

    Proxy proxy;
    std::string address = loopback(proxy.port());
};

/// A store with a real server, and a new topic with an independent reader.
struct KafkaFixture {
    explicit KafkaFixture(const KafkaSettings& config = {}) : topic{admin.create_topic(config)} {}

    [[nodiscard]] Process relay() const { return Process{{"outboxctl", "relay"}, environment_of(*store)}; }

    std::unique_ptr<Store> store = each_real_store();
    KafkaAdmin admin;
    std::string topic;
    TopicReader reader{topic};
};

}  // namespace support
