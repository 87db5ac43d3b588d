// Takes orders, and tells Kafka about each one that commits.
//
//   order_service COUNT    with OUTBOX_POSTGRES_URL and OUTBOX_KAFKA_BROKERS set; relays until Enter is pressed

#include "setting.hpp"

#include <outbox/kafka.hpp>
#include <outbox/outbox.hpp>
#include <outbox/postgres.hpp>

#include <pqxx/pqxx>

#include <iostream>

namespace {

void place_order(pqxx::connection& connection, int order_id, bool card_declined) {
    const std::string customer = "customer-" + std::to_string(order_id % 10);
    const std::string body = R"({"order":)" + std::to_string(order_id) + "}";

    const outbox::PostgresWriter writer;  // no connection, no thread
    pqxx::work tx{connection};
    tx.exec("INSERT INTO orders (id, customer) VALUES ($1, $2)", pqxx::params{order_id, customer});
    writer.enqueue(tx, {.topic = "orders", .key = customer, .payload = body});
    if (card_declined) return;  // rolls back: the message is never sent
    tx.commit();
}

}  // namespace

int main(int argc, char** argv) try {
    const int count = argc > 1 ? std::stoi(argv[1]) : 100;
    const auto url = setting("OUTBOX_POSTGRES_URL");
    const auto brokers = setting("OUTBOX_KAFKA_BROKERS");

    outbox::Outbox box{std::make_shared<outbox::PostgresBackend>(outbox::PostgresOptions{.url = url})};
    box.add_route("kafka", std::make_shared<outbox::KafkaPublisher>(outbox::KafkaOptions{.brokers = brokers}));
    box.start();

    pqxx::connection connection{url};
    pqxx::nontransaction{connection}.exec("CREATE TABLE IF NOT EXISTS orders (id integer PRIMARY KEY, customer text)");
    const auto last = pqxx::nontransaction{connection}.query_value<int>("SELECT coalesce(max(id), 0) FROM orders");
    for (int order_id = last + 1; order_id <= last + count; ++order_id) {
        place_order(connection, order_id, order_id % 7 == 0);
        std::this_thread::sleep_for(std::chrono::milliseconds{10});
    }
    std::cout << "All orders are placed. Press Enter to stop.\n" << std::flush;
    std::cin.get();
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
