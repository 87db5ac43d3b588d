#include "support/fixtures.hpp"
#include "support/proxy.hpp"
#include "support/server.hpp"

#include <pqxx/connection>

using namespace support;

namespace {

struct WakingFixture {
    /// With no poller and no fallback to speak of, only a notification brings a message promptly.
    [[nodiscard]] Instance relay_without_polls() {
        store.options.fallback_poll = 1h;
        return {store.connect(), publisher, {}, {.poller = {.enabled = false}}};
    }

    [[nodiscard]] bool asleep() {
        return eventually([&] { return flag_is_set(); });
    }

    [[nodiscard]] bool flag_is_set() {
        return sql("SELECT last_value > date_part('epoch', now()) * 1000 FROM @.wake") == "t";
    }

    bool delivers() {
        const auto before = publisher->deliveries().size();
        store.commit(messages("t", "k", {"x"}));
        return arrives(*publisher, before + 1);
    }

    /// Counts the notifications that writers send during `work`.
    std::size_t notifications_during(const std::function<void()>& work) const {
        auto session = store.session();
        std::size_t count = 0;
        session.connection().listen(util::cat("outbox_", util::stable_hash(store.options.schema)),
                                    [&](const pqxx::notification& one) { count += one.payload.empty() ? 1U : 0U; });
        work();
        session("SELECT 1");
        session.connection().get_notifs();
        return count;
    }

    PostgresStore store;
    Sql sql = store.session();
    std::shared_ptr<RecordingPublisher> publisher = std::make_shared<RecordingPublisher>();
};

}  // namespace

TEST_CASE_METHOD(WakingFixture, "postgres: writers notify only while a relay sleeps", "[alone]") {
    const auto write = [&](int count, const std::string& more = "") {
        return notifications_during([&] {
            for (int i = 0; i < count; ++i) sql.enqueue("t", "k", "x", more);
        });
    };
    // A burst must not depend on the speed of the disk.
    sql("SET synchronous_commit = off");
    CHECK(write(10) == 0);
    const auto app = relay_without_polls();
    REQUIRE(asleep());
    sql("SELECT setval('@.checked_until', 9e15::bigint)");
    REQUIRE(eventually([&] { return sql("SELECT last_value FROM @.checked_until") == "0"; }));
    CHECK(write(1) == 1);
    CHECK(write(1, "notify => false") == 0);
    CHECK(write(3000) < 1000);
    CHECK(arrives(*publisher, 3012));
    CHECK(asleep());
}

TEST_CASE_METHOD(WakingFixture, "postgres: a writer that enqueued before the relay slept is not left to the poller",
                 "[alone]") {
    auto early = store.session();
    early("BEGIN");
    early.enqueue("t", "k", "silent");
    const auto app = relay_without_polls();
    REQUIRE(asleep());
    CHECK(notifications_during([&] { early("COMMIT"); }) == 0);
    CHECK(arrives(*publisher, 1, 2s));
}

TEST_CASE_METHOD(WakingFixture, "postgres: when the listener is cut off, polling delivers, and listening resumes") {
    Proxy proxy{Server::shared("postgres").port()};
    const auto name = unique_name();
    store.options.listen_url = postgres_url(proxy.port()) + "?application_name=" + name;
    const Instance app{store.connect(), publisher, {}, {.poller = {.enabled = false}}};
    REQUIRE(asleep());
    SECTION("its packets are dropped") { proxy.silence(); }
    SECTION("its backend is terminated") {
        sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = '" + name + "'");
    }
    CHECK(delivers());
    CHECK(eventually([&] { return app.seen->logged("[error] listener"); }));
    CHECK(eventually([&] { return app.seen->logged("notifications arrive again"); }));
    CHECK(app.recovers());
    REQUIRE(asleep());
    CHECK(notifications_during([&] { CHECK(delivers()); }) == 1);
}

TEST_CASE_METHOD(WakingFixture, "postgres: with listening off, relays poll and writers never notify") {
    store.options.listen = false;
    const Instance app{store.connect(), publisher, {}, {.poller = {.enabled = false}}};
    CHECK(notifications_during([&] { CHECK((delivers() && delivers())); }) == 0);
    CHECK_FALSE(flag_is_set());
}

TEST_CASE_METHOD(WakingFixture, "postgres: writers and two relays work behind PgBouncer in transaction mode") {
    const Server pooler{"pgbouncer", {std::to_string(Server::shared("postgres").port())}};
    const bool direct_listener = GENERATE(true, false);
    if (direct_listener) store.options.listen_url = store.options.url;
    store.options.url = postgres_url(pooler.port());
    sql("DROP SCHEMA @ CASCADE");
    const OutboxOptions no_poller{.poller = {.enabled = false}};
    Instance first{store.connect(), publisher, {}, no_poller};
    const Instance second{store.connect(), publisher, {}, no_poller};
    for (int i = 0; i < 100; i += 2) {
        if (i == 50) first.box.stop();
        store.commit(messages("t", "k", {std::to_string(i)}));
        store.session().enqueue("t", "k", std::to_string(i + 1));
    }
    REQUIRE(arrives(*publisher, 100));
    CHECK(publisher->payloads() == numbers(0, 100));
    CHECK(second.seen->logged("set listen_url") != direct_listener);
    CHECK((direct_listener ? asleep() : !flag_is_set()));
    CHECK(second.recovers());
}
