#include "relay_one.hpp"

#include <outbox/redis.hpp>

int main() try {
    const outbox::RedisOptions options{.url = variable("OUTBOX_REDIS_URL"), .prefix = new_name()};
    return relay_one(
        std::make_shared<outbox::RedisBackend>(options),
        [&] { outbox::RedisWriter{options}.enqueue({options.prefix}); },
        std::make_shared<outbox::RedisStreamPublisher>(options));
} catch (const std::exception& error) {
    std::puts(error.what());
    return 1;
}
