#include "consuming.hpp"
#include "support/process.hpp"

#include <outbox/deadline_manager.hpp>
#include <outbox/kafka.hpp>
#include <outbox/postgres.hpp>
#include <outbox/redis.hpp>

#include <pqxx/transaction>

#include <csignal>

namespace chaos {
namespace {

/// Some events fail after their effects are written, which must then roll back.
void fail_at_random() {
    const auto roll = outbox::util::random_number() % 200;
    if (roll == 0) throw outbox::Later{std::chrono::milliseconds{300}};
    if (roll < 3) throw std::runtime_error{"a failure on purpose"};
}

/// Every fifth posting sets a timer, and the next tries to cancel every second timer. Some are due at once, so that
/// those cancels race with the firing.
void keep_timers(pqxx::dbtransaction& tx, std::string_view account, int number) {
    const outbox::PostgresWriter writer;
    const outbox::Scope timer{"timer", outbox::util::cat(account, "/", number / 5)};
    if (number % 5 == 0) {
        const std::chrono::milliseconds delay{number / 10 % 4 * 500};
        tx.exec("INSERT INTO timers VALUES ($1, clock_timestamp() + $2 * interval '1 ms')",
                pqxx::params{timer.id, delay.count()});
        writer.schedule(tx, {.name = "ring", .scope = timer, .due = delay});
    } else if (number % 10 == 1 && writer.cancel_all(tx, "ring", timer) > 0) {
        tx.exec("UPDATE timers SET cancelled = true WHERE name = $1", pqxx::params{timer.id});
    }
}

void post(pqxx::dbtransaction& tx, const outbox::Event& event) {
    const int number = std::stoi(std::string{event.payload.value()});
    tx.exec("INSERT INTO ledger (topic, account, number) VALUES ($1, $2, $3)",
            pqxx::params{event.topic, event.key.value(), number});
    if (event.topic == "kafka") keep_timers(tx, event.key.value(), number);
    fail_at_random();
}

void ring(pqxx::dbtransaction& tx, const outbox::FiredDeadline& deadline) {
    tx.exec("UPDATE timers SET fired = fired + 1, fired_at = clock_timestamp() WHERE name = $1",
            pqxx::params{deadline.scope.id});
    fail_at_random();
}

}  // namespace

int run_consumer(const std::string& name) {
    using support::variable;
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);

    const outbox::PostgresOptions postgres{.url = variable("OUTBOX_POSTGRES_URL")};
    const outbox::PostgresInbox inbox{postgres};
    const auto handlers = std::make_shared<outbox::Handlers>();
    handlers->on("*", inbox.wrap("post", post));
    outbox::Outbox box{std::make_shared<outbox::PostgresBackend>(postgres),
                       {.purger = {.interval = std::chrono::seconds{5}, .retention = std::chrono::seconds{10}}}};
    box.add_source(
        "postings",
        std::make_shared<outbox::KafkaSource>(outbox::KafkaOptions{.brokers = variable("OUTBOX_KAFKA_BROKERS")}),
        handlers, {.topics = {"kafka"}, .group = "ledger", .delivery = {.partitions = 3}});
    outbox::DeadlineManager{box}.on("timer", inbox, ring);
    box.scheduler().add(
        "stream", outbox::phase::user,
        std::make_shared<outbox::RedisStreamConsumer>(
            outbox::RedisOptions{.url = variable("OUTBOX_STREAMS_URL")},
            outbox::StreamConsumerOptions{.streams = {"stream"}, .group = "ledger", .consumer = name}, handlers));
    box.start();
    int received = 0;
    sigwait(&signals, &received);
    return 0;
}

}  // namespace chaos
