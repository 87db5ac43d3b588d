#pragma once

#include <outbox/config/factory.hpp>
#include <outbox/redis/backend.hpp>
#include <outbox/redis/stream_publisher.hpp>

namespace outbox::config {

/// The keys that a store and a stream's server have in common.
inline RedisOptions read_redis_server(const Section& section) {
    RedisOptions options{.credentials = section.credentials(),
                         .sentinel_credentials = section.credentials("sentinel_")};
    section.read("url", options.url);
    section.read("sentinel_primary", options.sentinel_primary);
    section.read("pool_size", options.pool_size);
    section.read("connect_timeout", options.connect_timeout);
    section.read("timeout", options.timeout);
    const auto tls = section.child("tls");
    tls.read("ca_file", options.tls.ca_file);
    tls.read("certificate_file", options.tls.certificate_file);
    tls.read("key_file", options.tls.key_file);
    tls.read("server_name", options.tls.server_name);
    return options;
}

inline RedisOptions read_redis_store(const Section& section) {
    auto options = read_redis_server(section);
    section.read("prefix", options.prefix);
    section.read("fallback_poll", options.fallback_poll);
    return options;
}

/// Needs `outbox::redis`.
inline Factory<OutboxBackend> redis() {
    const auto read = [](const Section& section) {
        return [options = read_redis_store(section)] { return std::make_shared<RedisBackend>(options); };
    };
    const auto read_operations = [](const Section& section) -> Operations<OutboxBackend> {
        // Redis has no schema, so `prepare` only checks the server's version and the stored format.
        const auto options = read_redis_store(section);
        return {.check_schema = [options](const std::stop_token& stop) { RedisBackend{options}.prepare(stop); },
                .make_poison_store = [options] { return RedisStreamPublisher{options}.poison(); }};
    };
    return {.name = "redis", .address_key = "url", .read = read, .read_operations = read_operations};
}

inline StreamPublisherOptions read_streams(const Section& section) {
    StreamPublisherOptions options;
    section.read("streams", options.streams);
    section.read("waive", options.waive);
    const auto fields = section.child("fields");
    fields.read("body", options.fields.body);
    fields.read("type", options.fields.type);
    fields.read("key", options.fields.key);
    return options;
}

inline Operations<Publisher> read_streams_operations(const Section& /*section*/) {
    static_assert(RedisStreamPublisher::forever == Operations<Publisher>::forever);
    const auto read = [](Publisher& publisher, const std::string& stream) {
        return dynamic_cast<RedisStreamPublisher&>(publisher).retention(stream);
    };
    const auto set = [](Publisher& publisher, const std::string& stream, std::optional<Duration> retention) {
        dynamic_cast<RedisStreamPublisher&>(publisher).set_retention(stream, retention);
    };
    return {.read_retention = read, .set_retention = set, .has_poison = true};
}

/// Needs `outbox::redis`.
inline Factory<Publisher> streams() {
    const auto read = [](const Section& section) {
        return [options = read_streams(section), server = read_redis_server(section)] {
            return std::make_shared<RedisStreamPublisher>(server, options);
        };
    };
    return {.name = "streams", .address_key = "url", .read = read, .read_operations = read_streams_operations};
}

}  // namespace outbox::config
