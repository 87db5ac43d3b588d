#pragma once

#include "kafka_fixture.hpp"
#include "support/kafka_writer.hpp"

namespace support {

/// A new topic and group, and handlers that note each payload unless a test adds its own.
struct SourceFixture {
    explicit SourceFixture(int partitions = 1) : topic{admin.create_topic({}, partitions)} {
        handlers->otherwise(journal.handler());
    }

    [[nodiscard]] std::unique_ptr<Instance> consume(std::shared_ptr<OutboxBackend> store) const {
        auto app = std::make_unique<Instance>(std::move(store));
        app->box.add_source("in", std::make_shared<KafkaSource>(kafka_options), handlers, options);
        app->box.start();
        return app;
    }

    void send(const Strings& payloads) { writer.send(messages(topic, "k", payloads)); }

    [[nodiscard]] bool commits(std::int64_t offset) const {
        return eventually([&] { return committed_offset(options.group, topic) == offset; });
    }

    static SourceStatus status_of(const std::unique_ptr<Instance>& app) { return app->box.sources().at(0); }

    KafkaAdmin admin;
    std::string topic;
    KafkaWriter writer{{{"message.max.bytes", "10000000"}}};
    KafkaOptions kafka_options{.brokers = brokers()};
    SourceOptions options{.topics = {topic}, .group = unique_name("g"), .delivery = {.backoff = {.first = 5ms}}};
    Journal journal;
    std::shared_ptr<Handlers> handlers = std::make_shared<Handlers>();
};

}  // namespace support
