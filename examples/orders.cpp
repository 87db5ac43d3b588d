// Takes orders, and learns from the payments service what became of each.
//
//   orders COUNT    with OUTBOX_POSTGRES_URL and OUTBOX_KAFKA_BROKERS set; places COUNT orders, of which the customer
//   pays two in three, and runs until Enter is pressed

#include "setting.hpp"

#include <outbox/kafka.hpp>
#include <outbox/outbox.hpp>
#include <outbox/postgres.hpp>

#include <pqxx/pqxx>

#include <iostream>

namespace {

void note_outcome(pqxx::dbtransaction& tx, const outbox::Event& event) {
    tx.exec("UPDATE purchases SET state = $2 WHERE id = $1", pqxx::params{event.key.value(), event.type()});
}

void announce(pqxx::work& tx, const std::string& order, const std::string& type) {
    outbox::PostgresWriter{}.enqueue(
        tx, {.topic = "purchases", .key = order, .payload = "{}", .headers = {{"type", type}}});
}

}  // namespace

int main(int argc, char** argv) try {
    const outbox::PostgresOptions postgres{.url = setting("OUTBOX_POSTGRES_URL")};
    const outbox::KafkaOptions kafka{.brokers = setting("OUTBOX_KAFKA_BROKERS")};
    pqxx::connection connection{postgres.url};
    pqxx::nontransaction{connection}.exec("CREATE TABLE IF NOT EXISTS purchases (id serial PRIMARY KEY, state text)");

    const auto handlers = std::make_shared<outbox::Handlers>();
    handlers->on("payments", outbox::PostgresInbox{postgres}.wrap("outcome", note_outcome));
    outbox::Outbox box{std::make_shared<outbox::PostgresBackend>(postgres)};
    box.add_route("kafka", std::make_shared<outbox::KafkaPublisher>(kafka), {.topics = {"purchases"}});
    box.add_source("outcomes", std::make_shared<outbox::KafkaSource>(kafka), handlers,
                   {.topics = {"payments"}, .group = "orders"});
    box.start();

    for (int left = argc > 1 ? std::stoi(argv[1]) : 10; left > 0; --left) {
        pqxx::work tx{connection};
        const auto order = tx.query_value<std::string>("INSERT INTO purchases (state) VALUES ('Open') RETURNING id");
        announce(tx, order, "Placed");
        if (left % 3 != 0) announce(tx, order, "CardEntered");
        tx.commit();
    }
    std::cout << "All orders are placed. Press Enter to stop.\n" << std::flush;
    std::cin.get();
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
