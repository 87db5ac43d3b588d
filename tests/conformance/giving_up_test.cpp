// Expiry and erasure.

#include "support/fixtures.hpp"

#include <outbox/testing/manual_clock.hpp>
#include <outbox/testing/run_until_idle.hpp>

using namespace support;

namespace {

struct ExpiryFixture {
    /// Within a lease, so that nothing is read again for that reason.
    void pass(Duration time) {
        clock->advance(time);
        REQUIRE(run_until_idle(app.box));
    }

    [[nodiscard]] MessageState state_of(const Uuid& id) const { return app.box.find(id).value().routes.at(0).state; }

    std::shared_ptr<ManualClock> clock = std::make_shared<ManualClock>();
    std::shared_ptr<MemoryBackend> store = std::make_shared<MemoryBackend>(clock);
    std::shared_ptr<RecordingPublisher> publisher = std::make_shared<RecordingPublisher>();
    Instance app{store, {.lease = {.ttl = 24h}, .clock = clock}};
};

}  // namespace

TEST_CASE(
    "expiry: a message that has expired is counted and not sent, and one that has not is sent as it was written") {
    const auto store = each_backend();
    const Message fresh{.topic = "t", .key = "k", .payload = "fresh", .headers = {{"h", "v"}}, .expires = 1h};
    const auto ids = store->commit({{.topic = "t", .key = "k", .payload = "by delay", .expires = 0s},
                                    {.topic = "t", .key = "k", .expires = store->connect()->read_stats({}).now},
                                    {.topic = "t", .payload = "scheduled", .due = 0s, .expires = 0s},
                                    fresh});
    const auto publisher = std::make_shared<RecordingPublisher>();
    Instance app{store->connect(), publisher};
    REQUIRE(eventually([&] { return app.seen->expired == 3; }));
    REQUIRE(run_until_idle(app.box));
    REQUIRE(publisher->deliveries().size() == 1);
    CHECK(publisher->deliveries()[0].message == Message{"t", "k", "fresh", {{"h", "v"}}});
    CHECK(app.box.find(ids[0]).value().routes.at(0).state == MessageState::expired);
    const auto found = app.box.find(ids[3]).value();
    CHECK(found.expires_at == found.enqueued_at.value() + 1h);
    CHECK(app.box.history().list({.part = HistoryPart::expiries}).size() == 3);
    CHECK(app.box.snapshot().routes.at(0).backlog == 0);
}

TEST_CASE_METHOD(ExpiryFixture, "expiry: a message that is retrying, postponed or dead frees its key when it expires") {
    const auto outcome = GENERATE(Outcome::retry, Outcome::later, Outcome::rejected);
    publisher->script([=](const Entry& entry) {
        return entry.payload == "code" ? Result{nullptr, outcome, "no good", 5h} : Result{};
    });
    app.box.add_route("r", publisher, {.backoff = {.first = 5h, .cap = 5h}});
    const auto id = store->enqueue({.topic = "t", .key = "k", .payload = "code", .expires = 1min});
    store->enqueue({"t", "k", "next"});
    pass(0s);
    pass(59s);
    CHECK(publisher->payloads().empty());
    pass(1s);
    CHECK(arrives(*publisher, 1));
    CHECK(publisher->payloads() == Strings{"next"});
    CHECK(state_of(id) == MessageState::expired);
    CHECK(app.seen->expired == 1);
}

TEST_CASE_METHOD(ExpiryFixture, "expiry: a dead message expires under the route's next owner too") {
    publisher->script(failing("code", Outcome::rejected));
    store->enqueue({.topic = "t", .key = "k", .payload = "code", .expires = 1min});
    store->enqueue({"t", "k", "next"});
    {
        Instance former{store, publisher, {}, {.clock = clock}};
        REQUIRE(run_until_idle(former.box));
    }
    app.box.add_route("r", publisher);
    pass(0s);
    pass(1min);
    CHECK(arrives(*publisher, 1));
}

TEST_CASE_METHOD(ExpiryFixture, "expiry: what expired while its topic was parked is not sent when the topic is back") {
    publisher->script([](const Entry&) { return Result{nullptr, Outcome::topic_unavailable}; });
    app.box.add_route("r", publisher);
    for (const auto& key : numbers(0, 300)) store->enqueue({.topic = "t", .key = key, .expires = 1min});
    store->enqueue({"t", "7", "kept"});
    pass(0s);
    publisher->script({});
    pass(2min);
    CHECK(publisher->payloads() == Strings{"kept"});
    CHECK(app.seen->expired == 300);
}

TEST_CASE_METHOD(ExpiryFixture, "expiry: a message that expires behind a slow handler does not reach its own") {
    Journal journal;
    const auto handlers = std::make_shared<Handlers>();
    handlers->on("t", [&](const Event& event) {
        if (event.payload == "slow") clock->advance(2min);
        journal.note(event.payload.value());
    });
    app.box.add_route("r", handlers);
    store->enqueue({"t", "k", "slow"});
    const auto id = store->enqueue({.topic = "t", .key = "k", .payload = "code", .expires = 1min});
    store->enqueue({"t", "k", "next"});
    pass(0s);
    CHECK(journal.lines() == Strings{"slow", "next"});
    CHECK(state_of(id) == MessageState::expired);
}

TEST_CASE("erasure: a key goes from the log, the held set and the schedule, and undelivered messages only by force") {
    const auto store = each_backend();
    const auto publisher = std::make_shared<RecordingPublisher>();
    publisher->script(failing("bad", Outcome::rejected));
    Instance app{store->connect(), publisher, {.topics = {"t", "u"}}};
    store->commit({{"t", "ann", "sent"},
                   {"t", "ann", "bad"},
                   {"t", "ann", "waits"},
                   {"u", "ann", "sent"},
                   {"t", "bob", "kept"},
                   {"stray", "ann"},
                   {.topic = "t", .key = "ann", .due = 1h},
                   {.topic = "t", .key = "bob", .due = 1h}});
    store->schedule({{"pay", {"customer", "ann"}, 1h}});
    REQUIRE(run_until_idle(app.box));
    auto eraser = app.box.eraser();
    const auto erase = [&](const MessageFilter& filter, Force force) {
        const auto [finished, undelivered] = eraser.erase(filter, force);
        return util::cat(finished, " and ", undelivered);
    };
    CHECK_THROWS_AS(erase({.key = "ann"}, Force::no), NeedsForce);
    CHECK(app.box.search({.key = "ann"}).size() == 7);
    CHECK(erase({.topic = "u", .key = "ann"}, Force::no) == "1 and 0");
    CHECK(erase({.key = "ann"}, Force::yes) == "1 and 5");

    CHECK(app.box.search({.key = "ann"}).empty());
    CHECK(retained(*store->connect()) == Strings{"kept"});
    CHECK(app.box.held().empty());
    CHECK(app.box.scheduled().count() == 1);
    store->commit({{"t", "ann", "new"}});
    REQUIRE(arrives(*publisher, 4));
    CHECK(publisher->payloads().back() == "new");
}

TEST_CASE("erasure: a relay that has the messages in flight neither stores nor sends them afterwards") {
    const auto store = each_backend();
    Journal journal;
    const auto handlers = std::make_shared<Handlers>();
    handlers->on("t", [&](const Event& event) {
        journal.note(event.payload.value());
        if (event.payload != "running") return;
        const bool asked_to_stop = eventually([&] { return event.stop.stop_requested(); });
        journal.note(asked_to_stop ? "stopped" : "not stopped");
        throw Reject{"no good"};
    });
    store->commit(messages("t", "ann", {"running", "queued"}));
    Instance app{store->connect(), handlers};
    REQUIRE(journal.reaches(1));
    CHECK(app.box.eraser().erase({.key = "ann"}, Force::yes).undelivered == 2);
    REQUIRE(journal.reaches(2));

    store->commit({{"t", "ann", "new"}});
    CHECK(journal.await(3) == Strings{"running", "stopped", "new"});
    REQUIRE(run_until_idle(app.box));
    CHECK(app.box.held().empty());
    CHECK(app.recovers());
}

TEST_CASE("erasure: repeating one that failed half-way still makes the relay forget the message") {
    const auto store = each_backend();
    Journal journal;
    const auto handlers = std::make_shared<Handlers>();
    handlers->on("t", [&](const Event& event) {
        journal.note(event.payload.value());
        if (event.payload == "running") eventually([&] { return event.stop.stop_requested(); });
    });
    store->commit(messages("t", "ann", {"running", "queued"}));
    const Instance app{store->connect(), handlers};
    REQUIRE(journal.reaches(1));
    const auto backend = store->connect();
    REQUIRE(backend->erase(backend->read_catalog({}), {{1, 2}}, {}) == 2);
    app.box.eraser().erase({.topic = "t", .key = "ann"}, Force::yes);
    store->commit({{"t", "ann", "new"}});
    CHECK(journal.await(2) == Strings{"running", "new"});
}

TEST_CASE("erasure: of unrouted messages spares the records that a source received from a topic of that name") {
    const auto store = std::make_shared<MemoryBackend>();
    const std::array route{NewReader{{.id = 1, .route = "sub", .kind = "handlers", .patterns = {"outbox.in.sub.*"}}}};
    store->swap_readers(store->read_catalog({}), route, {}, {});
    store->enqueue({"orders", "k", "stray"});
    const Entry received{.id = Uuid::generate(), .topic = "outbox.in.sub.orders", .payload = "received"};
    store->receive({.source = "sub", .items = {{received}}}, {});
    REQUIRE(search_messages(*store, {.topic = "orders"}).size() == 2);
    CHECK(Eraser{store}.erase({.topic = "orders", .unrouted = true}, Force::yes).undelivered == 1);
    CHECK(retained(*store) == Strings{"received"});
}
