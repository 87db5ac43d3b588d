// Servers that refuse a function, have no room for notifications, or wait for a standby; and ways to reach them.

#include "support/fixtures.hpp"
#include "support/proxy.hpp"
#include "support/server.hpp"

#include <pqxx/transaction>

#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <future>

using namespace support;

namespace {

struct OwnPostgresFixture {
    void restart_with(const Strings& settings) {
        for (const auto& setting : settings) store.sql("ALTER SYSTEM SET " + setting);
        server.stop();
        server.start();
    }

    /// No standby ever comes.
    void demand_standby() { restart_with({"synchronous_standby_names = 'away'"}); }

    [[nodiscard]] int waiting_commits() const {
        return std::stoi(store.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"));
    }

    /// Runs `work`, and cancels its commit's wait for the standby.
    void cancelling_its_wait(const std::function<void()>& work) const {
        auto done = std::async(std::launch::async, work);
        CHECK(eventually([&] {
            store.sql("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'");
            return done.wait_for(0s) == std::future_status::ready;
        }));
        done.get();
    }

    Server server{"postgres"};
    PostgresStore store{postgres_url(server.port())};
    std::shared_ptr<RecordingPublisher> publisher = std::make_shared<RecordingPublisher>();
};

}  // namespace

TEST_CASE_METHOD(OwnPostgresFixture,
                 "postgres: a role that may not read the WAL's position relays, and flushes first") {
    store.sql(
        "REVOKE EXECUTE ON FUNCTION pg_current_wal_lsn, pg_current_wal_insert_lsn, pg_current_wal_flush_lsn, "
        "pg_walfile_name FROM PUBLIC");
    auto options = store.options;
    options.url = store.add_role("relay");
    store.sql(postgres_grants_sql(PostgresRole::relay, "relay", options.schema));
    restart_with({"synchronous_commit = off", "wal_writer_delay = '10s'"});
    const auto backend = std::make_shared<PostgresBackend>(options);
    store.session().enqueue("t", "k", "x");
    const auto page = backend->read({}, {.messages = 1}, {});
    server.crash();
    server.start();
    CHECK(page.entries.size() == 1);
    CHECK(backend->read_catalog({}).timeline != page.timeline);
    const Instance app{backend, publisher};
    CHECK(arrives(*publisher, 1));
    CHECK(app.recovers());
}

TEST_CASE_METHOD(OwnPostgresFixture, "postgres: a full queue of notifications fails no commit and no tick", "[slow]") {
    restart_with({"max_notify_queue_pages = 64"});
    publisher->script(failing("bad", Outcome::rejected));
    Instance app{store.connect(), publisher, {}, {.poller = {.interval = 50ms}}};
    auto sql = store.session();
    REQUIRE(eventually([&] { return sql("SELECT last_value > date_part('epoch', now()) * 1000 FROM @.wake") == "t"; }));
    auto stuck = store.session();
    stuck("LISTEN other");
    stuck("BEGIN");
    auto early = store.session();
    early("BEGIN");
    early.enqueue("t", "k", "early");
    REQUIRE_THROWS_WITH(sql("SELECT pg_notify('other', repeat('x', 1000) || n) FROM generate_series(1, 1000) AS n"),
                        ContainsSubstring("too many notifications"));

    CHECK_NOTHROW(early("COMMIT"));
    CHECK_NOTHROW(sql.enqueue("t", "k", "one"));
    CHECK_NOTHROW(store.commit(messages("t", "k", {"batch", "bad"})));
    CHECK_NOTHROW(sql.enqueue("t", "other", "due", "delay => '0'"));
    REQUIRE(arrives(*publisher, 4));
    REQUIRE(app.has_dead(1));
    CHECK(app.box.dead_letters().discard({}) == 1);
    CHECK(app.complains_of("queue of notifications"));
    CHECK(app.box.stop().clean());
    CHECK(sql("SELECT count(owner) FROM @.readers") == "0");
    CHECK_NOTHROW(app.box.routes().pause("r"));
    CHECK(app.seen->failed_ticks == 0);
}

TEST_CASE_METHOD(OwnPostgresFixture, "postgres: commits that were given up on do not pile up while a standby is away",
                 "[slow]") {
    store.session().enqueue("t", "k", "x");
    demand_standby();
    const Server pooler{"pgbouncer", {std::to_string(server.port())}};
    auto options = store.options;
    options.timeout = 200ms;
    auto business = std::async(std::launch::async, [&] { store.sql("CREATE TABLE business ()"); });
    for (const int port : {server.port(), pooler.port()}) {
        options.url = postgres_url(port);
        PostgresBackend backend{options};
        for (int i = 0; i < 5; ++i) CHECK_THROWS_AS(backend.read({}, {}, {}), StoreError);
        // The application's, and our last two.
        CHECK(eventually([&] { return waiting_commits() <= 3; }, 5s));
    }
    CHECK(business.wait_for(0s) == std::future_status::timeout);
    cancelling_its_wait([&] { business.get(); });
}

TEST_CASE_METHOD(OwnPostgresFixture, "postgres: a commit whose wait for the standby was cancelled counts as failed") {
    store.session().enqueue("t", "k", "x");
    store.sql("ALTER SYSTEM SET client_min_messages = error");
    demand_standby();
    const auto cancelled = ContainsSubstring("synchronous standby was cancelled");
    CHECK_THROWS_WITH(cancelling_its_wait([&] { store.connect()->read({}, {}, {}); }), cancelled);

    const PostgresInbox inbox{store.options};
    int runs = 0;
    const auto handle = [&] { inbox.handle("h", "id", [&](pqxx::dbtransaction&) { ++runs; }); };
    CHECK_THROWS_AS(cancelling_its_wait(handle), Unavailable);
    // The first commit is visible by now, and no safer for that.
    CHECK_THROWS_WITH(cancelling_its_wait(handle), cancelled);
    restart_with({"synchronous_standby_names = ''"});
    CHECK_NOTHROW(handle());
    CHECK(runs == 1);
}

TEST_CASE("postgres: each address of a host name is tried, and a silent one is not waited for twice") {
    PostgresStore store;
    const Proxy live{Server::shared("postgres").port()};
    // The getaddrinfo in redis_setup_test.cpp gives this name 127.0.0.3, .2 and .1. Here the first stays silent.
    const std::unique_ptr<FILE, int (*)(FILE*)> silent{fdopen(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), "r"),
                                                       fclose};
    const int listener = fileno(silent.get());
    const sockaddr_in address{AF_INET, htons(static_cast<std::uint16_t>(live.port())), {inet_addr("127.0.0.3")}, {}};
    REQUIRE(bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
    REQUIRE(listen(listener, 8) == 0);
    store.options.url = util::cat("postgresql://postgres@several.test:", live.port(), "/postgres");
    store.options.connect_timeout = 2s;
    const auto backend = store.connect();
    // These two use different connections.
    CHECK_NOTHROW(backend->prepare({}));
    CHECK_NOTHROW(backend->read_catalog({}));
    CHECK(close(accept(listener, nullptr, nullptr)) == 0);
    CHECK(accept(listener, nullptr, nullptr) < 0);
}

TEST_CASE("postgres: a backend's child after fork neither uses nor ends its parent's sessions") {
    PostgresStore store;
    auto sql = store.session();
    const auto name = unique_name();
    store.options.url += "?application_name=" + name;
    auto backend = store.connect();
    backend->read({}, {}, {});
    backend->read_catalog({});
    const auto sessions = [&] {
        return sql(
            "SELECT array_agg((pid, query_start) ORDER BY pid) FROM pg_stat_activity WHERE application_name = '" +
            name + "'");
    };
    const auto parents = sessions();
    const pid_t child = fork();
    if (child == 0) {
        alarm(20);
        best_effort([&] {
            backend->read({}, {}, {});
            backend.reset();
        });
        _exit(backend ? 1 : 0);
    }
    int status = 1;
    waitpid(child, &status, 0);
    CHECK(status == 0);
    CHECK(eventually([&] { return sessions() == parents; }));
}
