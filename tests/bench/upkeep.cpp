// What the relay does beside its main job: purging, releasing held messages, and nothing at all.

#include "backlog.hpp"
#include "benchmarks.hpp"

#include <outbox/kafka.hpp>
#include <outbox/outbox.hpp>
#include <outbox/testing/eventually.hpp>

namespace bench {
namespace {

double purge_log(const Workload& workload) {
    Backlog backlog{workload};
    const auto store = backlog.store().connect();
    const std::array finished{outbox::NewReader{{.id = 1, .route = "r", .kind = "kafka", .patterns = {"*"}},
                                                {store->read_stats({}).last_position}}};
    store->swap_readers(store->read_catalog({}), finished, {}, {});
    const auto start = std::chrono::steady_clock::now();
    if (outbox::detail::purge(*store, {}, {}) != workload.count) throw std::runtime_error{"rows were left"};
    return static_cast<double>(workload.count) / seconds_since(start);
}

/// The topic is missing until every message is in the held set.
double release_held(const Workload& workload) {
    Backlog backlog{workload};
    auto environment = support::environment_of(backlog.store());
    environment["OUTBOX_KAFKA_SETTINGS"] = R"({"allow.auto.create.topics": false})";
    const support::Process relay{{"outboxctl", "relay"}, environment};
    const auto all_held = [&] {
        std::this_thread::sleep_for(std::chrono::milliseconds{300});
        return backlog.postgres().sql("SELECT count(*) FROM @.held") == std::to_string(workload.count);
    };
    if (!outbox::testing::eventually(all_held, std::chrono::minutes{5}))
        throw std::runtime_error{"not held: " + relay.output()};
    backlog.postgres().sql("VACUUM ANALYZE @.held, @.lanes");
    backlog.postgres().sql("CHECKPOINT");
    Sink sink{backlog.topic()};
    sink.await(workload.count);
    return sink.check(workload.count);
}

}  // namespace

void purge(const Settings& settings) {
    const Workload workload{settings.scaled(1'000'000)};
    Backlog usual{workload};
    compare(settings, "purge", "rows/s", [&] { return purge_log(workload); },
            {{{"drain", [&] { return usual.drain(); }}, {1}}});
}

void held_drain(const Settings& settings) {
    Backlog usual{{settings.scaled(1'000'000)}};
    compare(settings, "held-drain", "msg/s", [&] { return release_held({settings.scaled(100'000)}); },
            {{{"drain", [&] { return usual.drain(); }}, {0.25}}});
}

void idle(const Settings& settings) {
    for (const std::string kind : {"postgres", "redis"}) {
        const auto store = support::make_store(kind);
        outbox::Outbox box{store->connect()};
        box.add_route("kafka",
                      std::make_shared<outbox::KafkaPublisher>(outbox::KafkaOptions{.brokers = support::brokers()}));
        box.start();
        std::this_thread::sleep_for(std::chrono::seconds{3});
        const auto used = std::clock();
        const auto start = std::chrono::steady_clock::now();
        std::this_thread::sleep_for(std::chrono::seconds{10});
        report(settings, "idle-" + kind, "% core",
               100.0 * static_cast<double>(std::clock() - used) / CLOCKS_PER_SEC / seconds_since(start), "limit", 1,
               {1, true});
    }
}

}  // namespace bench
