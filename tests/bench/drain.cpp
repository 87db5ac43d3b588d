#include "backlog.hpp"

#include "chart.hpp"

#include "benchmarks.hpp"
#include "debezium.hpp"
#include "plain_producer.hpp"
#include "status_table.hpp"

namespace bench {
namespace {

double drain_status_table(const Workload& workload) {
    const auto topic = support::unique_name();
    StatusTable table;
    table.fill(workload, topic);
    Sink sink{topic};
    PlainProducer producer{topic};
    table.drain(StatusTable::to(producer));
    return sink.check(workload.count);
}

double produce_from_memory(const Workload& workload) {
    const auto topic = support::unique_name();
    std::vector<std::pair<std::string, outbox::Message>> records;
    for (const auto& id : outbox::Uuid::generate(workload.count)) {
        records.emplace_back(id.text(), workload.message({}, records.size()));
    }
    Sink sink{topic};
    PlainProducer producer{topic};
    for (const auto& [id, message] : records) producer.send(id, message.key.value(), message.payload.value());
    producer.flush();
    return sink.check(workload.count);
}

}  // namespace

void warm_up(const Settings& settings) {
    for (int i = 0; i < 2; ++i) produce_from_memory({settings.scaled(1'000'000)});
}

void drain(const Settings& settings) {
    const Workload workload{settings.scaled(1'000'000)};
    Backlog backlog{workload};
    Debezium peer{Debezium::Tuning::throughput};
    peer.fill({settings.scaled(500'000)});
    const auto debezium = [&] {
        const double rate = peer.drain();
        peer.fill(workload);
        return rate;
    };
    debezium();
    backlog.drain();
    const auto rates = compare(settings, "drain", "msg/s", [&] { return backlog.drain(); },
                               {{{"debezium", debezium}, {5}},
                                {{"status-table", [&] { return drain_status_table(workload); }}, {5}},
                                {{"producer", [&] { return produce_from_memory(workload); }}, {0.4}}});
    if (!settings.chart.empty()) {
        draw_chart(settings.chart, "PostgreSQL to Kafka, messages a second",
                   {{"outbox", rates[0]},
                    {"Debezium", rates[1]},
                    {"a status table", rates[2]},
                    {"librdkafka alone", rates[3]}});
    }
    report(settings, "memory", "MB", backlog.peak_megabytes(), "debezium", peer.peak_megabytes(), {0.1, true});
    report(settings, "memory", "MB", backlog.peak_megabytes(), "limit", 64, {1, true});
}

void hot_key(const Settings& settings) {
    Backlog usual{{settings.scaled(1'000'000)}};
    Backlog hot{{settings.scaled(1'000'000), 1}};
    compare(settings, "hot-key", "msg/s", [&] { return hot.drain(); },
            {{{"drain", [&] { return usual.drain(); }}, {0.5}}});
}

void exactly_once(const Settings& settings) {
    Backlog backlog{{settings.scaled(1'000'000)}};
    compare(settings, "exactly-once", "msg/s", [&] { return backlog.drain({"--exactly-once"}); },
            {{{"drain", [&] { return backlog.drain(); }}, {0.7}}});
}

void fenced_drain(const Settings& settings) {
    Backlog backlog{Workload::realistic(settings.scaled(1'000'000))};
    const auto into = [&](const char* policy) {
        backlog.topic_config = {{"cleanup.policy", policy}};
        return backlog.drain();
    };
    compare(settings, "fenced-drain", "msg/s", [&] { return into("compact"); },
            {{{"drain", [&] { return into("delete"); }}, {0.85}}});
}

void bad_share(const Settings& settings) {
    auto workload = Workload::realistic(settings.scaled(990'000));
    Backlog usual{workload};
    workload.oversized_after = 99;
    Backlog mixed{workload};
    mixed.topic_config = {{"max.message.bytes", "10000"}};
    compare(settings, "bad-share", "msg/s", [&] { return mixed.drain(); },
            {{{"drain", [&] { return usual.drain(); }}, {0.1}}});
}

void old_snapshot(const Settings& settings) {
    Backlog backlog{{settings.scaled(1'000'000)}};
    const auto hindered = [&] {
        auto snapshot = backlog.postgres().session();
        snapshot("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM @.state");
        auto write = backlog.postgres().session();
        write("BEGIN; SELECT pg_current_xact_id()");
        return backlog.drain();
    };
    compare(settings, "old-snapshot", "msg/s", hindered, {{{"drain", [&] { return backlog.drain(); }}, {0.9}}});
}

void big_backlog(const Settings& settings) {
    Backlog usual{{settings.scaled(1'000'000)}};
    Backlog big{{settings.scaled(10'000'000)}};
    compare(settings, "big-backlog", "msg/s", [&] { return big.drain(); },
            {{{"drain", [&] { return usual.drain(); }}, {0.9}}});
    report(settings, "big-memory", "MB", big.peak_megabytes(), "limit", 64, {1, true});
}

}  // namespace bench
