#pragma once

#include "support/fixtures.hpp"
#include "support/kafka.hpp"
#include "support/proxy.hpp"
#include "support/server.hpp"

#include <outbox/kafka.hpp>

namespace support {

inline std::shared_ptr<KafkaPublisher> kafka(KafkaSettings settings = {}, const std::string& servers = brokers()) {
    return std::make_shared<KafkaPublisher>(KafkaOptions{.brokers = servers, .settings = std::move(settings)});
}

inline bool starts(const Process& relay) { return says(relay, "] started"); }

/// The shared broker behind a proxy. The broker advertises one port for that, so such a test is tagged [proxied].
struct ProxiedBroker {
    explicit ProxiedBroker(Proxy::Tap tap = {})
        : proxy{Server::shared("kafka").port("1/inner_port"), Server::shared("kafka").port("1/proxy_port"),
                std::move(tap)} {}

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
