#pragma once

#include "support/fixtures.hpp"
#include "support/server.hpp"

#include <outbox/redis.hpp>

namespace support {

struct StreamsFixture {
    [[nodiscard]] std::unique_ptr<RedisStreamConsumer> consume(const std::string& name = "one") const {
        auto chosen = options;
        chosen.consumer = name;
        auto consumer = std::make_unique<RedisStreamConsumer>(server, chosen, handlers);
        consumer->start();
        return consumer;
    }

    void add(const std::string& key, const Strings& payloads) const {
        for (const auto& message : messages(stream, key, payloads)) RedisStreamPublisher{server}.add(message);
    }

    [[nodiscard]] bool nothing_pending() {
        return eventually([&] { return redis({"XPENDING", stream, "g"}).starts_with("0"); });
    }

    RedisOptions server{.url = variable("OUTBOX_REDIS_URL")};
    RedisSession redis{Server::shared("redis").port()};
    std::string stream = unique_name();
    std::shared_ptr<Witness> seen = std::make_shared<Witness>();
    StreamConsumerOptions options{.streams = {stream},
                                  .group = "g",
                                  .backoff = {.first = 5ms, .cap = 20ms},
                                  .claim_interval = 50ms,
                                  .claim_after = 1h,
                                  .logger = witnessed(seen).logger};
    Journal journal;
    std::shared_ptr<Handlers> handlers = std::make_shared<Handlers>();
};

}  // namespace support
