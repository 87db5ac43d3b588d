#pragma once

#include <outbox/config/section.hpp>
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

/// Needs `outbox::redis`.
inline Factory<OutboxBackend> redis() {
    return {"redis", "url", [](const Section& section) {
                auto options = read_redis_server(section);
                section.read("prefix", options.prefix);
                section.read("fallback_poll", options.fallback_poll);
                return [options] { return std::make_shared<RedisBackend>(options); };
            }};
}

/// Needs `outbox::redis`.
inline Factory<Publisher> streams() {
    return {"streams", "url", [](const Section& section) {
                StreamPublisherOptions options;
                section.read("streams", options.streams);
                section.read("waive", options.waive);
                const auto fields = section.child("fields");
                fields.read("body", options.fields.body);
                fields.read("type", options.fields.type);
                fields.read("key", options.fields.key);
                return [options, server = read_redis_server(section)] {
                    return std::make_shared<RedisStreamPublisher>(server, options);
                };
            }};
}

}  // namespace outbox::config
