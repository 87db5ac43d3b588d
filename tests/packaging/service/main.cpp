// Relays one message from PostgreSQL to Kafka, and fails unless the broker confirms it.

#include <outbox/kafka.hpp>
#include <outbox/outbox.hpp>
#include <outbox/postgres.hpp>

#include <pqxx/connection>
#include <pqxx/transaction>

#include <iostream>
#include <semaphore>

namespace {

struct Confirmation : outbox::Observer {
    void on_delivered(const outbox::Reader& /*reader*/, std::size_t /*count*/) override { delivered.release(); }
    std::counting_semaphore<> delivered{0};
};

}  // namespace

int main(int argc, char** argv) try {
    if (argc != 3) return 2;
    const auto name = "packaging-" + outbox::Uuid::generate().text();
    const auto confirmation = std::make_shared<Confirmation>();
    outbox::Outbox box{
        std::make_shared<outbox::PostgresBackend>(outbox::PostgresOptions{.url = argv[1], .schema = name}),
        {.observer = confirmation}};
    box.add_route("kafka", std::make_shared<outbox::KafkaPublisher>(outbox::KafkaOptions{.brokers = argv[2]}));
    box.start();

    pqxx::connection connection{argv[1]};
    pqxx::work tx{connection};
    outbox::PostgresWriter{{.schema = name}}.enqueue(tx, {.topic = name, .payload = "hello"});
    tx.commit();
    return confirmation->delivered.try_acquire_for(std::chrono::minutes{1}) ? 0 : 1;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
