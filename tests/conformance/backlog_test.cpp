// What the outbox says about the messages that it has not delivered.

#include "support/fixtures.hpp"

#include <outbox/testing/manual_clock.hpp>
#include <outbox/testing/run_until_idle.hpp>

using namespace support;

namespace {

/// Pending, retrying, waiting and dead.
std::vector<std::int64_t> states_of(const Undelivered& count) {
    return {count.pending, count.retrying, count.waiting, static_cast<std::int64_t>(count.dead)};
}

MessageState state_of(const Instance& app, const Uuid& id) { return app.box.find(id).value().routes.at(0).state; }

void register_routes(const std::shared_ptr<OutboxBackend>& backend, const std::map<std::string, RouteOptions>& routes) {
    Instance app{backend, {.relay = {.enabled = false}}};
    for (const auto& [name, options] : routes) app.box.add_route(name, std::make_shared<RecordingPublisher>(), options);
    app.box.start();
}

}  // namespace

TEST_CASE("backlog: every undelivered message of a route is in one state, with its age") {
    const auto store = each_backend();
    const auto publisher = std::make_shared<RecordingPublisher>();
    publisher->script([](const Entry& entry) {
        if (entry.topic == "parked") return Result{nullptr, Outcome::topic_unavailable, "it is forbidden"};
        if (entry.payload == "dead") return Result{nullptr, Outcome::rejected, "no good"};
        return entry.payload == "retry" ? Result{nullptr, Outcome::retry, "not now"} : Result{};
    });
    const auto first =
        store->commit({{"t", "a", "dead"}, {"t", "b", "retry"}, {"t", "b"}, {"parked", "k"}, {"t", "c"}});
    store->commit(messages("t", "a", numbers(0, 1100)));
    store->commit(keyed("parked", numbers(0, 1200)));
    Instance app{store->connect(), publisher, {.partitions = 2, .backoff = {.first = 1h, .cap = 1h}}};
    REQUIRE(eventually(
        [&] { return states_of(app.box.snapshot().routes.at(0)) == std::vector<std::int64_t>{0, 1, 2302, 1}; }));

    const auto snapshot = app.box.snapshot();
    const auto& route = snapshot.routes.at(0);
    CHECK(route.backlog == 2304);
    CHECK_FALSE(route.estimated);
    CHECK(route.by_topic.at("parked").waiting == 1201);
    CHECK(route.lag == snapshot.store.now - app.box.find(first[0]).value().enqueued_at.value());
    const auto problem = [&](const std::string& check, const std::string& example) {
        const auto found = std::ranges::find_if(snapshot.problems, [&](const Problem& one) {
            return one.check == check && one.example.starts_with(example);
        });
        return found == snapshot.problems.end() ? Problem{} : *found;
    };
    CHECK(problem("parked", "").messages == 1201);
    CHECK_THAT(problem("dead", first[0].text()).example, ContainsSubstring("no good"));
    CHECK(app.box.find(first[2]).value().routes.at(0).waits_for ==
          "behind " + first[1].text() + ", which is retrying: not now");
    CHECK(app.box.find(first[3]).value().routes.at(0).waits_for == "its topic is parked: it is forbidden");
    CHECK(app.box.held({.state = MessageState::retrying}).at(0).id == first[1]);
}

TEST_CASE("backlog: a route counts only its own messages, and says when it estimates") {
    const auto store = each_backend();
    const auto backend = store->connect();
    register_routes(backend, {{"few", {.topics = {"a"}}}, {"many", {.topics = {"b"}}}, {"none", {.topics = {"c"}}}});
    const auto write = [&](int count) {
        std::vector<Message> all;
        all.reserve(static_cast<std::size_t>(count));
        for (int i = 0; i < count; ++i) all.push_back({i % 10 == 0 ? "a" : "b"});
        store->commit(all);
    };
    write(1200);
    const auto small = take_snapshot(*backend, 1h).routes;
    CHECK(std::vector{small[0].backlog, small[1].backlog, small[2].backlog} == std::vector<std::int64_t>{120, 1080, 0});
    CHECK(std::ranges::none_of(small, &RouteSnapshot::estimated));
    CHECK(small[2].lag == 0s);

    for (int i = 0; i < 3; ++i) write(9600);
    const auto large = take_snapshot(*backend, 1h).routes;
    CHECK(std::ranges::all_of(large, &RouteSnapshot::estimated));
    CHECK(std::abs(large[0].backlog - 3000) < 100);
    CHECK(std::abs(large[1].backlog - 27'000) < 100);
    CHECK(large[2].backlog == 0);
    // A sample misses this one, and a removal must not.
    store->commit({{"c"}, {"b"}});
    CHECK(take_snapshot(*backend, 1h).routes.at(2).lag > 0s);
    CHECK_THROWS_AS(Routes{backend}.remove("none"), NeedsForce);
}

TEST_CASE("backlog: a large held set is counted, and one dead message in it is not missed") {
    const auto store = each_real_store();
    const auto publisher = std::make_shared<RecordingPublisher>();
    publisher->script([](const Entry& entry) {
        return Result{nullptr, entry.payload == "dead" ? Outcome::rejected : Outcome::later, "", 1h};
    });
    store->commit({{"t", "k", "dead"}});
    for (int i = 0; i < 3; ++i) store->commit(keyed("t", numbers(i * 5000, (i + 1) * 5000)));
    store->commit(std::vector<Message>(2000, {.topic = "t", .due = 1h}));
    const Instance app{store->connect(), publisher};
    REQUIRE(eventually([&] { return app.box.snapshot().routes.at(0).retrying == 15'000; }, 120s));
    const auto snapshot = app.box.snapshot();
    CHECK(states_of(snapshot.routes.at(0)) == std::vector<std::int64_t>{0, 15'000, 0, 1});
    CHECK(snapshot.store.scheduled == 2000);
}

TEST_CASE("backlog: one message that no route takes is reported from the middle of a long log, also after a restart") {
    const auto store = each_backend();
    const auto clock = std::make_shared<ManualClock>();
    const auto publisher = std::make_shared<RecordingPublisher>();
    const std::vector<Message> routed(9000, {"t"});
    store->commit(routed);
    const auto stray = store->commit({{"stray"}, {"stray", "k"}});
    store->commit(routed);
    // The leases go by the store's clock, which does not jump.
    const OutboxOptions options{.lease = {.ttl = 1h}, .clock = clock};
    const auto reports = [&](const Instance& app) {
        clock->advance(10s);
        return app.complains_of("no route takes topic \"stray\"") && app.seen->logged("no route takes topic");
    };
    {
        Instance app{store->connect(), publisher, {.topics = {"t"}}, options};
        REQUIRE(run_until_idle(app.box));
        CHECK(reports(app));
    }
    const auto unrouted = take_snapshot(*store->connect(), 1h).unrouted;
    CHECK(unrouted.by_topic.at("stray").backlog == 2);
    CHECK(unrouted.lag > 0s);

    const Instance next{store->connect(), publisher, {.topics = {"t"}}, options};
    const auto backend = store->connect();
    REQUIRE(backend->erase(backend->read_catalog({}), {{9001, 9001}}, {}) == 1);
    CHECK(eventually([&] { return reports(next); }));
    CHECK(next.box.eraser().erase({.topic = "stray"}, Force::yes).undelivered == 1);
    CHECK(next.box.snapshot().unrouted.backlog == 0);
}

TEST_CASE("backlog: what a removed route leaves in the middle of the log is reported") {
    const auto store = each_backend();
    register_routes(store->connect(), {{"old", {.topics = {"left"}}}});
    store->commit(std::vector<Message>(2000, {"t"}));
    store->commit({{"left"}, {"left"}});
    store->commit(std::vector<Message>(2000, {"t"}));
    Instance app{store->connect(), std::make_shared<RecordingPublisher>(), {.topics = {"t"}}};
    REQUIRE(run_until_idle(app.box));
    detail::Context context{store->connect(), {}};
    detail::Maintenance maintenance{context};
    app.box.stop();
    app.box.routes().remove("old", Force::yes);
    maintenance.find_unrouted({});
    CHECK(app.box.snapshot().unrouted.backlog == 2);
}

TEST_CASE("history: a message that outlasts its record is finished, and not delivered") {
    const auto clock = std::make_shared<ManualClock>();
    const auto store = std::make_shared<MemoryBackend>(clock);
    const auto expired = store->enqueue({.topic = "t", .expires = 0s});
    const auto sent = store->enqueue({"t"});
    {
        Instance app{store, std::make_shared<RecordingPublisher>(), {}, {.clock = clock}};
        REQUIRE(run_until_idle(app.box));
    }
    detail::Context context{store, {.clock = clock}};
    const auto states_after = [&](Duration time) {
        clock->advance(time);
        detail::Maintenance{context}.expire({});
        return std::pair{find_message(*store, expired).value().routes.at(0).state,
                         find_message(*store, sent).value().routes.at(0).state};
    };
    CHECK(states_after(24h) == std::pair{MessageState::expired, MessageState::delivered});
    CHECK(states_after(2h) == std::pair{MessageState::finished, MessageState::delivered});
    CHECK(states_after(std::chrono::days{30}) == std::pair{MessageState::finished, MessageState::finished});
}

TEST_CASE("history: a message that was not sent is never called delivered") {
    const auto store = each_backend();
    const auto publisher = std::make_shared<RecordingPublisher>();
    publisher->script(failing("bad", Outcome::rejected));
    Instance app{store->connect(), publisher};
    const auto ids = store->commit(keyed("t", {"bad", "good"}));
    REQUIRE(app.has_dead(1));
    DeadLetters{store->connect(), {"ann", "refunded"}}.discard({});
    const auto discarded = app.box.find(ids[0]).value().routes.at(0);
    CHECK(discarded.state == MessageState::discarded);
    CHECK(discarded.record.value().author == Author{"ann", "refunded"});
    CHECK(discarded.record.value().reason == "no good");
    CHECK(eventually([&] { return state_of(app, ids[1]) == MessageState::delivered; }));

    SECTION("once it is purged") {
        REQUIRE(detail::purge(*store->connect(), 0s, {}) == 2);
        CHECK(app.box.find(ids[0]).value().purged);
        CHECK(state_of(app, ids[0]) == MessageState::discarded);
        CHECK_FALSE(app.box.find(ids[1]));
    }
    SECTION("until a rewind sends it") {
        publisher->script({});
        CHECK(app.box.routes().rewind("r").messages == 2);
        CHECK(eventually([&] { return state_of(app, ids[0]) == MessageState::delivered; }));
    }
    SECTION("on a route that started after it") {
        register_routes(store->connect(), {{"late", {.start_from = StartFrom::now}}});
        CHECK(state_of(app, ids[1]) == MessageState::skipped);
    }
}

TEST_CASE("history: a record is kept for its stated time, and for as long as its message may be in the log") {
    const auto clock = std::make_shared<ManualClock>();
    const auto store = std::make_shared<MemoryBackend>(clock);
    detail::Context context{store, {.clock = clock}};
    const auto kept_after = [&](Duration time) {
        clock->advance(time);
        detail::Maintenance{context}.expire({});
        const History history{store};
        return std::pair{history.list().size(), history.list({.part = HistoryPart::expiries}).size()};
    };
    using Counts = std::pair<std::size_t, std::size_t>;
    if (GENERATE(false, true)) {
        register_routes(store, {{"idle", {}}});
        store->enqueue({"t"});
        store->record(std::array{HistoryRecord{.action = Action::expired}}, {});
        CHECK(kept_after(std::chrono::days{40}) == Counts{0, 1});
        return;
    }
    store->record(std::array{HistoryRecord{.action = Action::discarded}, HistoryRecord{.action = Action::expired}}, {});
    CHECK(kept_after(24h) == Counts{1, 1});
    CHECK(kept_after(2h) == Counts{1, 0});
    CHECK(kept_after(std::chrono::days{28}) == Counts{1, 0});
    CHECK(kept_after(24h) == Counts{0, 0});
}
