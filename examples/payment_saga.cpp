// Cancels each order that is not paid in time. It can be killed at any point, and each timeout takes effect once.
//
//   payment_saga COUNT    with OUTBOX_POSTGRES_URL set; places COUNT orders, pays every third, runs until Enter is
//   pressed

#include "setting.hpp"

#include <outbox/deadline_manager.hpp>
#include <outbox/postgres.hpp>

#include <pqxx/pqxx>

#include <iostream>

namespace {

void run(int count) {
    const outbox::PostgresOptions postgres{.url = setting("OUTBOX_POSTGRES_URL")};
    const outbox::PostgresWriter writer;
    pqxx::connection connection{postgres.url};
    pqxx::nontransaction{connection}.exec(
        "CREATE TABLE IF NOT EXISTS payments (id text PRIMARY KEY, state text NOT NULL, released integer DEFAULT 0)");

    outbox::Outbox box{std::make_shared<outbox::PostgresBackend>(postgres)};
    outbox::DeadlineManager deadlines{box};
    deadlines.on("order", outbox::PostgresInbox{postgres},
                 [=](pqxx::dbtransaction& tx, const outbox::FiredDeadline& fired) {
                     tx.exec("UPDATE payments SET state = 'cancelled', released = released + $2 WHERE id = $1",
                             pqxx::params{fired.scope.id, deadlines.payload<int>(fired)});
                     writer.enqueue(tx, {.topic = "orders", .key = fired.scope.id, .payload = "cancelled"});
                 });
    box.start();

    const auto place = [&](const std::string& order, int items, std::chrono::milliseconds patience) {
        pqxx::work tx{connection};
        tx.exec("INSERT INTO payments (id, state) VALUES ($1, 'open')", pqxx::params{order});
        deadlines.schedule(writer, tx, {.name = "payment-due", .scope = {"order", order}, .due = patience}, items);
        tx.commit();
    };
    const auto pay = [&](const std::string& order) {
        pqxx::work tx{connection};
        if (writer.cancel_all(tx, "payment-due", outbox::Scope{"order", order}) == 0) return;  // too late
        tx.exec("UPDATE payments SET state = 'paid' WHERE id = $1", pqxx::params{order});
        tx.commit();
    };
    for (int i = 1; i <= count; ++i) {
        place(std::to_string(i), 1, std::chrono::milliseconds{1000 + 10 * i});
        if (i % 3 == 0) pay(std::to_string(i));
    }
    std::cout << "Waiting for deadlines. Press Enter to stop.\n" << std::flush;
    std::cin.get();
}

}  // namespace

int main(int argc, char** argv) try { run(argc > 1 ? std::stoi(argv[1]) : 10); } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
