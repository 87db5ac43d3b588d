// Consumes the orders service's events from Kafka. It charges each order whose card is entered in time, lets the others
// expire, and answers either way. It can be killed at any point, and each event takes effect once.
//
//   payments    with OUTBOX_POSTGRES_URL and OUTBOX_KAFKA_BROKERS set; runs until Enter is pressed

#include "setting.hpp"

#include <outbox/deadline_manager.hpp>
#include <outbox/kafka.hpp>
#include <outbox/postgres.hpp>

#include <pqxx/pqxx>

#include <iostream>

namespace {

void answer(pqxx::dbtransaction& tx, const std::string& order, const std::string& outcome) {
    outbox::PostgresWriter{}.enqueue(tx, {.topic = "payments", .key = order, .headers = {{"type", outcome}}});
}

void await_card(pqxx::dbtransaction& tx, const outbox::Event& event) {
    const outbox::Scope order{"order", std::string{event.key.value()}};
    outbox::PostgresWriter{}.schedule(tx, {.name = "card-due", .scope = order, .due = std::chrono::seconds{10}});
}

void charge(pqxx::dbtransaction& tx, const outbox::Event& event) {
    const outbox::Scope order{"order", std::string{event.key.value()}};
    if (outbox::PostgresWriter{}.cancel_all(tx, "card-due", order) == 1) answer(tx, order.id, "Paid");  // else too late
}

void expire(pqxx::dbtransaction& tx, const outbox::FiredDeadline& fired) { answer(tx, fired.scope.id, "Expired"); }

}  // namespace

int main() try {
    const outbox::PostgresOptions postgres{.url = setting("OUTBOX_POSTGRES_URL")};
    const outbox::KafkaOptions kafka{.brokers = setting("OUTBOX_KAFKA_BROKERS")};
    const outbox::PostgresInbox inbox{postgres};
    const auto handlers = std::make_shared<outbox::Handlers>();
    handlers->on("purchases", "Placed", inbox.wrap("await-card", await_card));
    handlers->on("purchases", "CardEntered", inbox.wrap("charge", charge));

    outbox::Outbox box{std::make_shared<outbox::PostgresBackend>(postgres)};
    box.add_source("purchases", std::make_shared<outbox::KafkaSource>(kafka), handlers,
                   {.topics = {"purchases"}, .group = "payments"});
    box.add_route("answers", std::make_shared<outbox::KafkaPublisher>(kafka), {.topics = {"payments"}});
    outbox::DeadlineManager{box}.on("order", inbox, expire);
    box.start();
    std::cin.get();
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
