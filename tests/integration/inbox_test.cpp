#include "support/fixtures.hpp"
#include "support/proxy.hpp"
#include "support/server.hpp"

#include <outbox/testing/run_until_idle.hpp>

#include <pqxx/connection>
#include <pqxx/transaction>

#include <future>

using namespace support;

namespace {

struct InboxFixture {
    InboxFixture() { store.sql("CREATE TABLE @.effects (handler text)"); }

    void apply(pqxx::dbtransaction& transaction, const std::string& handler) const {
        transaction.exec("INSERT INTO " + store.options.schema + ".effects VALUES (" + transaction.quote(handler) +
                         ")");
    }
    [[nodiscard]] std::string effects() const {
        return store.sql("SELECT string_agg(handler, ' ' ORDER BY handler) FROM @.effects");
    }

    PostgresStore store;
    std::shared_ptr<Handlers> handlers = std::make_shared<Handlers>();
};

}  // namespace

TEST_CASE_METHOD(InboxFixture,
                 "inbox: one id to two handlers, twice each at once, with a rollback, has one effect for each") {
    const PostgresInbox inbox{store.options};
    std::atomic<bool> failed = false;
    std::atomic<bool> overlapped = false;
    const auto waiting = [&] {
        return store.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'transactionid' AND query LIKE '%" +
                         store.options.schema + "%'");
    };
    const auto deliver = [&](const std::string& name) {
        return inbox.handle(name, all_bytes(), [&](pqxx::dbtransaction& transaction) {
            apply(transaction, name);
            if (name == "b" && failed.exchange(true)) return;
            // Both first deliveries stay open until both repeats wait for their outcome.
            if (eventually([&] { return overlapped || waiting() == "2"; })) overlapped = true;
            if (name == "b") throw std::domain_error{"rolls back"};
        });
    };
    std::vector<std::future<bool>> deliveries;
    for (const auto* name : {"a", "a", "b", "b"}) deliveries.push_back(std::async(std::launch::async, deliver, name));
    Strings outcomes;
    for (auto& delivery : deliveries) {
        try {
            outcomes.emplace_back(delivery.get() ? "first" : "repeat");
        } catch (const std::domain_error& error) {
            outcomes.emplace_back(error.what());
        }
    }
    CHECK(overlapped);
    CHECK(std::ranges::is_permutation(outcomes, Strings{"first", "repeat", "first", "rolls back"}));
    CHECK(effects() == "a b");
}

TEST_CASE_METHOD(InboxFixture,
                 "inbox: an SQL error fails the message even if the handler swallows it, and quotes no row") {
    const PostgresInbox inbox{store.options};
    store.sql("ALTER TABLE @.effects ADD CHECK (handler !~ 'cret')");
    CHECK_THROWS_WITH(inbox.handle("a", "1", [&](auto& transaction) { apply(transaction, "secret"); }),
                      ContainsSubstring("check constraint") && !ContainsSubstring("secret"));
    CHECK_THROWS_WITH(inbox.handle("a", "1", [](auto& transaction) { transaction.exec("SELECT 'secret'::int"); }),
                      "PostgreSQL: data exception 22P02");
    const auto swallow = [&](pqxx::dbtransaction& transaction) {
        apply(transaction, "a");
        CHECK_THROWS(transaction.exec("SELECT 1/0"));
    };
    CHECK_THROWS(inbox.handle("a", "1", swallow));
    CHECK(inbox.handle("a", "1", [&](auto& transaction) { apply(transaction, "a"); }));
    CHECK(effects() == "a");
}

TEST_CASE_METHOD(InboxFixture,
                 "inbox: C++, a statement and SQL share one record, which rolls back with its transaction") {
    auto session = store.session();
    const PostgresWriter writer{{.schema = store.options.schema}};
    for (const bool commits : {false, true}) {
        pqxx::work transaction{session.connection()};
        CHECK_THROWS_AS(writer.receive(transaction, "a", ""), InvalidMessage);
        CHECK(writer.receive(transaction, "a", "é'"));
        if (commits) transaction.commit();
    }
    CHECK(session("SELECT @.receive('a', $$é'$$)") == "f");
    CHECK(session("SELECT @.receive('b', $$é'$$)") == "t");
    CHECK_THROWS_WITH(session("SELECT @.receive('b', NULL::text)"), ContainsSubstring("an id 1 to 1024"));
}

TEST_CASE_METHOD(InboxFixture, "inbox: a frozen process holds up its successor only for long_transaction") {
    const PostgresInbox successor{store.options};
    store.options.long_transaction = 3s;
    const PostgresInbox inbox{store.options};
    const auto frozen = [&](pqxx::dbtransaction& transaction) {
        apply(transaction, "frozen");
        CHECK(successor.handle("a", "1", [&](auto& next) { apply(next, "successor"); }));
    };
    CHECK_THROWS_WITH(inbox.handle("a", "1", frozen), ContainsSubstring("longer than long_transaction"));
    CHECK(effects() == "successor");
}

TEST_CASE_METHOD(InboxFixture, "inbox: losing its connection costs no attempt and no effect") {
    Proxy proxy{Server::shared("postgres").port()};
    const PostgresInbox inbox{{.url = postgres_url(proxy.port()), .schema = store.options.schema}};
    std::atomic<int> calls = 0;
    handlers->on("t", inbox.wrap("a", [&](pqxx::dbtransaction& transaction, const Event&) {
        apply(transaction, "a");
        if (++calls > 3) return;
        proxy.cut();
        transaction.exec("SELECT pg_sleep(2)");
    }));
    const Instance app{store.connect(), handlers, {.max_attempts = 1}};
    store.commit({{"t"}});
    CHECK(eventually([&] { return effects() == "a"; }));
    CHECK(app.seen->dead == 0);
}

TEST_CASE_METHOD(InboxFixture,
                 "inbox: entries outlast the log, and a rewind or replay from before they expired must be forced") {
    handlers->on(
        "t", PostgresInbox{store.options}.wrap("a", [&](auto& transaction, const Event&) { apply(transaction, "a"); }));
    handlers->on("t", "Bad", [](const Event&) { throw Reject{"no"}; });
    Instance app{store.connect(),
                 handlers,
                 {},
                 {.purger = {.enabled = false, .retention = 2h}, .retention = {.interval = 10ms, .inbox = 1ms}}};
    store.commit({{"t", "a"}, {"t", "b", "", {{"type", "Bad"}}}});
    REQUIRE(run_until_idle(app.box));
    app.box.routes().rewind("r");
    app.box.dead_letters().replay({});
    REQUIRE(app.has_dead(1));
    REQUIRE(eventually([&] { return app.seen->delivered == 2; }));
    CHECK(effects() == "a a");

    REQUIRE(run_until_idle(app.box));
    store.sql(
        "UPDATE @.log SET enqueued_at = now() - interval '4h'; UPDATE @.held SET enqueued_at = now() - interval '4h';"
        "UPDATE @.inbox SET handled_at = now() - interval '3h'");
    REQUIRE(eventually([&] { return store.sql("SELECT count(*) FROM @.inbox") == "0"; }));
    CHECK_THROWS_AS(app.box.routes().rewind("r"), NeedsForce);
    CHECK_THROWS_AS(app.box.dead_letters().replay({}), NeedsForce);
    CHECK(app.box.dead_letters().replay({}, Force::yes) == 1);
    app.box.routes().rewind("r", {}, Force::yes);
    CHECK(eventually([&] { return effects() == "a a a a"; }));
}

TEST_CASE("postgres: schemas with long and similar names have channels of their own that fit") {
    const std::string name(62, 'x');
    std::set<std::string> channels;
    for (const char last : {'a', 'b'}) {
        const auto sql = postgres_migration_sql(name + last);
        const auto at = sql.find("pg_notify('") + 11;
        channels.insert(sql.substr(at, sql.find('\'', at) - at));
    }
    CHECK(channels.size() == 2);
    for (const auto& channel : channels) CHECK(channel.size() <= 63);
}

TEST_CASE("postgres: SQL schedules, moves and cancels a message by the server's clock, in any time zone") {
    PostgresStore store;
    auto session = store.session();
    session(GENERATE("SET TIME ZONE 'Pacific/Kiritimati'", "SET TIME ZONE 'America/St_Johns'"));
    const auto later = session.enqueue("t", "k", "later", "delay => '1 hour'");
    const auto moved = session.enqueue("t", "k", "moved", "due_at => now() + interval '1 day', dedup_key => 'd'");
    session.enqueue("t", "k", "past", "due_at => '-infinity'");
    CHECK(session("SELECT @.reschedule('" + moved + "', delay => '0')") == "t");
    CHECK(store.connect()->promote({}, {}).moved == 2);
    CHECK(retained(*store.connect()) == Strings{"past", "moved"});
    CHECK(session("SELECT @.cancel('" + moved + "')") == "f");
    CHECK(session("SELECT @.cancel('" + later + "')") == "t");
    CHECK_THROWS_WITH(session.enqueue("t", "k", "x", "due_at => 'infinity'"), ContainsSubstring("2200"));
    CHECK_THROWS_WITH(session.enqueue("t", "k", "x", "due_at => now(), delay => '1s'"), ContainsSubstring("not both"));
    CHECK_THROWS_AS(Due{std::chrono::hours::max()}, InvalidMessage);
    CHECK_THROWS_AS(PostgresStatements{}.schedule({"no name", {"order", "1"}}), InvalidMessage);
}
