// The application's commit, while a relay is asleep and wants to be woken.

#include "support/fixtures.hpp"

#include <pqxx/connection>

using namespace support;

namespace {

struct SleepingRelayFixture {
    SleepingRelayFixture() {
        listener("SELECT setval('@.wake', 9e15::bigint)");
        listener.connection().listen(util::cat("outbox_", util::stable_hash(store.options.schema)),
                                     [this](const pqxx::notification&) { ++wake_ups; });
    }

    bool woken() {
        return eventually([&] { return listener.connection().get_notifs(), wake_ups > 0; });
    }

    PostgresStore store;
    Sql listener = store.session();
    Sql writer = store.session();
    int wake_ups = 0;
};

}  // namespace

TEST_CASE_METHOD(SleepingRelayFixture, "postgres: the role that commits needs no right in the schema") {
    const auto role = unique_name("r");
    writer("CREATE ROLE " + role);
    writer("BEGIN");
    writer.enqueue("t", "k", "x");
    writer("SET ROLE " + role);
    REQUIRE_NOTHROW(writer("COMMIT"));
    CHECK(woken());
}

TEST_CASE_METHOD(SleepingRelayFixture, "postgres: a transaction that enqueued can be prepared") {
    writer(GENERATE("BEGIN", "BEGIN; SET CONSTRAINTS ALL IMMEDIATE"));
    writer.enqueue("t", "k", "now");
    writer.enqueue("t", "k", "later", "delay => '0'");
    writer(GENERATE("SELECT", "SET CONSTRAINTS ALL IMMEDIATE"));
    REQUIRE_NOTHROW(writer("prepare  Transaction '@'"));
    writer("COMMIT PREPARED '@'");
    CHECK(writer("SELECT count(*) FROM @.log") == "1");
}

TEST_CASE_METHOD(SleepingRelayFixture, "postgres: enqueue leaves the application's constraints immediate") {
    writer("CREATE TABLE @.orders (id integer UNIQUE DEFERRABLE INITIALLY DEFERRED)");
    writer("BEGIN; SET CONSTRAINTS ALL IMMEDIATE");
    writer.enqueue("t", "k", "x");
    CHECK_THROWS_WITH(writer("INSERT INTO @.orders VALUES (1), (1)"), ContainsSubstring("duplicate key"));
}
