// Runs an example order service through a broker restart, and checks Kafka against the orders that it stored.

#include "support/kafka.hpp"
#include "support/postgres.hpp"
#include "support/redis.hpp"
#include "support/server.hpp"

#include <outbox/testing/eventually.hpp>

#include <iostream>
#include <map>
#include <set>

namespace {

using namespace support;
using outbox::testing::eventually;

void say(const std::string& line) { std::cout << line << '\n' << std::flush; }

void expect(bool holds, const std::string& what) {
    if (!holds) throw std::runtime_error{"expected " + what};
}

}  // namespace

int main(int argc, char** argv) try {
    const std::string backend = argc > 1 ? argv[1] : "postgres";
    expect(backend == "postgres" || backend == "redis", "postgres or redis as the argument");
    const bool on_redis = backend == "redis";
    constexpr int orders = 1000;
    KafkaAdmin admin;
    admin.delete_topic("orders");
    admin.create_topic({}, 12, "orders");
    Sql sql{variable("OUTBOX_POSTGRES_URL"), "public"};
    RedisSession redis{Server::shared("redis").port()};
    const auto committed = [&] {
        return on_redis ? redis({"HLEN", "{outbox}:orders"}) : sql("SELECT count(*) FROM orders");
    };
    const auto customer_of = [&](const std::string& order) {
        return on_redis ? redis({"HGET", "{outbox}:orders", order})
                        : sql("SELECT customer FROM orders WHERE id = " + order);
    };

    const std::string program = on_redis ? "redis_order_service" : "order_service";
    say("Starting examples/" + program + ": " + std::to_string(orders) + " orders, of which every seventh rolls back.");
    Process service{{program, std::to_string(orders)}, {}, std::nullopt};
    TopicReader consumer{"orders"};
    expect(consumer.reaches(100), "the first orders to arrive: " + service.output());

    auto broker = Server::shared("kafka");
    broker.stop();
    const auto before = std::stoi(committed());
    say("Stopped the Kafka broker, with " + std::to_string(before) + " orders committed.");
    eventually([&] { return std::stoi(committed()) >= before + 200; }, std::chrono::seconds{5});
    say("The service keeps taking orders: " + committed() + ". Starting the broker again.");
    broker.start();

    expect(eventually([&] { return service.output().find("All orders") != std::string::npos; }),
           "the service to finish");
    const auto total = std::stoul(committed());
    consumer.reaches(total);

    std::set<std::string> seen;
    std::map<std::string, int> latest;
    std::size_t phantom = 0;
    std::size_t reordered = 0;
    for (const auto& record : consumer.records()) {
        if (!seen.insert(record.id).second) continue;
        const int order = std::stoi(record.payload.value().substr(std::string{R"({"order":)"}.size()));
        if (customer_of(std::to_string(order)) != record.key) ++phantom;
        if (std::exchange(latest[record.key.value()], order) >= order) ++reordered;
    }
    const auto lost = total - (seen.size() - phantom);
    say("\nThe service's log:\n" + service.output());
    say(outbox::util::cat("An independent consumer, against the stored orders:\n  committed     ", total,
                          "\n  rolled back   ", orders - total, "\n  arrived       ", seen.size(), "\n  lost          ",
                          lost, "\n  phantom       ", phantom, "\n  out of order  ", reordered, "\n  duplicates    ",
                          consumer.records().size() - seen.size(), " (allowed: they carry the same id)"));
    expect(lost + phantom + reordered == 0, "every committed order, in order, and no other");
    say("Every committed order arrived in order, and no rolled-back one did.");
} catch (const std::exception& error) {
    std::cerr << "demo failed: " << error.what() << '\n';
    return 1;
}
