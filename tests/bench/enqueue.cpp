#include "benchmarks.hpp"
#include "status_table.hpp"

#include <outbox/testing/eventually.hpp>

#include <pqxx/connection>
#include <pqxx/params>
#include <pqxx/transaction>

#include <atomic>
#include <future>

namespace bench {
namespace {

using Write = std::function<void(pqxx::work&, const outbox::Message&)>;

struct Load {
    std::size_t transactions;
    double per_second;
};

/// 32 writers, each inserting an order and its message in one transaction, again and again.
Load run_writers(const Settings& settings, support::PostgresStore& store, const std::string& topic, const Write& write) {
    constexpr int writers = 32;
    store.sql("CREATE TABLE @.orders (id bigserial PRIMARY KEY, customer text NOT NULL, amount integer NOT NULL)");
    store.sql("CHECKPOINT");
    const auto insert = "INSERT INTO " + store.options.schema + ".orders (customer, amount) VALUES ($1, $2)";
    const std::size_t count = settings.scaled(50'000);
    std::atomic<std::size_t> next = 0;
    std::vector<std::unique_ptr<pqxx::connection>> connections(writers);
    for (auto& connection : connections) connection = std::make_unique<pqxx::connection>(store.options.url);
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::future<void>> running;
    running.reserve(writers);
    for (const auto& connection : connections) {
        running.push_back(std::async(std::launch::async, [&] {
            for (auto number = next++; number < count; number = next++) {
                const auto message = Workload{}.message(topic, number);
                pqxx::work transaction{*connection};
                transaction.exec(insert, pqxx::params{message.key, 100});
                write(transaction, message);
                transaction.commit();
            }
        }));
    }
    for (auto& writer : running) writer.get();
    return {count, static_cast<double>(count) / seconds_since(start)};
}

Write plain_insert(const std::string& table) {
    return [sql = "INSERT INTO " + table + " (id, topic, key, payload) VALUES ($1, $2, $3, $4)"](pqxx::work& transaction,
                                                                                              const auto& message) {
        transaction.exec(sql, pqxx::params{outbox::Uuid::generate().text(), message.topic,
                                           pqxx::binary_cast(*message.key), pqxx::binary_cast(*message.payload)});
    };
}

Write our_enqueue(const support::PostgresStore& store) {
    return [writer = outbox::PostgresWriter{{.schema = store.options.schema}}](pqxx::work& transaction, const auto& message) {
        writer.enqueue(transaction, message);
    };
}

// These writers lock no key, so their messages have no order to check.

double ours_with_relay(const Settings& settings) {
    const auto topic = support::unique_name();
    Sink sink{topic};
    support::PostgresStore store;
    const support::Process relay{{"outboxctl", "relay"}, store.environment()};
    outbox::testing::eventually([&] { return relay.output().find("started") != std::string::npos; });
    const auto load = run_writers(settings, store, topic, our_enqueue(store));
    sink.check(load.transactions, false);
    return load.per_second;
}

double trigger_notify(const Settings& settings) {
    const auto topic = support::unique_name();
    Sink sink{topic};
    StatusTable table;
    table.notify_on_insert();
    PlainProducer producer{topic};
    std::jthread relay{[&](const std::stop_token& stop) { table.follow(StatusTable::to(producer), stop); }};
    const auto load = run_writers(settings, table.store(), topic, plain_insert(table.table()));
    relay = {};
    sink.check(load.transactions, false);
    return load.per_second;
}

double without_relay(const Settings& settings, bool ours) {
    support::PostgresStore store;
    store.sql("CREATE TABLE @.bare (n bigserial PRIMARY KEY, id uuid, topic text, key bytea, payload bytea)");
    const auto load =
        run_writers(settings, store, "orders", ours ? our_enqueue(store) : plain_insert(store.options.schema + ".bare"));
    if (store.sql(ours ? "SELECT count(*) FROM @.log" : "SELECT count(*) FROM @.bare") != std::to_string(load.transactions)) {
        throw std::runtime_error{"rows are missing"};
    }
    return load.per_second;
}

}  // namespace

void enqueue(const Settings& settings) {
    compare(settings, "enqueue", "tx/s", [&] { return ours_with_relay(settings); },
            {{{"trigger-notify", [&] { return trigger_notify(settings); }}, {2}}});
    compare(settings, "enqueue", "tx/s", [&] { return without_relay(settings, true); },
            {{{"bare-insert", [&] { return without_relay(settings, false); }}, {0.9}}});
}

}  // namespace bench
