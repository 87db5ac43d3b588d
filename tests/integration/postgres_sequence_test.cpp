// Positions that the sequence did not issue, and a sequence that goes back.

#include "support/fixtures.hpp"

using namespace support;

namespace {

struct SequenceFixture {
    static void insert_at(Sql& session, const std::string& position) {
        session("INSERT INTO @.log (position, id, topic, payload) VALUES (" + position +
                ", gen_random_uuid(), 't', 'stray')");
    }

    /// Takes 100 positions, and leaves no row at them.
    void deliver_and_purge() {
        const Instance app{store.connect(), publisher, {}, {.purger = {.interval = 10ms, .retention = 0s}}};
        store.commit(messages("t", "k", numbers(0, 100)));
        REQUIRE(eventually([&] { return app.seen->purged == 100; }));
    }

    PostgresStore store;
    Sql admin = store.session();
    std::shared_ptr<RecordingPublisher> publisher = std::make_shared<RecordingPublisher>();
};

}  // namespace

TEST_CASE_METHOD(SequenceFixture, "postgres: a writer's role cannot choose a position or a time") {
    const auto role = unique_name("role");
    Sql writer{store.add_role(role), store.options.schema};
    admin(postgres_grants_sql(PostgresRole::writer, role, store.options.schema));
    const auto refused = ContainsSubstring("permission denied");
    CHECK_THROWS_WITH(insert_at(writer, "1000000"), refused);
    CHECK_THROWS_WITH(writer("INSERT INTO @.log (id, topic, enqueued_at) VALUES (gen_random_uuid(), 't', 'infinity')"),
                      refused);
    CHECK_THROWS_WITH(writer("INSERT INTO @.inbox VALUES ('infinity', 'h', 'id')"), refused);
    CHECK_NOTHROW(writer.enqueue("t", "k", "x"));
    CHECK(writer("SELECT @.reschedule(@.enqueue_text('t', 'k', 'x', delay => '1 hour'), delay => '0')") == "t");
    CHECK(writer("SELECT @.receive('h', 'id')") == "t");
}

TEST_CASE_METHOD(SequenceFixture, "postgres: a row put ahead of the sequence costs no other message and no enqueue") {
    const auto backend = store.connect();
    Cursor cursor;
    Strings seen;
    const auto read_on = [&](std::size_t most) {
        const auto page = backend->read(cursor, {.messages = most}, {});
        for (const auto& entry : page.entries) seen.emplace_back(entry.payload.value_or(""));
        cursor.pass(page.covered());
        return cursor.open.empty();
    };
    admin.enqueue("t", "k", "before");
    insert_at(admin, GENERATE("1000000", "9223372036854775806"));
    // A full page says nothing about the end of the log.
    read_on(2);
    admin.enqueue("t", "k", "between");
    CHECK(eventually([&] { return read_on(100); }));
    for (int i = 0; i < 3; ++i) admin.enqueue("t", "k", "after");
    CHECK(eventually([&] { return read_on(100); }));
    CHECK(seen == Strings{"before", "stray", "between", "after", "after", "after"});
    CHECK(cursor.high_water < 2'000'000);
}

TEST_CASE_METHOD(SequenceFixture, "postgres: a gap is not closed on the word of a row that is ahead of the sequence") {
    const auto backend = store.connect();
    insert_at(admin, "1000000");
    const Cursor cursor{1'000'000, {{1, 999'999}}};
    const auto closed = [&] { return backend->read(cursor, {.bodies = false}, {}).empty; };
    CHECK(closed().empty());
    // Closing the one position that the sequence did issue shows that a proof was made.
    REQUIRE(admin("SELECT nextval('@.positions')") == "1");
    REQUIRE(eventually([&] { return !closed().empty(); }));
    CHECK(closed() == Ranges{{1, 1}});
}

TEST_CASE_METHOD(SequenceFixture, "postgres: a reset fails an enqueue whose snapshot is older than the cursor") {
    auto old = store.session();
    old("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM @.readers");
    deliver_and_purge();
    admin("SELECT setval('@.positions', 3)");
    CHECK_THROWS_WITH(old.enqueue("t", "k", "lost"), ContainsSubstring("was reset"));
}

TEST_CASE_METHOD(SequenceFixture, "postgres: a reset fails an enqueue into a gap that was closed and not yet stored") {
    const auto backend = store.connect();
    admin.enqueue("t", "k", "first");
    admin("BEGIN; SELECT @.enqueue_text('t', 'k', 'undone'); ROLLBACK");
    admin.enqueue("t", "k", "third");
    REQUIRE(eventually([&] { return backend->read({3, {{2, 2}}}, {}, {}).empty.contains(2); }));
    admin("SELECT setval('@.positions', 1), setval('@.checked_until', 9e15::bigint)");
    CHECK_THROWS_WITH(admin.enqueue("t", "k", "lost"), ContainsSubstring("was reset"));
    // A read is enough to mend it, though its own cursor is not ahead.
    backend->read({1, {}}, {}, {});
    CHECK_NOTHROW(admin.enqueue("t", "k", "fourth"));
}

TEST_CASE_METHOD(SequenceFixture, "postgres: a reset between an enqueue's check and its insert fails the enqueue") {
    deliver_and_purge();
    // A statement's trigger runs after the check, and before a position is taken.
    admin(
        "CREATE FUNCTION @.reset() RETURNS trigger LANGUAGE plpgsql"
        "    AS $$ BEGIN PERFORM setval('@.positions', 3); RETURN NULL; END $$;"
        "CREATE TRIGGER reset BEFORE INSERT ON @.log EXECUTE FUNCTION @.reset()");
    const auto refused = ContainsSubstring("was reset");
    SECTION("one message") { CHECK_THROWS_WITH(admin.enqueue("t", "k", "lost"), refused); }
    SECTION("a batch") { CHECK_THROWS_WITH(store.commit(messages("t", "k", numbers(0, 200))), refused); }
    SECTION("a message that is due") {
        admin.enqueue("t", "k", "kept", "delay => '0'");
        CHECK_THROWS_WITH(store.connect()->promote({}, {}), refused);
        CHECK(admin("SELECT count(*) FROM @.scheduled") == "1");
    }
}

TEST_CASE_METHOD(SequenceFixture, "postgres: the timeline changes when the schema is made again or truncated") {
    const auto backend = store.connect();
    const auto timeline = [&] { return backend->read_catalog({}).timeline; };
    for (const auto* wipe : {"TRUNCATE @.log", "TRUNCATE @.readers", "TRUNCATE @.held", "DROP SCHEMA @ CASCADE"}) {
        INFO(wipe);
        const auto before = timeline();
        CHECK(backend->read({}, {}, {}).timeline == before);
        admin(std::string{"SET client_min_messages = error;"} + wipe);
        store.connect()->prepare({});
        CHECK(timeline() != before);
    }
}
