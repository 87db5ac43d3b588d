// From Kafka through PostgreSQL to handlers.

#include "benchmarks.hpp"
#include "support/kafka_writer.hpp"
#include "support/postgres.hpp"
#include "tally.hpp"

#include <outbox/kafka.hpp>
#include <outbox/outbox.hpp>

#include <pqxx/connection>
#include <pqxx/transaction>

namespace bench {
namespace {

using namespace std::chrono_literals;

/// A topic that holds the workload, with the ids that a relay would give it.
class FilledTopic {
public:
    explicit FilledTopic(const Workload& workload) {
        support::KafkaWriter writer{{{"linger.ms", "50"}}};
        workload.in_batches(name, [&](auto batch) {
            for (auto& message : batch) message.headers.push_back({"id", outbox::Uuid::generate().text()});
            writer.send(batch);
        });
    }

    const std::string name = support::unique_name();

private:
    Sink sink_{name};
};

/// Messages a second. `handler` must pass each event on to `tally`.
double consume_topic(support::PostgresStore& store, const FilledTopic& topic, outbox::Handler handler, Tally& tally) {
    store.sql("CHECKPOINT");
    const auto handlers = std::make_shared<outbox::Handlers>();
    handlers->on("*", std::move(handler));
    outbox::Outbox box{store.connect()};
    box.add_source("in", std::make_shared<outbox::KafkaSource>(outbox::KafkaOptions{.brokers = support::brokers()}),
                   handlers, {.topics = {topic.name}, .group = support::unique_name()});
    box.start();
    return tally.rate();
}

double run_parallel_consumer(const FilledTopic& topic, std::size_t count, outbox::Duration wait) {
    const auto output = support::run({"java", "-Xms1g", "-Xmx1g", "-XX:+UseParallelGC", "-cp",
                                      support::variable("OUTBOX_PARALLEL_CONSUMER_JARS") + "/*",
                                      std::string{OUTBOX_SOURCE_DIR} + "/tests/bench/ParallelConsumerPeer.java",
                                      support::brokers(), topic.name, std::to_string(count),
                                      std::to_string(wait.count()), std::to_string(outbox::HandlersOptions{}.workers)});
    return std::stod(output.substr(output.rfind("rate ") + 5));
}

std::string effect_sql(const support::PostgresStore& store) {
    store.sql("CREATE TABLE @.effects (key text, body text)");
    return "INSERT INTO " + store.options.schema + ".effects VALUES ($1, $2)";
}

double require_effects(const support::PostgresStore& store, const Workload& workload, double rate) {
    const auto complete = [&] { return store.sql("SELECT count(*) FROM @.effects") == std::to_string(workload.count); };
    if (!outbox::testing::eventually(complete)) throw std::runtime_error{"effects are missing or repeated"};
    return rate;
}

/// One consumer, and one transaction for each record, which also notes the record's id.
double run_poll_loop(const FilledTopic& topic, const Workload& workload) {
    const support::PostgresStore store;
    const auto insert = effect_sql(store);
    store.sql("CREATE TABLE @.seen (id uuid PRIMARY KEY); CHECKPOINT");
    const auto note = "INSERT INTO " + store.options.schema + ".seen VALUES ($1) ON CONFLICT DO NOTHING";
    pqxx::connection connection{store.options.url};
    Tally tally{workload};
    support::TopicReader reader{topic.name};
    for (auto left = workload.count; left > 0;) {
        reader.poll([&](const rd_kafka_message_t& record) {
            rd_kafka_headers_t* headers = nullptr;
            const void* id = nullptr;
            std::size_t size = 0;
            rd_kafka_message_headers(&record, &headers);
            rd_kafka_header_get_last(headers, "id", &id, &size);
            const std::string_view key{static_cast<const char*>(record.key), record.key_len};
            const std::string_view body{static_cast<const char*>(record.payload), record.len};
            pqxx::work transaction{connection};
            if (transaction.exec(note, pqxx::params{std::string_view{static_cast<const char*>(id), size}})
                    .affected_rows() > 0)
                transaction.exec(insert, pqxx::params{key, body});
            tally.take(key, body);
            transaction.commit();
            --left;
        });
    }
    return require_effects(store, workload, tally.rate());
}

}  // namespace

void kafka_consume(const Settings& settings) {
    for (const outbox::Duration wait : {0ms, 1ms}) {
        const auto workload = Workload::realistic(settings.scaled(wait == 0ms ? 1'000'000 : 30'000));
        const FilledTopic topic{workload};
        const auto ours = [&] {
            support::PostgresStore store;
            Tally tally{workload};
            const auto handle = [&](const outbox::Event& event) {
                if (wait > 0ms) std::this_thread::sleep_for(wait);
                tally.take(event.key.value(), event.payload.value());
            };
            return consume_topic(store, topic, handle, tally);
        };
        compare(settings, "kafka-consume", wait == 0ms ? "msg/s" : "msg/s at 1 ms", ours,
                {{{"parallel-consumer", [&] { return run_parallel_consumer(topic, workload.count, wait); }},
                  {wait == 0ms ? 2 : 0.95}}});
    }
}

void inbox(const Settings& settings) {
    const auto workload = Workload::realistic(settings.scaled(30'000));
    const FilledTopic topic{workload};
    const auto ours = [&] {
        support::PostgresStore store;
        const auto insert = effect_sql(store);
        Tally tally{workload};
        const auto handle = [&](pqxx::dbtransaction& transaction, const outbox::Event& event) {
            transaction.exec(insert, pqxx::params{event.key.value(), event.payload.value()});
            tally.take(event.key.value(), event.payload.value());
        };
        const auto rate =
            consume_topic(store, topic, outbox::PostgresInbox{store.options}.wrap("effect", handle), tally);
        return require_effects(store, workload, rate);
    };
    compare(settings, "inbox", "msg/s", ours, {{{"poll-loop", [&] { return run_poll_loop(topic, workload); }}, {2}}});
}

}  // namespace bench
