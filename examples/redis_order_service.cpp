// The order service with its state in Redis.
//
//   redis_order_service COUNT    with OUTBOX_REDIS_URL and OUTBOX_KAFKA_BROKERS set; relays until Enter is pressed

#include "setting.hpp"

#include <outbox/kafka.hpp>
#include <outbox/outbox.hpp>
#include <outbox/redis.hpp>

#include <iostream>

namespace {

void place_order(const outbox::RedisWriter& writer, int order_id, bool card_declined) {
    const std::string customer = "customer-" + std::to_string(order_id % 10);
    const std::string body = R"({"order":)" + std::to_string(order_id) + "}";

    writer.transact([&](outbox::RedisTransaction& tx) {
        tx.query({"WATCH", "{outbox}:orders"});
        if (tx.query({"HEXISTS", "{outbox}:orders", std::to_string(order_id)}).integer == 1) return;
        tx.add({"HSET", "{outbox}:orders", std::to_string(order_id), customer});
        tx.enqueue({.topic = "orders", .key = customer, .payload = body});
        if (card_declined) throw std::domain_error{"card declined"};  // nothing is written
    });
}

}  // namespace

int main(int argc, char** argv) try {
    const int count = argc > 1 ? std::stoi(argv[1]) : 100;
    const auto url = setting("OUTBOX_REDIS_URL");
    const auto brokers = setting("OUTBOX_KAFKA_BROKERS");

    const outbox::RedisOptions redis{.url = url};
    const outbox::RedisWriter writer{redis};  // refuses a server that could lose messages
    outbox::Outbox box{std::make_shared<outbox::RedisBackend>(redis)};
    box.add_route("kafka", std::make_shared<outbox::KafkaPublisher>(outbox::KafkaOptions{.brokers = brokers}));
    box.start();

    int declined = 0;
    for (int order_id = 1; order_id <= count; ++order_id) {
        try {
            place_order(writer, order_id, order_id % 7 == 0);
        } catch (const std::domain_error&) {
            ++declined;
        }
        std::this_thread::sleep_for(std::chrono::milliseconds{10});
    }
    std::cout << "All orders are placed, but for " << declined << " declined. Press Enter to stop.\n" << std::flush;
    std::cin.get();
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
