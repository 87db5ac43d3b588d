#include "benchmarks.hpp"
#include "status_table.hpp"

#include <pqxx/connection>
#include <pqxx/params>
#include <pqxx/transaction>

#include <atomic>
#include <deque>
#include <future>
#include <thread>

namespace bench {
namespace {

using Write = std::function<void(pqxx::work&, const outbox::Message&)>;

/// 32 writers, each inserting an order and its message in one transaction, again and again.
class Writers {
public:
    Writers(support::PostgresStore& store, std::string topic, Write write)
        : insert_{"INSERT INTO " + store.options.schema + ".orders (customer, amount) VALUES ($1, $2)"},
          topic_{std::move(topic)},
          write_{std::move(write)} {
        store.sql("CREATE TABLE @.orders (id bigserial PRIMARY KEY, customer text NOT NULL, amount integer NOT NULL)");
        for (int i = 0; i < 32; ++i) connections_.emplace_back(store.options.url);
    }

    /// Commits that many transactions, and returns the seconds that it took.
    double run(std::size_t count) {
        std::atomic<std::size_t> next = std::exchange(total_, total_ + count);
        const auto start = std::chrono::steady_clock::now();
        std::vector<std::future<void>> running;
        running.reserve(connections_.size());
        for (auto& connection : connections_) {
            running.push_back(std::async(std::launch::async, [&] {
                for (auto number = next++; number < total_; number = next++) {
                    const auto message = Workload{}.message(topic_, number);
                    pqxx::work transaction{connection};
                    transaction.exec(insert_, pqxx::params{*message.key, 100});
                    write_(transaction, message);
                    transaction.commit();
                }
            }));
        }
        for (auto& writer : running) writer.get();
        return seconds_since(start);
    }

    [[nodiscard]] std::size_t total() const { return total_; }

private:
    std::size_t total_ = 0;
    std::string insert_;
    std::string topic_;
    Write write_;
    std::deque<pqxx::connection> connections_;
};

Write plain_insert(const std::string& table) {
    return [sql = "INSERT INTO " + table + " (id, topic, key, payload) VALUES ($1, $2, $3, $4)"](
               pqxx::work& transaction, const auto& message) {
        transaction.exec(sql, pqxx::params{outbox::Uuid::generate().text(), message.topic,
                                           pqxx::binary_cast(*message.key), pqxx::binary_cast(*message.payload)});
    };
}

Write our_enqueue(const support::PostgresStore& store) {
    return [writer = outbox::PostgresWriter{{.schema = store.options.schema}}](
               pqxx::work& transaction, const auto& message) { writer.enqueue(transaction, message); };
}

/// Transactions a second. The sides differ by less than a shared machine drifts in a second, so they alternate within
/// each round, `turn` transactions at a time.
std::vector<double> take_turns(const Settings& settings, std::size_t turn, Writers& ours, const std::string& reference,
                               Writers& theirs) {
    const auto count = settings.scaled(turn);
    const auto turns = 64'000 / turn;
    ours.run(count);
    theirs.run(count);
    double their_seconds = 0;
    const auto round = [&] {
        double our_seconds = their_seconds = 0;
        for (std::size_t i = 0; i < turns; ++i) {
            our_seconds += ours.run(count);
            their_seconds += theirs.run(count);
        }
        return static_cast<double>(count * turns) / our_seconds;
    };
    return interleave(
        settings, {{"ours", round}, {reference, [&] { return static_cast<double>(count * turns) / their_seconds; }}});
}

void with_relays(const Settings& settings) {
    const auto our_topic = support::unique_name();
    Sink our_sink{our_topic};
    support::PostgresStore store;
    const support::Process our_relay{{"outboxctl", "relay"}, store.environment()};
    Writers ours{store, our_topic, our_enqueue(store)};

    const auto their_topic = support::unique_name();
    Sink their_sink{their_topic};
    StatusTable table;
    table.notify_on_insert();
    PlainProducer producer{their_topic};
    const std::jthread their_relay{[&](const std::stop_token& stop) { table.follow(StatusTable::to(producer), stop); }};
    Writers theirs{table.store(), their_topic, plain_insert(table.table())};

    // Long turns, so that little of a relay's work falls into the other side's.
    const auto figures = take_turns(settings, 8000, ours, "trigger-notify", theirs);
    // These writers lock no key, so their messages have no order to check.
    our_sink.check(ours.total(), false);
    their_sink.check(theirs.total(), false);
    report(settings, "enqueue", "tx/s", figures[0], "trigger-notify", figures[1], {2});
}

void without_relays(const Settings& settings) {
    support::PostgresStore store;
    Writers ours{store, "orders", our_enqueue(store)};
    support::PostgresStore plain;
    plain.sql("CREATE TABLE @.bare (n bigserial PRIMARY KEY, id uuid, topic text, key bytea, payload bytea)");
    Writers theirs{plain, "orders", plain_insert(plain.options.schema + ".bare")};
    const auto figures = take_turns(settings, 500, ours, "bare-insert", theirs);
    if (store.sql("SELECT count(*) FROM @.log") != std::to_string(ours.total()))
        throw std::runtime_error{"rows are missing"};
    report(settings, "enqueue", "tx/s", figures[0], "bare-insert", figures[1], {0.9});
}

}  // namespace

void enqueue(const Settings& settings) {
    with_relays(settings);
    without_relays(settings);
}

void enqueue_batch(const Settings& settings) {
    support::PostgresStore store;
    store.sql("CREATE TABLE @.plain (n bigserial PRIMARY KEY, id uuid, topic text, key bytea, payload bytea)");
    std::vector<outbox::Message> batch;
    Workload{1000}.in_batches("orders", [&](const auto& all) { batch = all; });
    const auto calls = std::max<std::size_t>(settings.scaled(200), 1);
    const auto rate_of = [&](const std::function<void()>& call) {
        return [=] {
            const auto start = std::chrono::steady_clock::now();
            for (std::size_t i = 0; i < calls; ++i) call();
            return static_cast<double>(calls * 1000) / seconds_since(start);
        };
    };
    const outbox::PostgresWriter writer{{.schema = store.options.schema}};
    pqxx::connection connection{store.options.url};
    const PlainPostgres plain;
    const auto ours = [&] {
        pqxx::work transaction{connection};
        writer.enqueue_many(transaction, batch);
        transaction.commit();
    };
    compare(settings, "enqueue-batch", "msg/s", rate_of(ours),
            {{{"copy", rate_of([&] { plain.copy(store.options.schema + ".plain", batch); })}, {0.5}}});
    if (store.sql("SELECT (SELECT count(*) FROM @.log) = count(*) FROM @.plain") != "t")
        throw std::runtime_error{"rows are missing"};
}

}  // namespace bench
