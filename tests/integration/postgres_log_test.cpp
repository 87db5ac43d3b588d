// The rules that make a cursor safe on PostgreSQL.

#include "support/fixtures.hpp"
#include "support/proxy.hpp"
#include "support/server.hpp"

#include <future>
#include <random>

using namespace support;

namespace {

/// Follows the log as a relay would, without one.
struct Follower {
    /// To the end of the log.
    void read() {
        for (bool more = true; more;) {
            const auto page = backend->read(cursor, {.messages = 500}, {});
            for (const auto& entry : page.entries) seen.emplace_back(entry.payload.value_or(""));
            cursor.pass(page.covered());
            more = page.truncated;
        }
    }

    /// Reads on while the backend samples the writers often enough to call one idle, and to act on that. So any proof,
    /// right or wrong, has been made. False if sampling stops, as it does when no gap is open.
    [[nodiscard]] bool outlasts_proofs(const PostgresStore& store) {
        auto sql = store.session();
        for (int samples = 0; samples < 14; ++samples) {
            // Only a sample raises `passed` over a position that no cursor has reached.
            const auto is_passed = "SELECT last_value >= " + sql("SELECT nextval('@.positions')") + " FROM @.passed";
            if (!eventually([&] { return read(), sql(is_passed) == "t"; })) return false;
        }
        return true;
    }

    bool settles() {
        return eventually([&] { return read(), cursor.open.empty(); });
    }

    std::shared_ptr<OutboxBackend> backend;
    Cursor cursor{};
    Strings seen{};
};

struct TwoSessionsFixture {
    PostgresStore store;
    Sql one = store.session();
    Sql two = store.session();
    std::shared_ptr<RecordingPublisher> publisher = std::make_shared<RecordingPublisher>();
};

}  // namespace

TEST_CASE_METHOD(TwoSessionsFixture, "postgres: what is rolled back to a savepoint never arrives, and the rest does") {
    const Instance app{store.connect(), publisher};
    one("BEGIN; SAVEPOINT s");
    one.enqueue("t", "a", "undone");
    two.enqueue("t", "b", "quick");
    REQUIRE(arrives(*publisher, 1));
    one("ROLLBACK TO s");
    one.enqueue("t", "a", "kept");
    two.enqueue("t", "b", "quick too");
    REQUIRE(arrives(*publisher, 2));
    one("COMMIT");
    REQUIRE(arrives(*publisher, 3));
    CHECK(publisher->payloads() == Strings{"quick", "quick too", "kept"});
    CHECK(eventually([&] { return store.sql("SELECT open = '' AND high_water = 4 FROM @.readers") == "t"; }));
}

TEST_CASE_METHOD(TwoSessionsFixture, "postgres: order follows the key's lock, not the transaction id") {
    one("CREATE TABLE @.rows (k text PRIMARY KEY); INSERT INTO @.rows VALUES ('K')");
    one("BEGIN; INSERT INTO @.rows VALUES ('first write')");
    two("BEGIN; SELECT FROM @.rows WHERE k = 'K' FOR UPDATE; SELECT @.enqueue_text('t', 'K', 'T2'); COMMIT");
    one("SELECT FROM @.rows WHERE k = 'K' FOR UPDATE; SELECT @.enqueue_text('t', 'K', 'T1'); COMMIT");
    const Instance app{store.connect(), publisher};
    REQUIRE(arrives(*publisher, 2));
    CHECK(publisher->payloads() == Strings{"T2", "T1"});
}

TEST_CASE_METHOD(TwoSessionsFixture,
                 "postgres: writers that commit out of order and roll back are read whole and in order") {
    one("CREATE TABLE @.counters (k integer PRIMARY KEY, n integer); INSERT INTO @.counters SELECT generate_series(0, "
        "7), 0");
    const Instance app{store.connect(), publisher, {}, {.relay = {.batch_size = 7}}};
    const auto write = [&](unsigned seed) {
        std::mt19937 random{seed};
        auto sql = store.session();
        for (int i = 0; i < 150; ++i) {
            const auto key = std::to_string(random() % 8);
            sql.enqueue("t", key, sql("BEGIN; UPDATE @.counters SET n = n + 1 WHERE k = " + key + " RETURNING n - 1"));
            sql(util::cat("SELECT pg_sleep(", random() % 4, " / 1000.0);", random() % 10 == 0 ? "ROLLBACK" : "COMMIT"));
        }
    };
    std::array<std::future<void>, 12> writers;
    for (unsigned seed = 0; seed < writers.size(); ++seed)
        writers.at(seed) = std::async(std::launch::async, write, seed);
    for (auto& writer : writers) writer.get();
    const auto total = std::stoul(one("SELECT sum(n) FROM @.counters"));
    REQUIRE(arrives(*publisher, total));
    std::map<std::string, int> next;
    for (const auto& [id, message] : publisher->deliveries()) {
        REQUIRE(message.payload == std::to_string(next[message.key.value()]++));
    }
    CHECK(publisher->deliveries().size() == total);
}

TEST_CASE_METHOD(TwoSessionsFixture, "postgres: a position taken before the log is touched keeps its gap open") {
    Follower follower{store.connect()};
    const auto position = one("BEGIN; SELECT nextval('@.positions')");
    two.enqueue("t", "k", "later");
    REQUIRE(follower.outlasts_proofs(store));
    one("INSERT INTO @.log (position, id, topic, payload) VALUES (" + position +
        ", gen_random_uuid(), 't', 'early'); COMMIT");
    CHECK(follower.settles());
    CHECK(follower.seen == Strings{"later", "early"});
}

TEST_CASE("postgres: a prepared transaction keeps its gap open, also across a restart") {
    Server server{"postgres"};
    PostgresStore store{postgres_url(server.port())};
    Follower follower{store.connect()};
    store.sql("BEGIN; SELECT @.enqueue_text('t', 'k', 'prepared', notify => false); PREPARE TRANSACTION 'p'");
    store.session().enqueue("t", "other", "later");
    REQUIRE(follower.outlasts_proofs(store));
    server.crash();
    server.start();
    REQUIRE(follower.outlasts_proofs(store));
    CHECK(follower.seen == Strings{"later"});
    store.sql("COMMIT PREPARED 'p'");
    CHECK(follower.settles());
    CHECK(follower.seen == Strings{"later", "prepared"});
}

TEST_CASE_METHOD(TwoSessionsFixture,
                 "postgres: gaps pinned by an idle writer are not probed again, and health names it") {
    store.options.long_transaction = 300ms;
    Follower follower{store.connect()};
    const auto pid = one("BEGIN; SELECT @.enqueue_text('t', 'k', 'idle'); SELECT pg_backend_pid()");
    two("INSERT INTO @.log (position, id, topic) SELECT nextval('@.positions') + 0 * nextval('@.positions'), "
        "gen_random_uuid(), 't' FROM generate_series(1, 5000)");
    REQUIRE(follower.outlasts_proofs(store));
    REQUIRE(follower.cursor.open.size() == 5000);
    CHECK(eventually([&] {
        follower.read();
        return util::join(follower.backend->list_troubles()).find("process " + pid) != std::string::npos;
    }));

    // The server reports a session's index scans about once a second, for whole reads. A single read that probed
    // every gap would add 5,000. The first reads do that, and may be reported late.
    std::int64_t reported = 0;
    int small_reports_in_a_row = 0;
    CHECK(eventually([&] {
        follower.read();
        const auto total = std::stoll(two("SELECT idx_scan FROM pg_stat_user_tables WHERE relid = '@.log'::regclass"));
        const auto added = total - std::exchange(reported, total);
        if (added > 0) small_reports_in_a_row = added < 5000 ? small_reports_in_a_row + 1 : 0;
        return small_reports_in_a_row == 2;
    }));

    one("SELECT @.enqueue_text('t', 'k', 'idle too'); COMMIT");
    two.enqueue("t", "k", "next");
    CHECK(follower.settles());
    CHECK(Strings(follower.seen.end() - 3, follower.seen.end()) == Strings{"idle", "idle too", "next"});
}

TEST_CASE_METHOD(TwoSessionsFixture, "postgres: a sequence that was reset fails enqueue until it is repaired") {
    auto app = std::make_unique<Instance>(store.connect(), publisher, RouteOptions{},
                                          OutboxOptions{.purger = {.interval = 10ms, .retention = 0s}});
    store.commit(messages("t", "k", numbers(0, 10)));
    REQUIRE(eventually([&] { return app->seen->purged == 10; }));
    app.reset();
    one(GENERATE("ALTER SEQUENCE @.positions RESTART", "SELECT setval('@.positions', 3)"));
    for (int i = 0; i < 20; ++i) CHECK_THROWS_WITH(one.enqueue("t", "k", "lost"), ContainsSubstring("was reset"));
    CHECK_THROWS_WITH(store.commit(messages("t", "k", {"lost", "too"})), ContainsSubstring("was reset"));

    app = std::make_unique<Instance>(store.connect(), publisher);
    CHECK(app->seen->repaired == 1);
    one.enqueue("t", "k", "10");
    REQUIRE(arrives(*publisher, 11));
    one("ALTER SEQUENCE @.positions RESTART");
    REQUIRE(eventually([&] { return one("SELECT pg_sequence_last_value('@.positions') IS NOT NULL") == "t"; }));
    one.enqueue("t", "k", "11");
    REQUIRE(arrives(*publisher, 12));
    CHECK(publisher->payloads() == numbers(0, 12));
}

TEST_CASE_METHOD(TwoSessionsFixture,
                 "postgres: the sequence's repair waits for writers, and keeps the file that others read") {
    store.commit(messages("t", "k", numbers(0, 10)));
    one("BEGIN; SELECT @.enqueue_text('t', 'k', 'open')");
    const auto file = two("SELECT pg_relation_filenode('@.positions'), setval('@.positions', 3)");
    CHECK_THROWS_WITH(two("SELECT @.repair_sequence()"), ContainsSubstring("lock timeout"));
    one("COMMIT");
    CHECK(two("SELECT @.repair_sequence()") == "t");
    CHECK(two("SELECT nextval('@.positions')") == "12");
    CHECK(two("SELECT pg_relation_filenode('@.positions')") == file);
}

TEST_CASE_METHOD(TwoSessionsFixture, "postgres: a reset fails enqueue even though it follows a check that passed") {
    const auto backend = store.connect();
    store.commit(messages("t", "k", numbers(0, 10)));
    std::string copies;
    for (const std::string name : {"@.positions", "@.checked_position", "@.checked_until"})
        copies += util::cat("SELECT setval('", name, "', ", one("SELECT last_value FROM " + name), ");");
    store.commit(messages("t", "k", numbers(10, 20)));
    one.enqueue("t", "k", "20");
    two("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM @.readers");
    const std::string prolong = "SELECT setval('@.checked_until', 9e15::bigint);";
    const std::string reset = "SELECT setval('@.positions', 20);";
    one(prolong);
    REQUIRE(
        backend->swap_readers(backend->read_catalog({}), std::array{NewReader{{.id = 1, .route = "r"}, {21}}}, {}, {}));
    SECTION("before the cursor moved") { one(reset); }
    SECTION("after the cursor moved") { one("SELECT @.check_append(false);" + prolong + reset); }
    SECTION("in an old snapshot") {
        one("SELECT @.check_append(false);" + reset);
        CHECK_THROWS_WITH(two("SELECT @.check_append(false)"), ContainsSubstring("was reset"));
        one(prolong);
    }
    SECTION("before old copies of all the sequences came back") { one("SELECT pg_sleep(0.05);" + copies); }
    CHECK_THROWS_WITH(one.enqueue("t", "k", "lost"), ContainsSubstring("was reset"));
}

TEST_CASE("postgres: an asynchronous commit that was delivered survives a crash") {
    Server server{"postgres"};
    PostgresStore store{postgres_url(server.port())};
    for (const auto* setting : {"synchronous_commit = off", "wal_writer_delay = '10s'"}) {
        store.sql(std::string{"ALTER SYSTEM SET "} + setting);
    }
    server.stop();
    server.start();
    const auto backend = store.connect();
    for (std::size_t round = 1; round <= 6; ++round) {
        // The move of a due message is such a commit too.
        store.session().enqueue("t", "k", std::to_string(round), round > 4 ? "delay => '0'" : "");
        if (round > 4) REQUIRE(backend->promote({}, {}).moved == 1);
        // A read that its budget ends writes nothing that would flush the log by the way.
        const auto read = backend->read({}, {.messages = round, .bodies = round % 2 == 0}, {}).entries.size();
        server.crash();
        server.start();
        REQUIRE(read == round);
        CHECK(store.sql("SELECT count(*) FROM @.log") == std::to_string(read));
    }
}

TEST_CASE("postgres: nothing learned before a restart is written after it") {
    Server server{"postgres"};
    PostgresStore store{postgres_url(server.port())};
    const auto backend = store.connect();
    REQUIRE(backend->swap_readers(backend->read_catalog({}), std::array{NewReader{{.id = 1, .route = "r"}}}, {}, {}));
    store.session().enqueue("t", "k", "x");
    const auto seen = backend->read_catalog({});
    const auto lease = backend->renew_leases({"me", 1h, {}, {1}}, {}).at(0);
    const auto fence = backend->load(lease, {}).value().fence;
    server.stop();
    server.start();
    CHECK(backend->read({}, {}, {}).timeline != lease.timeline);
    CHECK_FALSE(backend->commit(fence, {{.cursor = {99}}}, {}));
    CHECK_FALSE(backend->load(lease, {}));
    CHECK(backend->erase(seen, {{1, 99}}, {}) == 0);
    CHECK(backend->load(backend->renew_leases({"me", 1h, {}, {1}}, {}).at(0), {}));
}

TEST_CASE_METHOD(TwoSessionsFixture,
                 "postgres: a write that races with a takeover is refused, and a deaf relay blocks none") {
    Proxy proxy{Server::shared("postgres").port()};
    const auto direct = store.connect();
    store.options.url = postgres_url(proxy.port());
    const auto backend = store.connect();
    REQUIRE(backend->swap_readers(backend->read_catalog({}), std::array{NewReader{{.id = 1, .route = "r"}}}, {}, {}));
    const auto fence = backend->load(backend->renew_leases({"old", 1ms, {}, {1}}, {}).at(0), {}).value().fence;
    const std::stop_source give_up;
    const auto commit = [&] { return backend->commit(fence, {{.cursor = {99}}}, give_up.get_token()); };

    SECTION("the takeover is under way when the write starts") {
        const auto pid =
            one("BEGIN; SELECT pg_backend_pid() FROM @.heartbeat('new', '1 hour', '{}', '{1}', '{}', '{}')");
        auto written = std::async(std::launch::async, commit);
        CHECK(eventually([&] {
            return two("SELECT count(*) FROM pg_stat_activity WHERE " + pid + " = ANY (pg_blocking_pids(pid))") != "0";
        }));
        one("COMMIT");
        CHECK_FALSE(written.get());
    }
    SECTION("the writer never hears the answer") {
        proxy.delay(1h);
        auto written = std::async(std::launch::async, commit);
        CHECK(eventually([&] { return two("SELECT high_water FROM @.readers") == "99"; }));
        CHECK(direct->renew_leases({"new", 1h, {}, {1}}, {}).size() == 1);
        std::stop_source{give_up}.request_stop();
        CHECK_THROWS_AS(written.get(), StoreError);
    }
}

TEST_CASE_METHOD(TwoSessionsFixture, "postgres: repair frees a lane whose dead head was deleted by hand") {
    publisher->script(failing("bad", Outcome::rejected));
    const Instance app{store.connect(), publisher, {}, {.repair = {.interval = 100ms}}};
    store.commit(messages("t", "k", {"bad", "next"}));
    REQUIRE(app.has_dead(1));
    one("DELETE FROM @.held WHERE due_at IS NULL");
    CHECK(arrives(*publisher, 1));
    CHECK(eventually([&] { return app.seen->repaired == 1; }));
}

TEST_CASE_METHOD(TwoSessionsFixture, "postgres: a removed route's held messages are cleared away in batches") {
    publisher->script(failing("0", Outcome::rejected));
    const Instance app{store.connect(), publisher};
    store.commit(messages("t", "k", numbers(0, 10)));
    REQUIRE(app.has_dead(1));
    const auto backend = store.connect();
    CHECK(backend->expire(7, {}) == 0);
    app.box.routes().remove("r", Force::yes);
    CHECK(backend->expire(7, {}) == 7);
    CHECK(backend->expire(7, {}) == 3);
    CHECK(backend->expire(7, {}) == 1);
    CHECK(one("SELECT (SELECT count(*) FROM @.held) + (SELECT count(*) FROM @.lanes)") == "0");
}

TEST_CASE_METHOD(TwoSessionsFixture,
                 "postgres: readers that share a backend get through pages that mix small and large rows") {
    const auto backend = store.connect();
    const Strings payloads{"small", std::string(10'000, 'x')};
    store.commit(messages("t", "k", payloads));
    const std::stop_source give_up;
    // Each page of the small row tells the backend that rows are small, and each page of the large row refutes that.
    const auto count_right_pages = [&](std::size_t row, std::size_t most) {
        int right = 0;
        for (int i = 0; i < 300; ++i) {
            const auto page =
                backend->read({static_cast<Position>(row)}, {.messages = most, .bytes = 1000}, give_up.get_token());
            if (page.entries.size() == 1 && page.entries[0].payload == payloads.at(row)) ++right;
        }
        return right;
    };
    std::array readers{std::async(std::launch::async, count_right_pages, 0U, 1U),
                       std::async(std::launch::async, count_right_pages, 1U, 10U),
                       std::async(std::launch::async, count_right_pages, 1U, 10U)};
    for (const auto& reader : readers) CHECK(reader.wait_for(30s) == std::future_status::ready);
    std::stop_source{give_up}.request_stop();
    for (auto& reader : readers) CHECK(reader.get() == 300);
}

TEST_CASE_METHOD(TwoSessionsFixture, "postgres: large messages are erased in several statements") {
    one("SELECT @.enqueue_text('t', 'k', repeat('x', 1000000)) FROM generate_series(1, 100);"
        "CREATE TABLE @.statements (); CREATE FUNCTION @.note() RETURNS trigger LANGUAGE plpgsql"
        "    AS $$ BEGIN INSERT INTO @.statements DEFAULT VALUES; RETURN NULL; END $$;"
        "CREATE TRIGGER note AFTER DELETE ON @.log EXECUTE FUNCTION @.note()");
    const auto backend = store.connect();
    CHECK(backend->erase(backend->read_catalog({}), {{1, 100}}, {}) == 100);
    CHECK(one("SELECT count(*) FROM @.statements") == "4");
}
