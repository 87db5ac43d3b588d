// Adds three events to a Redis stream and consumes them. One is poison.
//
//   streams [STREAM]    with OUTBOX_REDIS_URL set

#include "setting.hpp"

#include <outbox/json.hpp>
#include <outbox/redis.hpp>

#include <iostream>

int main(int argc, char** argv) try {
    const outbox::RedisOptions redis{.url = setting("OUTBOX_REDIS_URL")};
    const std::string stream = argc > 1 ? argv[1] : "shop:prices";

    const outbox::RedisStreamPublisher publisher{redis, {.streams = {{"prices", stream}}}};
    publisher.add({.topic = "prices", .key = "tea", .payload = "250"});
    publisher.add({.topic = "prices", .key = "tea", .payload = "free!"});
    publisher.add({.topic = "prices", .key = "tea", .payload = "275"});

    const auto handlers = std::make_shared<outbox::Handlers>();
    handlers->on("prices", outbox::typed<int>([](int cents, const outbox::Event& event) {
                     std::cout << event.key.value_or("?") << " costs " << cents << '\n';
                 }));
    outbox::RedisStreamConsumer consumer{redis, {.streams = {stream}, .group = "shop", .consumer = "till-1"}, handlers};
    consumer.start();

    while (consumer.counts().handled + consumer.counts().poisoned < 3)
        std::this_thread::sleep_for(std::chrono::milliseconds{10});
    consumer.stop();

    for (const auto& poison : consumer.poison()) {
        std::cout << "poison: " << poison.reason << '\n';
        consumer.discard(poison.stream, poison.entry);
    }
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
