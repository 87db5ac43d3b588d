// The whole outbox on every backend, with a destination that the test controls.

#include "support/fixtures.hpp"

using namespace support;

namespace {

struct EngineFixture {
    [[nodiscard]] Instance run(RouteOptions route = {}, OutboxOptions options = {}) const {
        return {store->connect(), publisher, std::move(route), std::move(options)};
    }

    std::unique_ptr<Store> store = each_store();
    std::shared_ptr<RecordingPublisher> publisher = std::make_shared<RecordingPublisher>();
    std::shared_ptr<RecordingPublisher> second = std::make_shared<RecordingPublisher>();
};

}  // namespace

TEST_CASE_METHOD(EngineFixture, "engine: an open transaction stalls nobody, and arrives only if it commits") {
    const auto app = run();
    auto slow = store->begin();
    slow->enqueue(messages("t", "a", {"slow"}));
    store->commit(messages("t", "b", {"quick"}));
    REQUIRE(arrives(*publisher, 1));
    const bool commits = GENERATE(true, false);
    if (commits) slow->commit();
    slow.reset();
    store->commit(messages("t", "a", {"last"}));
    REQUIRE(arrives(*publisher, commits ? 3 : 2));
    CHECK(publisher->payloads() == (commits ? Strings{"quick", "slow", "last"} : Strings{"quick", "last"}));
}

TEST_CASE_METHOD(EngineFixture, "engine: a commit is delivered without the poller") {
    const auto app = run({}, {.poller = {.enabled = false}});
    for (std::size_t i = 1; i <= 5; ++i) {
        store->commit(messages("t", "k", {"x"}));
        REQUIRE(arrives(*publisher, i));
    }
}

TEST_CASE_METHOD(EngineFixture, "engine: a dead message holds its own lane until it is replayed or discarded") {
    publisher->script(failing("2", Outcome::rejected));
    auto app = run();
    const auto ids = store->commit(messages("t", "k", {"1", "2", "3"}));
    REQUIRE(app.has_dead(1));
    store->commit({{"t", "k", "4"}, {"t", "other", "a"}, {"u", "k", "b"}, {"t", std::nullopt, "c"}});
    REQUIRE(arrives(*publisher, 4));
    CHECK(publisher->payloads() == Strings{"1", "a", "b", "c"});
    CHECK(app.complains_of("route r has dead messages: 1"));
    CHECK(app.seen->logged(ids[1].text()));

    DeadLetters dead{store->connect()};
    const auto letter = dead.list({.route = "r", .id = ids[1], .topic = "t", .key = "k", .reason = "good"}).at(0);
    CHECK(letter.message == Message{"t", "k", "2"});
    CHECK(dead.discard({.key = "other"}) + dead.discard({.died_after = letter.died_at}) == 0);
    CHECK_THROWS_AS(dead.discard({.route = "typo"}), ConfigError);
    publisher->script({});
    const bool replay = GENERATE(true, false);
    CHECK((replay ? dead.replay({}) : dead.discard({})) == 1);
    REQUIRE(arrives(*publisher, replay ? 7 : 6));
    const auto all = publisher->payloads();
    CHECK(Strings(all.begin() + 4, all.end()) == (replay ? Strings{"2", "3", "4"} : Strings{"3", "4"}));
    CHECK(app.recovers());
}

TEST_CASE_METHOD(EngineFixture, "engine: a route may let a key go on past a dead message") {
    publisher->script(failing("2", Outcome::retry));
    auto app = run({.max_attempts = 2, .backoff = {.first = 10ms}, .on_dead = OnDead::continue_lane});
    store->commit(messages("t", "k", {"1", "2", "3"}));
    REQUIRE(arrives(*publisher, 2));
    publisher->script({});
    CHECK(app.box.dead_letters().replay({}) == 1);
    REQUIRE(arrives(*publisher, 3));
    CHECK(publisher->payloads() == Strings{"1", "3", "2"});
}

TEST_CASE_METHOD(EngineFixture, "engine: more held lanes than the relay keeps in view stay in order") {
    publisher->script([](const Entry& e) { return e.payload == "late" ? Result{} : Result{nullptr, Outcome::retry}; });
    auto app = run({.max_attempts = 1});
    store->commit(keyed("t", numbers(0, 1500)));
    REQUIRE(app.has_dead(1500));
    store->commit({{"t", "7", "late"}, {"t", "free", "late"}});
    REQUIRE(arrives(*publisher, 1));
    CHECK(publisher->deliveries().at(0).message.key == "free");
    publisher->script({});
    CHECK(app.box.dead_letters().replay({}) == 1500);
    REQUIRE(arrives(*publisher, 1502));
    Strings lane;
    for (const auto& [id, message] : publisher->deliveries()) {
        if (message.key == "7") lane.push_back(message.payload.value());
    }
    CHECK(lane == Strings{"7", "late"});
}

TEST_CASE_METHOD(EngineFixture,
                 "engine: of pending, retrying, waiting, dead, unrouted and delivered, only the last goes") {
    publisher->script([](const Entry& entry) {
        if (entry.payload == "dead") return Result{nullptr, Outcome::rejected};
        return entry.payload == "retrying" ? Result{nullptr, Outcome::retry} : Result{};
    });
    second->script(failing("pending", Outcome::unavailable));
    Instance app{store->connect(), {.purger = {.interval = 50ms, .retention = 1s}}};
    app.box.add_route("r", publisher, {.topics = {"t", "both"}, .max_attempts = 1000, .backoff = {.cap = 1s}});
    app.box.add_route("down", second, {.topics = {"both"}});
    app.box.start();
    store->commit({{"both", "p", "pending"},
                   {"t", "r", "retrying"},
                   {"t", "d", "dead"},
                   {"t", "d", "waiting"},
                   {"nobody", "u", "unrouted"},
                   {"t", "ok", "delivered"}});
    REQUIRE(arrives(*publisher, 2));
    const auto backend = store->connect();
    REQUIRE(eventually([&] { return retained(*backend) == Strings{"pending", "unrouted"}; }));

    publisher->script({});
    second->script({});
    app.box.dead_letters().replay({});
    REQUIRE(arrives(*publisher, 5));
    CHECK(arrives(*second, 1));
    const auto late = std::make_shared<RecordingPublisher>();
    Instance newcomer{store->connect()};
    newcomer.box.add_route("late", late, {.topics = {"nobody"}});
    newcomer.box.start();
    CHECK(arrives(*late, 1));
    CHECK(eventually([&] { return app.seen->purged == 6; }));
}

TEST_CASE_METHOD(EngineFixture, "engine: a delivered message stays for the retention, and a dead one unless asked") {
    publisher->script(failing("bad", Outcome::rejected));
    const bool asked = GENERATE(false, true);
    const auto age = asked ? std::optional<Duration>{1ms} : std::nullopt;
    const auto app = run({}, {.purger = {.interval = 1ms}, .retention = {.interval = 1ms, .dead_letters = age}});
    store->commit(messages("t", "k", {"good", "bad", "next"}));
    CHECK(arrives(*publisher, 2, asked ? 30s : 1s) == asked);
    CHECK(retained(*store->connect()).size() == 3);
}

TEST_CASE_METHOD(EngineFixture, "engine: a new route must say where to start only if it overlaps retained messages") {
    const auto first = run({.topics = {"a"}});
    store->commit({{"b", "k", "unrouted 1"}, {"a", "k", "shared"}, {"b", "k", "unrouted 2"}});
    auto open = store->begin();
    open->enqueue(messages("a", "o", {"open"}));
    store->commit({{"a", "k", "shared too"}});
    const auto start = [&](std::optional<StartFrom> from) {
        auto app = std::make_unique<Instance>(store->connect());
        app->box.add_route("new", second, {.start_from = from});
        app->box.start();
        return app;
    };
    CHECK_THROWS_WITH(start({}), ContainsSubstring("route new: start_from"));
    const auto from = GENERATE(StartFrom::now, StartFrom::oldest);
    const auto app = start(from);
    REQUIRE(arrives(*second, from == StartFrom::now ? 2 : 4));
    open->commit();
    const auto expected = from == StartFrom::now ? Strings{"unrouted 1", "unrouted 2", "open"}
                                                 : Strings{"unrouted 1", "shared", "unrouted 2", "shared too", "open"};
    REQUIRE(arrives(*second, expected.size()));
    CHECK(second->payloads() == expected);
}

TEST_CASE_METHOD(EngineFixture, "engine: widening during a rolling deploy loses and repeats nothing") {
    auto old = run({.topics = {"a"}});
    store->commit({{"a", "k", "a1"}, {"b", "k", "b1"}});
    REQUIRE(arrives(*publisher, 1));
    const Instance wider{store->connect(), second, {.topics = {"*"}}};
    REQUIRE(arrives(*second, 1));
    old.box.stop();
    store->commit({{"a", "k", "a2"}});
    REQUIRE(arrives(*second, 2));
    CHECK(publisher->payloads() == Strings{"a1"});
    CHECK(second->payloads() == Strings{"b1", "a2"});
    CHECK_NOTHROW(run({.topics = {"a"}}));
}

TEST_CASE_METHOD(EngineFixture, "engine: only an explicit command narrows a route or changes its shape") {
    struct Other final : Publisher {
        [[nodiscard]] std::string kind() const override { return "other"; }
        std::unique_ptr<Session> open(const SessionContext&) override { throw Error{"unused"}; }
    };
    auto app = run({.topics = {"a", "b"}});
    CHECK_THROWS_WITH(run({.topics = {"a"}}), ContainsSubstring("would narrow"));
    CHECK_THROWS_WITH(run({.partitions = 2}), ContainsSubstring("partitions"));
    CHECK_THROWS_WITH(Instance(store->connect(), std::make_shared<Other>()), ContainsSubstring("kind"));
    CHECK_NOTHROW(run());
    CHECK(store->connect()->read_catalog({}).readers.size() == 1);
    app.box.routes().remove("r", Force::yes);
    CHECK(app.complains_of("was removed"));
    CHECK_NOTHROW(run({.topics = {"a"}}));
}

TEST_CASE_METHOD(EngineFixture, "engine: a clean stop hands over at once, with no duplicates") {
    const OutboxOptions patient{.lease = {.ttl = 10min}};
    auto owner = run({}, patient);
    const Instance standby{store->connect(), second, {}, patient};
    store->commit(messages("t", "k", numbers(0, 100)));
    REQUIRE(arrives(*publisher, 100));
    CHECK(standby.recovers());
    CHECK(owner.box.stop().clean());
    CHECK(owner.box.health().status == Health::Status::down);
    store->commit(messages("t", "k", {"after"}));
    REQUIRE(arrives(*second, 1));
    CHECK(second->payloads() == Strings{"after"});
}

TEST_CASE_METHOD(EngineFixture, "engine: partitions spread over the instances as they come and go") {
    const auto one = run({.partitions = 5});
    REQUIRE(eventually([&] { return one.seen->leases == 5; }));
    {
        const Instance two{store->connect(), second};
        REQUIRE(eventually([&] { return one.seen->leases == 3 && two.seen->leases == 2; }));
        store->commit(keyed("t", numbers(0, 200)));
        REQUIRE(eventually([&] { return publisher->payloads().size() + second->payloads().size() >= 200; }));
        CHECK(second->payloads().size() > 40);
        CHECK(publisher->payloads().size() + second->payloads().size() == 200);
    }
    CHECK(eventually([&] { return one.seen->leases == 5; }));
}

TEST_CASE_METHOD(EngineFixture, "engine: with the relay off a route is registered, and health says nobody runs it") {
    const auto app = run({}, {.relay = {.enabled = false}});
    CHECK(app.complains_of("route r has no owner"));
    CHECK(app.seen->leases == 0);
}
