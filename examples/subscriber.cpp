// Publishes and subscribes through PostgreSQL alone. Each transfer takes effect exactly once.
//
//   subscriber COUNT    with OUTBOX_POSTGRES_URL set; publishes COUNT transfers, then consumes until Enter is pressed

#include "setting.hpp"

#include <outbox/json.hpp>
#include <outbox/outbox.hpp>
#include <outbox/postgres.hpp>

#include <pqxx/pqxx>

#include <iostream>

namespace {

struct Transfer {
    int account = 0;
    int cents = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Transfer, account, cents)

void credit(pqxx::dbtransaction& tx, const outbox::Event& event) {
    const auto transfer = outbox::JsonConverter{}.decode<Transfer>(event.payload.value_or(""));
    tx.exec("INSERT INTO balances VALUES ($1, $2) ON CONFLICT (account) DO UPDATE SET cents = balances.cents + $2",
            pqxx::params{transfer.account, transfer.cents});
}

void publish(const outbox::PostgresOptions& postgres, int count) {
    pqxx::connection connection{postgres.url};
    pqxx::work tx{connection};
    tx.exec("CREATE TABLE IF NOT EXISTS balances (account integer PRIMARY KEY, cents bigint NOT NULL)");
    std::vector<outbox::Message> transfers;
    for (int i = 1; i <= count; ++i) {
        const Transfer transfer{i % 100, i};
        transfers.push_back({"transfers",
                             std::to_string(transfer.account),
                             outbox::JsonConverter{}.encode(transfer),
                             {{"type", "Credited"}}});
    }
    outbox::PostgresWriter{}.enqueue_many(tx, transfers);
    tx.commit();
}

}  // namespace

int main(int argc, char** argv) try {
    const outbox::PostgresOptions postgres{.url = setting("OUTBOX_POSTGRES_URL")};

    const outbox::PostgresInbox inbox{postgres};
    const auto handlers = std::make_shared<outbox::Handlers>();
    handlers->on("transfers", "Credited", inbox.wrap("balances", credit));
    handlers->on("transfers", "Refused", outbox::typed<Transfer>([](const Transfer& transfer, const outbox::Event&) {
                     std::cout << "refused: account " << transfer.account << '\n';
                 }));

    outbox::Outbox box{std::make_shared<outbox::PostgresBackend>(postgres)};
    box.add_route("ledger", handlers, {.topics = {"transfers"}, .partitions = 6});
    box.start();

    if (const int count = argc > 1 ? std::stoi(argv[1]) : 100; count > 0) publish(postgres, count);
    std::cout << "Consuming. Press Enter to stop.\n" << std::flush;
    std::cin.get();
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
