// Handlers, deadlines and an operator's changes, on every backend.

#include "support/fixtures.hpp"

#include <outbox/deadline_manager.hpp>
#include <outbox/testing/manual_clock.hpp>
#include <outbox/testing/run_until_idle.hpp>

#include <regex>

using namespace support;

namespace {

struct ConsumingFixture {
    std::unique_ptr<Store> store = each_backend();
    Journal journal;
    std::shared_ptr<Handlers> handlers = std::make_shared<Handlers>(HandlersOptions{.slow_after = 100ms});
    std::shared_ptr<RecordingPublisher> publisher = std::make_shared<RecordingPublisher>();
};

}  // namespace

TEST_CASE_METHOD(ConsumingFixture, "subscriptions: each gets every message, also those from while it was offline") {
    const auto other = std::make_shared<Handlers>();
    Journal second;
    handlers->on("t", journal.handler());
    other->on("*", second.handler());
    Instance app{store->connect()};
    app.box.add_route("a", handlers);
    app.box.add_route("b", other);
    app.box.start();
    store->commit(messages("t", "k", numbers(0, 50)));
    REQUIRE(run_until_idle(app.box));
    app.box.stop();
    store->commit(messages("t", "k", numbers(50, 100)));
    Instance again{store->connect()};
    again.box.add_route("a", handlers);
    REQUIRE(run_until_idle(again.box));
    CHECK(journal.lines() == numbers(0, 100));
    CHECK(second.lines() == numbers(0, 50));
}

TEST_CASE_METHOD(ConsumingFixture, "subscriptions: a handler that blocks fails no commit and holds only its own key") {
    std::atomic<bool> blocked = true;
    Journal stuck;
    handlers->on("t", [&](const Event& event) {
        if (event.key == "stuck") eventually([&] { return !blocked; }, 100s);
        (event.key == "stuck" ? stuck : journal).note(event.payload.value());
    });
    const Instance app{
        store->connect(), handlers, {}, {.relay = {.in_flight_bytes = 40'000}, .breaker = {.stall_timeout = 500ms}}};
    for (int i = 0; i < 500; i += 50) {
        store->commit(messages("t", "stuck", numbers(i, i + 50)));
        store->commit(messages("t", "free", numbers(i, i + 50)));
    }
    CHECK(journal.await(500) == numbers(0, 500));
    CHECK(eventually([&] { return std::regex_search(app.complaints(), std::regex{"has been running for [1-9]"}); }));
    blocked = false;
    CHECK(stuck.await(500) == numbers(0, 500));
    CHECK(app.seen->retried + app.seen->opened == 0);
    CHECK(app.recovers());
}

TEST_CASE_METHOD(ConsumingFixture,
                 "subscriptions: a failure whose text is not UTF-8 is recorded, and every state can be looked up") {
    handlers->on("t", [](const Event& event) {
        if (event.payload == "dead") throw Reject{"no"};
        if (event.payload == "retrying") throw std::runtime_error{"bad \xff\xfe'\n"};
    });
    Instance app{store->connect(),
                 handlers,
                 {.topics = {"t"}, .backoff = {.first = 1h, .cap = 1h}},
                 {.purger = {.enabled = false}}};
    const auto ids = store->commit({{"t", "a", "delivered"},
                                    {"t", "b", "retrying"},
                                    {"t", "b", "waiting"},
                                    {"t", "c", "dead"},
                                    {"other"},
                                    {.topic = "t", .due = 1h}});
    REQUIRE(run_until_idle(app.box));
    app.box.stop();
    const auto state_of = [&](const Uuid& id) { return app.box.find(id).value().routes.at(0); };
    CHECK(state_of(store->commit({{"t"}}).at(0)).state == MessageState::pending);
    CHECK(state_of(ids[0]).state == MessageState::delivered);
    CHECK(app.box.find(ids[4]).value().routes.empty());
    CHECK(app.box.find(ids[5]).value().due_at > app.box.find(ids[0]).value().enqueued_at.value() + 59min);
    CHECK_FALSE(app.box.find(Uuid::generate()));
    for (const bool purged : {false, true}) {
        if (purged) CHECK(detail::purge(*store->connect(), 0s, {}) == 4);
        for (const std::size_t i : {1U, 2U, 3U})
            CHECK(to_string(state_of(ids[i]).state) == app.box.find(ids[i]).value().message.payload);
        const auto held = state_of(ids[1]).held;
        CHECK(held.attempts == 1);
        CHECK(held.reason == "bad \\xff\\xfe'\\x0a");
        CHECK(held.due_at > held.last_failed_at + 45min);
    }
    CHECK_FALSE(app.box.find(ids[0]));
    CHECK(app.box.scheduled().count() == 1);
}

TEST_CASE_METHOD(ConsumingFixture,
                 "deadlines: they wait for their handler, reach no other route, and fire with what was scheduled") {
    Instance app{store->connect()};
    app.box.add_route("all", publisher);
    DeadlineManager deadlines{app.box};
    const auto now = store->connect()->read_stats({}).now;
    store->schedule({{"second", {"order", all_bytes()}, now + 1ms, "2"},
                     {"first", {"order", all_bytes()}, now, "1", {{"trace", "x"}}}});
    app.box.start();
    CHECK(app.complains_of("parked topic \"outbox.deadline.order\": it has no handler"));

    deadlines.on("order", [&](const FiredDeadline& fired) {
        if (fired.scope == Scope{"order", all_bytes()})
            journal.note(util::cat(fired.name, deadlines.payload<int>(fired), fired.header("trace").value_or("")));
    });
    CHECK(journal.await(2) == Strings{"first1x", "second2"});
    CHECK_THROWS_WITH(deadlines.on("order", [](const FiredDeadline&) {}), ContainsSubstring("already has a handler"));
    CHECK(app.recovers());
    CHECK(publisher->payloads().empty());
    app.box.stop();
}

TEST_CASE_METHOD(ConsumingFixture,
                 "deadlines: one that another process schedules fires without the poll, and never early") {
    Instance app{store->connect(), {.poller = {.interval = 1h}}};
    DeadlineManager deadlines{app.box, {.delivery = {.max_attempts = 2, .backoff = {.first = 1ms}}}};
    deadlines.on("order", [&](const FiredDeadline& fired) {
        if (fired.name == "bad") throw std::runtime_error{"no good"};
        journal.note(fired.name);
    });
    app.box.start();
    CHECK(timed([&] {
              store->schedule(
                  {{"near", {"order", "1"}, 200ms}, {"far", {"order", "1"}, 2200ms}, {"bad", {"order", "2"}}});
              CHECK(journal.await(2) == Strings{"near", "far"});
          }) >= 2200ms);
    REQUIRE(app.has_dead(1));
    CHECK(app.box.dead_letters().list().at(0).attempts == 2);
}

TEST_CASE_METHOD(ConsumingFixture, "deadlines: health says when due ones are not moved, or no route takes them") {
    store->schedule({{"late", {"order", "1"}, store->connect()->read_stats({}).now - 1min}});
    const Instance idle{store->connect(), publisher, {}, {.poller = {.enabled = false}}};
    CHECK(idle.complains_of("are not moving"));
    const Instance mover{store->connect(), publisher};
    CHECK(mover.complains_of("no DeadlineManager takes them"));
    CHECK(idle.recovers());
    CHECK(idle.box.snapshot().health.reasons == Strings{"no route takes topic \"outbox.deadline.order\""});
}

TEST_CASE_METHOD(ConsumingFixture,
                 "deadlines: an instance whose clock races ahead fires nothing early or twice, and steals no lease") {
    const auto note = [&](const FiredDeadline& fired) { journal.note(fired.name); };
    // The owner has no poller, so only the racer can move a deadline that it takes for due.
    Instance owner{store->connect(), {.lease = {.ttl = 1min}, .poller = {.enabled = false}}};
    DeadlineManager{owner.box}.on("order", note);
    owner.box.start();
    REQUIRE(eventually([&] { return owner.seen->leases == 1; }));
    const auto clock = std::make_shared<ManualClock>();
    Instance racer{store->connect(), {.clock = clock}};
    DeadlineManager{racer.box}.on("order", note);
    racer.box.add_route("own", publisher, {.topics = {"t"}});
    racer.box.start();
    const auto race_until = [&](const auto& condition) {
        return eventually([&] { return clock->advance(10min), condition(); });
    };

    // The deadlines share a lane, so one that fired early or twice would come before the last.
    const Scope order{"order", "1"};
    const auto start = store->connect()->read_stats({}).now;
    store->schedule({{"soon", order, 1500ms}, {"later", order, 5min}});
    REQUIRE(race_until([&] { return !journal.lines().empty(); }));
    CHECK(store->connect()->read_stats({}).now - start >= 1500ms);
    // The racer learns of a pause at a heartbeat, which is also when it would claim a lease.
    Routes{store->connect()}.pause("own");
    REQUIRE(race_until([&] { return racer.complaints().find("is paused") != std::string::npos; }));
    store->schedule({{"last", order, 0s}});
    REQUIRE(race_until([&] { return journal.lines().size() >= 2; }));
    CHECK(journal.lines() == Strings{"soon", "last"});
    CHECK(owner.seen->leases == 1);
    CHECK_FALSE(owner.seen->logged("lost its lease"));
    CHECK(race_until([&] { return racer.seen->leases == 0; }));
}

TEST_CASE("deadlines: 50,000 due at one instant all fire, and the 10,000 of one scope as scheduled", "[slow]") {
    const auto store = each_backend();
    Journal hot;
    Journal rest;
    std::vector<Deadline> all;
    all.reserve(50'000);
    const auto instant = store->connect()->read_stats({}).now;
    for (int i = 0; i < 50'000; ++i)
        all.push_back({"n", {"order", i % 5 == 0 ? "hot" : std::to_string(i)}, instant, std::to_string(i / 5)});
    store->schedule(all);
    std::deque<Instance> apps;
    for (int i = 0; i < 2; ++i) {
        auto& app = apps.emplace_back(store->connect());
        DeadlineManager{app.box}.on("order", [&](const FiredDeadline& fired) {
            (fired.scope.id == "hot" ? hot : rest).note(fired.payload.value());
        });
        app.box.start();
    }
    CHECK(hot.await(10'000, 100s) == numbers(0, 10'000));
    CHECK(rest.await(40'000).size() == 40'000);
}

TEST_CASE_METHOD(ConsumingFixture, "routes: a paused one sends nothing and says so, and repeats nothing when resumed") {
    auto app = Instance{store->connect(), publisher, {.partitions = 2}};
    Routes routes{store->connect()};
    store->commit(messages("t", "k", {"1"}));
    REQUIRE(arrives(*publisher, 1));
    routes.pause("r");
    REQUIRE(eventually([&] { return app.box.snapshot().routes.at(0).unowned == 2; }));
    store->commit({{"t", "k", "2"}, {"t", "k", "3"}});
    CHECK(app.complains_of("is paused"));
    const auto paused = app.box.snapshot().routes.at(0);
    CHECK(paused.backlog == 2);
    CHECK(paused.lag > 0s);
    CHECK(take_snapshot(*store->connect(), 0s).routes.at(0).blocks_purger);
    CHECK(publisher->payloads() == Strings{"1"});
    routes.resume("r");
    CHECK(arrives(*publisher, 3));
    CHECK(publisher->payloads() == Strings{"1", "2", "3"});
    CHECK_THROWS_AS(routes.pause("typo"), ConfigError);
}

TEST_CASE_METHOD(ConsumingFixture, "routes: a rewind repeats the log from a time, and leaves dead messages dead") {
    publisher->script(failing("bad", Outcome::rejected));
    auto app = Instance{store->connect(), publisher, {.on_dead = OnDead::continue_lane}};
    store->commit(messages("t", "k", {"1"}));
    const auto between = store->connect()->read_stats({}).now + 1us;
    REQUIRE(arrives(*publisher, 1));
    store->commit(messages("t", "k", {"2", "bad", "3"}));
    REQUIRE(arrives(*publisher, 3));
    publisher->script({});
    app.box.routes().rewind("r", between);
    REQUIRE(arrives(*publisher, 5));
    app.box.routes().rewind("r");
    REQUIRE(arrives(*publisher, 8));
    CHECK(publisher->payloads() == Strings{"1", "2", "3", "2", "3", "1", "2", "3"});
    CHECK(app.has_dead(1));
}
