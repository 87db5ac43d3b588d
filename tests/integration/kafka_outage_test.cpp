// From a real store to a real broker that goes away.

#include "kafka_fixture.hpp"

#include <csignal>

using namespace support;

TEST_CASE_METHOD(KafkaFixture, "kafka: a broker outage costs no attempts and no messages, and heals unaided",
                 "[outage]") {
    const RouteOptions route{.max_attempts = 3};
    const OutboxOptions ticking{.poller = {.interval = 100ms}};
    // Three outboxes share the outage: one whose relay is killed, one with many messages, one with a single message.
    const auto busy_store = same_kind_as(*store);
    const auto quiet_store = same_kind_as(*store);
    auto doomed = relay();
    const Instance busy{busy_store->connect(), kafka(), route, ticking};
    auto broker = Server::shared("kafka");
    broker.stop();
    const Instance quiet{quiet_store->connect(), kafka(), route, ticking};

    store->commit(messages(topic, "killed", numbers(0, 100)));
    busy_store->commit(messages(topic, "busy", numbers(0, 100)));
    quiet_store->commit(messages(topic, "quiet", {"0"}));
    const auto fifty_ticks = std::chrono::steady_clock::now() + 5s;
    REQUIRE(eventually([&] { return busy.seen->opened >= 2 && quiet.seen->opened >= 1; }, 60s));
    CHECK(quiet.complains_of("unavailable"));
    std::this_thread::sleep_until(fifty_ticks);
    doomed.signal(SIGKILL);
    doomed.wait();

    broker.start();
    const auto successor = relay();
    REQUIRE(reader.reaches(201));
    CHECK(reader.firsts("killed") == numbers(0, 100));
    CHECK(reader.firsts("busy") == numbers(0, 100));
    for (const auto* app : {&busy, &quiet}) {
        CHECK(eventually([&] { return app->box.breaker("r").state() == BreakerState::closed; }));
        CHECK(app->recovers());
        CHECK(app->seen->dead + app->seen->retried == 0);
    }
}

TEST_CASE_METHOD(KafkaFixture, "kafka: one key stays in order through a broker frozen past every timeout", "[outage]") {
    const KafkaOptions impatient{
        .brokers = brokers(),
        .settings = {{"request.timeout.ms", "500"}, {"socket.timeout.ms", "1000"}, {"batch.num.messages", "2"}},
        .topic_timeout = 2s};
    const Instance app{store->connect(),
                       std::make_shared<KafkaPublisher>(impatient),
                       {.max_attempts = 1},
                       {.breaker = {.stall_timeout = 3s, .open_time = 500ms}}};
    store->commit(messages(topic, "k", numbers(0, 10)));
    REQUIRE(reader.reaches(10));
    auto broker = Server::shared("kafka");
    broker.freeze();
    store->commit(messages(topic, "k", numbers(10, 1000)));
    REQUIRE(eventually([&] { return app.seen->opened >= 2; }));
    broker.thaw();
    REQUIRE(reader.reaches(1000));
    CHECK(reader.firsts() == numbers(0, 1000));
    CHECK(app.seen->dead == 0);
}

TEST_CASE_METHOD(KafkaFixture, "kafka: with a server black-holed and work in flight, stop is on time and loses nothing",
                 "[alone]") {
    const bool broker_is_gone = GENERATE(true, false);
    auto server = Server::shared(broker_is_gone ? "kafka" : kind_of(*store));
    auto app = std::make_unique<Instance>(store->connect(), kafka());
    store->commit(messages(topic, "k", {"0"}));
    REQUIRE(reader.reaches(1));
    if (broker_is_gone) server.freeze();
    store->commit(messages(topic, "k", numbers(1, 50'000)));
    if (!broker_is_gone) server.freeze();
    StopResult result;
    CHECK(timed([&] { result = app->box.stop(2s); }) < 2200ms);
    CHECK(result.clean());
    CHECK(timed([&] { app.reset(); }) < 1s);
    server.thaw();

    const Instance successor{store->connect(), kafka()};
    REQUIRE(reader.reaches(50'000));
    CHECK(reader.firsts() == numbers(0, 50'000));
}

TEST_CASE("kafka: a topic that lacks a leader or replicas is parked, and arrives later", "[slow]") {
    Server cluster{"kafka", {"3", "default.replication.factor=1"}};
    const auto servers = loopback(cluster.port("1/port"));
    KafkaAdmin admin{servers};
    const auto leaderless = admin.create_topic({{"min.insync.replicas", "1"}}, 12, {}, 1);
    const auto strict = admin.create_topic({{"min.insync.replicas", "3"}}, 12, {}, 3);
    const auto healthy = admin.create_topic({}, 12, {}, 3);
    const auto fenced_leaderless = admin.create_topic({{"cleanup.policy", "compact"}, {"min.insync.replicas", "1"}});
    const auto fenced_healthy = admin.create_topic({{"cleanup.policy", "compact"}}, 12, {}, 3);
    const auto parks = [](const Instance& app, const std::string& topic) {
        return app.complaints().find("parked topic \"" + topic) != std::string::npos;
    };
    TopicReader reader{healthy, 12, servers};
    MemoryStore once_store;
    const Instance once{once_store.connect(), kafka({}, servers), {.exactly_once = true}};
    once_store.commit(messages(healthy, "once", {"0"}));
    REQUIRE(reader.reaches(1));
    CHECK(admin.replicas(KafkaOptions{}.transactions_topic) == 3);
    MemoryStore fenced_store;
    const Instance fenced{fenced_store.connect(), kafka({}, servers)};
    fenced_store.commit({{fenced_leaderless, "k", "first"}, {fenced_healthy, "k", "first"}});
    REQUIRE(eventually([&] { return fenced.seen->delivered == 2; }, 60s));
    cluster.tell("stop", "3");

    // A backlog that fills the relay's memory, a trickle that never does, and a transaction that cannot commit.
    MemoryStore full_store;
    full_store.commit(keyed(leaderless, numbers(0, 2000)));
    full_store.commit(messages(healthy, "full", {"x"}));
    const Instance full{full_store.connect(), kafka({}, servers), {}, {.relay = {.in_flight_bytes = 50'000}}};
    MemoryStore trickle_store;
    const Instance trickle{trickle_store.connect(), kafka({}, servers)};
    once_store.commit(messages(strict, "k", {"x"}));
    fenced_store.commit(keyed(fenced_leaderless, numbers(0, 200)));
    int trickled = 0;
    REQUIRE(eventually(
        [&] {
            trickle_store.commit(keyed(leaderless, {std::to_string(trickled++)}));
            return parks(trickle, leaderless);
        },
        90s));
    REQUIRE(eventually([&] { return parks(full, leaderless) && parks(once, strict); }, 90s));
    REQUIRE(reader.reaches(2));
    REQUIRE(eventually([&] { return parks(fenced, fenced_leaderless); }, 90s));
    fenced_store.commit({{fenced_healthy, "k", "second"}, {healthy, "fenced", "x"}});
    CHECK(TopicReader{fenced_healthy, 12, servers}.reaches(2));
    REQUIRE(reader.reaches(3));
    // Kafka cannot end a transaction that has touched such a partition, so this one has to wait for the broker.
    once_store.commit(messages(healthy, "once", {"1"}));
    CHECK(full.seen->opened + full.seen->dead + trickle.seen->dead + once.seen->dead == 0);

    cluster.start();
    CHECK(TopicReader{leaderless, 12, servers}.reaches(2000 + static_cast<std::size_t>(trickled)));
    CHECK(TopicReader{strict, 12, servers}.reaches(1, 90));
    CHECK(TopicReader{fenced_leaderless, 12, servers}.reaches(201, 90));
    CHECK(reader.reaches(4));
}

TEST_CASE("kafka: a producer that is kept through an outage outlasts an answer that lists no brokers", "[proxied]") {
    const auto store = make_store("memory");
    const auto topic = KafkaAdmin{}.create_topic({}, 1);
    TopicReader reader{topic, 1};
    ProxiedBroker broker;
    Outbox box{store->connect(), slowing_metadata()};
    box.add_route("r", kafka({{"debug", "metadata"}}, broker.address), {.max_attempts = 1});
    box.start();
    const auto first = store->commit(messages(topic, "k", {"0"})).front();
    REQUIRE(eventually([&] { return box.find(first).value().routes.at(0).state == MessageState::delivered; }));
    broker.proxy.hold();
    store->commit(messages(topic, "k", {"1"}));
    REQUIRE(eventually([&] { return broker.proxy.held() > 0; }));
    REQUIRE(broker.deny_that_it_exists());
    store->commit(messages(topic, "k", {"2"}));
    REQUIRE(reader.reaches(3));
    CHECK(reader.firsts() == numbers(0, 3));
}
