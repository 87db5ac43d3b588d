#include "kafka_fixture.hpp"
#include "support/proxy.hpp"

#include <pqxx/connection>

#include <csignal>
#include <future>
#include <list>

using namespace support;

TEST_CASE("postgres: 16 processes start at once on an empty database, and one restarts during a backup") {
    const PostgresStore store{variable("OUTBOX_POSTGRES_URL"), false};
    const Strings command{"outboxctl", "relay"};
    std::list<Process> relays;
    for (int i = 0; i < 16; ++i) relays.emplace_back(command, store.environment());
    for (const auto& relay : relays) REQUIRE(starts(relay));
    CHECK(store.sql("SELECT count(*) FROM @.readers") == "1");

    // What pg_dump holds, and an open writer besides.
    auto backup = store.session();
    backup(
        "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM @.positions, @.wake, @.barrier;"
        "LOCK @.state, @.log, @.dedup, @.readers, @.candidates, @.held, @.lanes IN ACCESS SHARE MODE;"
        "SELECT @.enqueue_text('t', 'k', 'never')");
    for (auto& relay : relays) relay.signal(SIGTERM);
    for (auto& relay : relays) CHECK(relay.wait() == 0);
    const Process restarted{command, store.environment()};
    CHECK(starts(restarted));
    CHECK_THAT(restarted.output(), ContainsSubstring("runs here") && !ContainsSubstring("error"));
}

TEST_CASE("postgres: the printed migration and grants are all that each role needs") {
    PostgresStore store{variable("OUTBOX_POSTGRES_URL"), false};
    store.options.migrate = false;
    CHECK_THROWS_WITH(store.connect()->prepare({}), ContainsSubstring("migrate is off"));
    const auto name = unique_name("role");
    const Strings roles{name + " \"w\"", name + "_r", name + "_o"};
    auto admin = store.session();
    for (const auto& role : roles) admin("CREATE ROLE " + admin.connection().quote_name(role) + " LOGIN PASSWORD 'pw'");
    const auto script =
        run({"outboxctl", "migrate", "--print", "--writer", roles[0], "--relay", roles[1], "--operator", roles[2]},
            store.environment());
    run({"psql", "--quiet", "--single-transaction", "--set=ON_ERROR_STOP=1", "--file=-", store.options.url}, {},
        script);
    const auto log_in = [&](const std::string& role) {
        store.options.url =
            util::cat("host=127.0.0.1 dbname=postgres password=pw port=", Server::shared("postgres").port(), " user='",
                      role, "'");
    };

    log_in(roles[1]);
    const auto publisher = std::make_shared<RecordingPublisher>();
    publisher->script(failing("bad", Outcome::rejected));
    const Instance app{
        store.connect(),
        publisher,
        {},
        {.purger = {.interval = 20ms, .retention = 0s}, .retention = {.interval = 20ms}, .repair = {.interval = 20ms}}};
    log_in(roles[0]);
    store.commit({{"t", "k", "bad"}, {.topic = "t", .key = "k", .dedup_key = "d"}});
    store.session().enqueue("t", "k", "x", "lock_key => true");
    CHECK_THROWS_WITH(store.sql("SELECT payload FROM @.log"), ContainsSubstring("permission denied"));
    REQUIRE(app.has_dead(1));
    log_in(roles[2]);
    CHECK(DeadLetters{store.connect()}.discard({}) == 1);
    CHECK_THROWS_WITH(store.sql("UPDATE @.log SET payload = NULL"), ContainsSubstring("permission denied"));
    CHECK(arrives(*publisher, 2));
    CHECK(eventually([&] { return app.seen->purged == 3; }));
    CHECK(app.recovers());
    CHECK_FALSE(app.seen->logged("permission"));
}

TEST_CASE("postgres: a newer schema is refused only if it says that this release is too old") {
    PostgresStore store;
    store.sql("UPDATE @.state SET version = 99");
    CHECK_NOTHROW(store.connect()->prepare({}));
    store.sql("UPDATE @.state SET oldest_release = '{0,10,0}'");
    CHECK_THROWS_WITH(store.connect()->prepare({}), ContainsSubstring("needs outbox 0.10.0 or later"));
}

TEST_CASE("postgres: each durability finding refuses the start unless waived, and degrades health later") {
    const Server server{"postgres"};
    const std::vector<std::array<std::string, 3>> cases{
        {"unlogged", "ALTER TABLE @.log SET UNLOGGED", "ALTER TABLE @.log SET LOGGED"},
        {"sequence_cache", "ALTER SEQUENCE @.positions CACHE 20", "ALTER SEQUENCE @.positions CACHE 1"},
        {"fsync", "ALTER SYSTEM SET fsync = off", "ALTER SYSTEM RESET fsync"},
        {"full_page_writes", "ALTER SYSTEM SET full_page_writes = off", "ALTER SYSTEM RESET full_page_writes"}};
    PostgresStore store{postgres_url(server.port())};
    Instance running{store.connect(), {.durability = {.interval = 20ms}}};
    running.box.start();
    for (const auto& [check, spoil, mend] : cases) {
        for (const auto& statement : {spoil, std::string{"SELECT pg_reload_conf()"}}) store.sql(statement);
        REQUIRE(running.complains_of('"' + check + "\" in durability.waive"));
        if (spoil.starts_with("ALTER SYSTEM"))
            CHECK_THAT(running.complaints(), ContainsSubstring("A waiver is safe where"));
        CHECK_THROWS_AS(Instance{store.connect()}.box.start(), DurabilityError);
        CHECK_NOTHROW(Instance(store.connect(), {.durability = {.waive = {check}}}).box.start());
        for (const auto& statement : {mend, std::string{"SELECT pg_reload_conf()"}}) store.sql(statement);
        REQUIRE(running.recovers());
    }
    CHECK(running.seen->violations >= 4);
}

TEST_CASE("postgres: the credential provider is asked on every connect, so a password can rotate") {
    PostgresStore store;
    const auto role = unique_name("role");
    store.sql("CREATE ROLE " + role + " SUPERUSER LOGIN PASSWORD 'first-secret'");
    util::Guarded<std::string> password;
    password.set("first-secret");
    store.options.credentials = [&] { return Credentials{role, password.get()}; };
    const auto publisher = std::make_shared<RecordingPublisher>();
    const Instance app{store.connect(), publisher};
    store.sql("ALTER ROLE " + role + " PASSWORD 'second-secret'");
    store.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '" + role + "'");
    CHECK(app.complains_of("password authentication failed"));
    CHECK(eventually([&] { return app.box.health().status == Health::Status::down; }));
    store.commit(messages("t", "k", {"x"}));
    password.set("second-secret");
    CHECK(arrives(*publisher, 1));
    CHECK(app.recovers());
    CHECK_FALSE(app.seen->logged("secret"));
}

TEST_CASE("postgres: a silent host is given up for the next, and a stop cancels a start that waits for one") {
    PostgresStore store;
    const int port = Server::shared("postgres").port();
    Proxy silent{port};
    silent.black_hole(true);
    SECTION("the next host") {
        store.options.url = "postgresql://postgres@" + loopback(silent.port()) + "," + loopback(port) + "/postgres";
        store.options.connect_timeout = 2s;
        CHECK_NOTHROW(Instance{store.connect()}.box.start());
    }
    SECTION("no next host") {
        store.options.url = "postgresql://postgres@" + loopback(silent.port()) + "," + loopback(silent.port());
        store.options.connect_timeout = 100ms;
        CHECK_THROWS_WITH(store.connect()->prepare({}), ContainsSubstring("connect_timeout"));
    }
    SECTION("a stop") {
        store.options.url = postgres_url(silent.port());
        store.options.connect_timeout = 1h;
        std::atomic<bool> connecting = false;
        store.options.credentials = [&] {
            connecting = true;
            return Credentials{};
        };
        Instance app{store.connect()};
        auto started = std::async(std::launch::async, [&] { app.box.start(); });
        CHECK(eventually([&] { return connecting.load(); }));
        CHECK(started.wait_for(200ms) == std::future_status::timeout);
        CHECK(app.box.stop(5s).clean());
        CHECK_THROWS_AS(started.get(), Error);
    }
}

TEST_CASE("outboxctl: migrate and relay run from the environment, and SIGTERM stops the relay cleanly") {
    PostgresStore store{variable("OUTBOX_POSTGRES_URL"), false};
    run({"outboxctl", "migrate"}, store.environment());
    const auto topic = unique_name();
    store.session().enqueue(topic, "k", "the broker creates this topic");
    Process relay{{"outboxctl", "relay"}, store.environment()};
    REQUIRE(eventually(
        [&] { return store.sql("SELECT max(high_water) = 1 AND max(open::text) = '\\x' FROM @.readers") == "t"; }));
    CHECK(TopicReader{topic}.reaches(1));
    relay.signal(SIGTERM);
    CHECK(relay.wait() == 0);
    CHECK_THAT(relay.output(), ContainsSubstring("stopped"));
    CHECK(store.sql("SELECT route || ' ' || patterns::text || ' ' || coalesce(owner, 'free') FROM @.readers") ==
          "kafka {*} free");
}

TEST_CASE("outboxctl: a mistake gets one clear line and a failing exit code") {
    const auto fails = [](const Strings& command, const Environment& environment, int code, const std::string& why) {
        Process process{command, environment};
        CHECK(process.wait() == code);
        CHECK_THAT(process.output(), ContainsSubstring(why) && !ContainsSubstring("hunter2"));
    };
    fails({"outboxctl"}, {}, 2, "subcommand");
    fails({"outboxctl", "relay"}, {{"OUTBOX_POSTGRES_URL", ""}}, 2, "OUTBOX_POSTGRES_URL is not set");
    fails({"outboxctl", "relay"}, {{"OUTBOX_KAFKA_BROKERS", ""}}, 2, "OUTBOX_KAFKA_BROKERS is not set");
    fails({"outboxctl", "relay"}, {{"OUTBOX_BACKEND", "mysql"}}, 2, "OUTBOX_BACKEND");
    const auto url = postgres_url(Server::shared("postgres").port(), "nobody:hunter2");
    fails({"outboxctl", "relay"}, {{"OUTBOX_POSTGRES_URL", url}}, 1, "authentication failed");
}
