// Expiry, where it depends on a server.

#include "tool_fixture.hpp"

#include <outbox/spi/blocking_session.hpp>

using namespace support;

TEST_CASE("expiry: SQL can set it, and its first use shuts release 0.1 out") {
    const auto store = each_real_store();
    const auto released_runs = [&] {
        Process tool{{variable("OUTBOX_RELEASED_TOOL"), "route", "list"}, environment_of(*store)};
        return tool.wait() == 0;
    };
    store->commit({{"t", "k", "plain"}});
    CHECK(released_runs());
    store->commit({{.topic = "t", .expires = 0s}});
    CHECK_FALSE(released_runs());

    const auto* postgres = dynamic_cast<PostgresStore*>(store.get());
    if (postgres == nullptr) return;
    auto sql = postgres->session();
    sql.enqueue("t", "k", "old", "expires_at => now() - interval '1 hour'");
    sql.enqueue("t", "k", "old", "expires_in => '0'");
    sql.enqueue("t", "k", "fresh", "headers => ARRAY['h', 'v'], expires_in => '1 hour'");
    CHECK_THROWS_WITH(sql.enqueue("t", "k", "", "expires_in => '1s', expires_at => now()"),
                      ContainsSubstring("not both"));
    const auto publisher = std::make_shared<RecordingPublisher>();
    const Instance app{store->connect(), publisher};
    REQUIRE(arrives(*publisher, 2));
    CHECK(publisher->deliveries().at(1).message == Message{"t", "k", "fresh", {{"h", "v"}}});
}

TEST_CASE("expiry: its first use waits for no lock and fails no transaction") {
    const PostgresStore store;
    auto first = store.session();
    auto second = store.session();
    first("BEGIN");
    second("BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL statement_timeout = '20s'; SELECT 1");
    first.enqueue("t", "k", "x", "expires_in => '1 hour'");
    CHECK_NOTHROW(second.enqueue("t", "k", "x", "expires_in => '1 hour'"));
    first("COMMIT");
    CHECK_NOTHROW(second.enqueue("t", "k", "x", "expires_in => '1 hour'"));
    second("COMMIT");
    CHECK(store.sql("SELECT oldest_release FROM @.state") == "{0,2,0}");
}

TEST_CASE("expiry: a message that expires during a broker outage is not sent when the broker is back", "[proxied]") {
    KafkaFixture f;
    ProxiedBroker broker;
    const Instance app{
        f.store->connect(), kafka({}, broker.address), {}, {.breaker = {.stall_timeout = 1s, .open_time = 200ms}}};
    // With a connection, the record waits in the producer. Without one, it waits for the topic's configuration.
    if (GENERATE(true, false)) {
        f.store->commit({{f.topic, "warm"}});
        REQUIRE(eventually([&] { return app.seen->delivered == 1; }));
    }
    broker.proxy.black_hole(true);
    f.store->commit({{.topic = f.topic, .key = "k", .payload = "code", .expires = 500ms}, {f.topic, "k", "next"}});
    REQUIRE(eventually([&] { return app.seen->expired == 1; }));
    broker.proxy.silence();
    broker.proxy.cut();
    broker.proxy.black_hole(false);
    REQUIRE(eventually([&] { return !f.reader.firsts("k").empty(); }, 60s));
    CHECK(f.reader.firsts("k") == Strings{"next"});
}

TEST_CASE("expiry: a message is not sent late if the store also fails during the broker's outage", "[proxied]") {
    PostgresStore store;
    const auto topic = KafkaAdmin{}.create_topic();
    ProxiedBroker broker;
    const Instance app{store.connect(), kafka({}, broker.address), {}, {.breaker = {.stall_timeout = 1min}}};
    store.commit({{topic, "warm"}});
    REQUIRE(eventually([&] { return app.seen->delivered == 1; }));
    broker.proxy.black_hole(true);
    const auto code = store.commit({{.topic = topic, .key = "k", .payload = "code", .expires = 3s}}).at(0);
    REQUIRE(eventually([&] { return store.connect()->read_catalog({}).high_water() == 2; }));
    store.sql("ALTER TABLE @.readers ADD CONSTRAINT fails CHECK (high_water < 3)");
    store.commit({{topic, "k", "next"}});
    REQUIRE(eventually([&] { return app.seen->logged("fails"); }));
    store.sql("ALTER TABLE @.readers DROP CONSTRAINT fails");
    REQUIRE(eventually([&] { return app.seen->expired == 1; }));
    CHECK(app.box.history().list({.id = code}).size() == 1);
}

TEST_CASE("expiry: a session whose client blocks sends only what has not expired meanwhile") {
    std::atomic<TimePoint> now{};
    Journal sent;
    spi::BlockingSession session{{.wake = [] {}, .now = [&] { return now.load(); }}, 2, [&](auto batch, const auto&) {
                                     for (const auto* entry : batch) sent.note(entry->payload.value());
                                     now = TimePoint{1min};
                                     return Result{};
                                 }};
    const std::array entries{Entry{.payload = "1", .expires_at = TimePoint{1s}}, Entry{.payload = "2"},
                             Entry{.payload = "3", .expires_at = TimePoint{1s}}, Entry{.payload = "4"}};
    session.submit(entries);
    std::map<std::string_view, Outcome> outcomes;
    REQUIRE(eventually([&] {
        for (const auto& result : session.poll()) outcomes[result.entry->payload.value()] = result.outcome;
        return outcomes.size() == 4;
    }));
    CHECK(sent.lines() == Strings{"1", "2", "4"});
    CHECK(outcomes.at("3") == Outcome::expired);
}

TEST_CASE("expiry: a Kafka session sends no record that has expired in its queue, and the lane goes on") {
    const auto topic = KafkaAdmin{}.create_topic({{"cleanup.policy", GENERATE("delete", "compact")}});
    const auto seen = std::make_shared<Witness>();
    Logger logger{witnessed(seen).logger, std::make_shared<Clock>()};
    std::vector<Entry> entries;
    for (const auto* payload : {"old", "1", "2", "old", "old", "3"}) {
        entries.push_back({.position = std::ssize(entries) + 1,
                           .id = Uuid::generate(),
                           .topic = topic,
                           .key = "k",
                           .payload = payload,
                           .lane = 1,
                           .expires_at = payload[0] == 'o' ? TimePoint{} : never});
    }
    const auto session = kafka()->open({.reader = {.id = 1, .route = unique_name()}, .wake = [] {}, .logger = &logger});
    session->submit(entries);
    std::vector<bool> expired;
    REQUIRE(eventually([&] {
        for (const auto& result : session->poll()) expired.push_back(result.outcome == Outcome::expired);
        return expired.size() == entries.size();
    }));
    CHECK(expired == std::vector{true, false, false, true, true, false});
    TopicReader reader{topic};
    session->commit_staged();
    REQUIRE(eventually([&] { return session->poll().empty() && reader.firsts().size() >= 3; }));
    CHECK(reader.firsts() == Strings{"1", "2", "3"});
}
