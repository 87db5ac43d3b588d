// Stores that go back in time, and transactions that stay open.

#include "kafka_fixture.hpp"
#include "support/proxy.hpp"

using namespace support;

TEST_CASE("postgres: a dump with messages pending and held restores into a new cluster") {
    const RouteOptions route{.exactly_once = GENERATE(false, true)};
    const bool sequence_is_lost = GENERATE(false, true);
    KafkaAdmin admin;
    const auto topic = admin.create_topic({{"max.message.bytes", "50000"}});
    auto expected = numbers(0, 301);
    expected[90] = std::string(60'000, 'x');
    const auto part = [&](int first, int end) {
        return messages(topic, "k", {expected.begin() + first, expected.begin() + end});
    };
    PostgresStore old;
    {
        const Instance app{old.connect(), kafka(), route};
        old.commit(part(0, 100));
        REQUIRE(app.has_dead(1));
    }
    old.commit(part(100, 300));
    const auto dump = run({"pg_dump", "--schema", old.options.schema, old.options.url});

    const Server server{"postgres"};
    PostgresStore restored{postgres_url(server.port()), false};
    restored.options.schema = old.options.schema;
    run({"psql", "--quiet", "--set=ON_ERROR_STOP=1", "--file=-", restored.options.url}, {}, dump);
    if (sequence_is_lost) restored.sql("ALTER SEQUENCE @.positions RESTART");
    admin.configure(topic, "max.message.bytes", "100000");
    const Instance app{restored.connect(), kafka(), route};
    restored.commit(part(300, 301));
    CHECK(app.box.dead_letters().replay({}) == 1);
    TopicReader reader{topic};
    REQUIRE(reader.reaches(expected.size()));
    CHECK(reader.firsts() == expected);
    if (route.exactly_once) CHECK(reader.records().size() == expected.size());
}

TEST_CASE("postgres: when a lagging standby is promoted behind a pooler, all that it has arrives") {
    const RouteOptions route{.exactly_once = GENERATE(false, true)};
    const auto topic = KafkaAdmin{}.create_topic();
    TopicReader reader{topic};
    Server primary{"postgres"};
    PostgresStore store{postgres_url(primary.port())};
    Proxy address{primary.port()};
    const Server pooler{"pgbouncer", {std::to_string(address.port())}};
    store.options.url = postgres_url(pooler.port());
    // The lease outlasts the failover, so the relay has only the timeline to go by.
    const Instance app{store.connect(), kafka(), route, {.lease = {.ttl = 12s}, .poller = {.interval = 100ms}}};
    store.commit(messages(topic, "k", numbers(0, 100)));
    REQUIRE(reader.reaches(100));

    const Server standby{"standby", {primary.folder()}};
    Sql direct{postgres_url(standby.port()), store.options.schema};
    direct("ALTER SYSTEM SET primary_conninfo = ''");
    direct("SELECT pg_reload_conf()");
    REQUIRE(eventually([&] { return direct("SELECT count(*) FROM pg_stat_wal_receiver") == "0"; }));
    store.commit(messages(topic, "forgotten", numbers(0, 500)));
    REQUIRE(reader.reaches(600));

    // The new primary issues the forgotten positions again.
    direct("SELECT pg_promote()");
    direct("SELECT @.enqueue_text('" + topic + "', 'k', n::text) FROM generate_series(100, 199) AS n");
    REQUIRE(std::stoi(direct("SELECT max(position) FROM @.log")) < 600);
    address.retarget(standby.port());
    primary.crash();
    REQUIRE(reader.reaches(700));
    CHECK(reader.firsts("k") == numbers(0, 200));
}

TEST_CASE("postgres: with a snapshot, a write and an enqueue held open, 1,000,000 pass with no extra work", "[alone]") {
    PostgresStore store;
    KafkaAdmin admin;
    const auto topic = admin.create_topic();
    auto snapshot = store.session();
    snapshot("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM @.state");
    auto write = store.session();
    write("BEGIN; SELECT pg_current_xact_id()");
    auto idle = store.session();
    idle("BEGIN");
    idle.enqueue(topic, "idle", "x");
    // One position in twenty is taken and never used, which is all that a rollback leaves.
    store.sql(
        "INSERT INTO @.log (position, id, topic, key) SELECT nextval('@.positions') + "
        "CASE WHEN n % 20 = 0 THEN 0 * nextval('@.positions') ELSE 0 END, gen_random_uuid(), '" +
        topic + "', int4send(n % 10000) FROM generate_series(1, 1000000) AS n");
    {
        const Process relay{{"outboxctl", "relay"}, store.environment()};
        REQUIRE(eventually([&] { return admin.size(topic) >= 1'000'000; }, 2min));
        idle("COMMIT");
        REQUIRE(eventually([&] { return store.sql("SELECT length(open) FROM @.readers") == "0"; }));
        CHECK(admin.size(topic) == 1'000'001);
    }
    // Probing each of the 50,000 gaps in every read would make some 12,000,000.
    const auto probes = [&] {
        return std::stoll(store.sql("SELECT idx_scan FROM pg_stat_user_tables WHERE relid = '@.log'::regclass"));
    };
    REQUIRE(eventually([&] { return probes() > 50'000; }));
    CHECK(probes() < 1'500'000);
    snapshot("COMMIT");
    admin.delete_topic(topic);
}
