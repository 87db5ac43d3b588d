// Restores that take the schema, its data or the retentions back.

#include "support/fixtures.hpp"

using namespace support;

TEST_CASE("postgres: a schema that goes back to the release's version is migrated again, if that is allowed") {
    PostgresStore store;
    store.options.migrate = GENERATE(true, false);
    const auto backend = store.connect();
    backend->prepare({});
    backend->read_catalog({});

    store.sql("SET client_min_messages = error; DROP SCHEMA @ CASCADE");
    CHECK_THROWS_AS(backend->read_catalog({}), StoreError);
    // A restore may be about to create it.
    CHECK(store.sql("SELECT to_regnamespace('@')").empty());

    run({variable("OUTBOX_RELEASED_TOOL"), "migrate"}, store.environment());
    // A tool that only looks must not migrate.
    CHECK_THROWS_AS(store.connect()->read_catalog({}), StoreError);
    if (store.options.migrate) {
        CHECK_NOTHROW(backend->read_catalog({}));
    } else {
        CHECK_THROWS_AS(backend->read_catalog({}), StoreError);
        CHECK_THROWS_WITH(backend->read_catalog({}), ContainsSubstring("migrate is off"));
    }
    CHECK(store.sql("SELECT version FROM @.state") == (store.options.migrate ? "2" : "1"));
}

TEST_CASE("postgres: the release's data restores into truncated tables, and the schema keeps its version") {
    // A subscription writes as a replica.
    const std::string role = GENERATE("origin", "replica");
    const PostgresStore store{variable("OUTBOX_POSTGRES_URL"), false};
    run({variable("OUTBOX_RELEASED_TOOL"), "migrate"}, store.environment());
    store.session().enqueue("t", "k", "x");
    store.sql("UPDATE @.state SET revision = 7");
    const auto dump = run({"pg_dump", "--data-only", "--schema", store.options.schema, store.options.url});
    PostgresBackend{store.options}.prepare({});
    store.sql("TRUNCATE @.state, @.log");
    run({"psql", "--quiet", "--set=ON_ERROR_STOP=1", "--file=-", store.options.url}, {},
        "SET session_replication_role = " + role + ";\n" + dump);
    CHECK(store.sql("SELECT concat_ws(' ', version, revision, (SELECT count(*) FROM @.log)) FROM @.state") == "2 7 1");
}

TEST_CASE("retention: one that a restore loses is stored again, and one that was lowered stays low", "[slow]") {
    PostgresStore store;
    const Instance app{store.connect(),
                       std::make_shared<RecordingPublisher>(),
                       {},
                       {.lease = {.ttl = 1500ms, .renew_margin = 1200ms}}};
    // The second heartbeat from now starts by reading the store as it is now.
    const auto await_catalog_read = [&] {
        const auto expiry = [&] { return store.sql("SELECT max(expires_at) FROM @.readers"); };
        for (int i = 0; i < 2; ++i) {
            const auto before = expiry();
            REQUIRE(eventually([&] { return expiry() != before; }));
        }
    };
    auto retentions = app.box.retentions();
    retentions.set_log(168h);
    await_catalog_read();
    // Truncating starts a new timeline, as a restart does.
    store.sql("TRUNCATE @.held; DELETE FROM @.retentions");
    REQUIRE(eventually([&] { return retentions.get().log == 168h; }, 10s));

    retentions.set_log(2h);
    await_catalog_read();
    store.sql("TRUNCATE @.held");
    await_catalog_read();
    CHECK(retentions.get().log == 2h);
}
