#include "benchmarks.hpp"
#include "debezium.hpp"

#include <pqxx/connection>
#include <pqxx/params>
#include <pqxx/transaction>

#include <future>

namespace bench {
namespace {

using Instant = std::chrono::steady_clock::time_point;
using Insert = std::function<void(pqxx::work&, const outbox::Message&)>;

/// Milliseconds from each commit's return to a consumer's having the record. Commits keep to their timetable
/// whatever the relay does.
std::vector<double> latencies(const Insert& insert, double rate, std::size_t count) {
    const auto topic = support::unique_name();
    Sink sink{topic};
    support::TopicReader reader{topic};
    std::vector<Instant> committed(count);
    std::vector<Instant> received(count);
    auto writing = std::async(std::launch::async, [&] {
        pqxx::connection connection{support::variable("OUTBOX_POSTGRES_URL")};
        const auto start = std::chrono::steady_clock::now();
        for (std::size_t i = 0; i < count; ++i) {
            std::this_thread::sleep_until(start + std::chrono::duration<double>{static_cast<double>(i) / rate});
            pqxx::work transaction{connection};
            insert(transaction, Workload{}.message(topic, i));
            transaction.commit();
            committed[i] = std::chrono::steady_clock::now();
        }
    });
    const auto give_up_at = std::chrono::steady_clock::now() + std::chrono::minutes{3};
    for (std::size_t left = count; left > 0 && std::chrono::steady_clock::now() < give_up_at;) {
        reader.poll([&](const rd_kafka_message_t& record) {
            received.at(number_of({static_cast<const char*>(record.payload), record.len})) =
                std::chrono::steady_clock::now();
            --left;
        });
    }
    writing.get();
    sink.check(count);
    // The first fifth is start-up: finding the new topic, and each partition's first record.
    std::vector<double> all;
    for (auto i = count / 5; i < count; ++i)
        all.push_back(std::chrono::duration<double, std::milli>{received[i] - committed[i]}.count());
    std::ranges::sort(all);
    return all;
}

}  // namespace

void latency(const Settings& settings) {
    const support::PostgresStore store;
    const support::Process relay{{"outboxctl", "relay"}, store.environment()};
    const outbox::PostgresWriter writer{{.schema = store.options.schema}};
    const Insert ours = [&](pqxx::work& transaction, const auto& message) { writer.enqueue(transaction, message); };
    Debezium peer{Debezium::Tuning::latency};
    const Insert theirs = [&](pqxx::work& transaction, const auto& message) {
        transaction.exec("INSERT INTO " + peer.table() + " VALUES ($1, $2, $3, $4)",
                         pqxx::params{outbox::Uuid::generate().text(), message.topic, *message.key,
                                      pqxx::binary_cast(*message.payload)});
    };
    peer.fill({settings.scaled(200'000)});
    peer.drain();
    latencies(theirs, 2000, settings.scaled(30'000));
    for (const int rate : {10, 1000}) {
        std::array<std::vector<double>, 2> tails;
        const auto measure = [&](bool mine) {
            mine ? peer.freeze() : peer.thaw();
            const auto all = latencies(mine ? ours : theirs, rate,
                                       std::max<std::size_t>(settings.scaled(rate == 10 ? 130 : 8000), 10));
            tails.at(mine ? 0 : 1).push_back(all[(all.size() - 1) * 99 / 100]);
            return median(all);
        };
        const auto middles = interleave(
            settings, {{"ours", [&] { return measure(true); }}, {"debezium", [&] { return measure(false); }}});
        const auto unit = "ms at " + std::to_string(rate) + "/s";
        report(settings, "latency-p50", unit, middles[0], "debezium", middles[1], {0.5, true});
        report(settings, "latency-p99", unit, median(tails[0]), "debezium", median(tails[1]), {0.5, true});
    }
}

}  // namespace bench
