#include "support/fixtures.hpp"

#include <outbox/cloud_events.hpp>
#include <outbox/json.hpp>
#include <outbox/testing.hpp>

#include <latch>

using namespace support;

namespace {

struct HandlersFixture {
    explicit HandlersFixture(const HandlersOptions& options = {}, RouteOptions route = {})
        : handlers{std::make_shared<Handlers>(options)} {
        app.box.add_route("r", handlers, std::move(route));
    }

    Uuid send(const std::string& topic, const std::string& type, const std::string& payload) const {
        return store->enqueue({topic, "k", payload, {{"type", type}}});
    }

    RouteState settle(const Uuid& id, Duration by = {}) {
        clock->advance(by);
        REQUIRE(run_until_idle(app.box));
        return app.box.find(id).value().routes.at(0);
    }

    Journal journal;
    std::shared_ptr<ManualClock> clock = std::make_shared<ManualClock>();
    std::shared_ptr<MemoryBackend> store = std::make_shared<MemoryBackend>(clock);
    std::shared_ptr<Handlers> handlers;
    Instance app{store, {.clock = clock}};
};

template <class Failure>
Handler throwing(const Failure& failure) {
    return [=](const Event&) { throw Failure{failure}; };
}

}  // namespace

TEST_CASE_METHOD(HandlersFixture,
                 "handlers: an event goes to those of its topic and type, or else to the general one") {
    handlers->always(journal.handler("always "));
    handlers->otherwise(journal.handler("otherwise "));
    handlers->on("a.*", journal.handler("glob "));
    handlers->on("a.b", "Paid", journal.handler("typed "));
    handlers->on("c", "Paid", journal.handler("other "));
    settle(send("a.b", "Paid", "1"));
    settle(send("a.b", "Placed", "2"));
    settle(send("c", "Placed", "3"));
    settle(store->enqueue(as_cloud_event({"c", "k", "4"}, {.type = "Paid", .source = "/"})));
    CHECK(journal.lines() == Strings{"glob 1", "typed 1", "always 1", "glob 2", "always 2", "otherwise 3", "always 3",
                                     "other 4", "always 4"});
}

TEST_CASE("handlers: all must succeed, unless one is enough") {
    const bool atomic = GENERATE(true, false);
    HandlersFixture f{{.atomic = atomic}};
    f.handlers->on("*", throwing(Reject{"never"}));
    f.handlers->on("both", throwing(std::runtime_error{"not now"}));
    f.handlers->on("one", f.journal.handler());
    CHECK(f.settle(f.send("one", "", "x")).state == (atomic ? MessageState::dead : MessageState::delivered));
    CHECK(f.journal.lines() == Strings{"x"});
    CHECK(f.app.seen->logged("never"));
    CHECK(f.settle(f.send("both", "", "y")).held.reason == "not now");
    f.handlers->on("put-off", f.journal.handler());
    f.handlers->on("put-off", throwing(Later{1h}));
    CHECK(f.settle(f.send("put-off", "", "z")).state == MessageState::retrying);
}

TEST_CASE("handlers: throwing costs attempts, and asking for later or an outage does not") {
    HandlersFixture f{{}, {.max_attempts = 2}};
    std::atomic<int> calls = 0;
    f.handlers->on("t", [&](const Event&) {
        if (++calls <= 3) throw Later{1h};
        throw std::runtime_error{"broken"};
    });
    const auto id = f.send("t", "", "1");
    const auto behind = f.send("t", "", "2");
    CHECK(f.settle(behind).state == MessageState::waiting);
    CHECK(f.settle(id, 59min).state == MessageState::retrying);
    CHECK(calls == 1);
    CHECK(f.settle(id, 1min).held.attempts == 0);
    CHECK(f.settle(id, 1h).held.attempts == 0);
    CHECK(f.settle(id, 1h).held.attempts == 1);
    const auto dead = f.settle(id, 1s);
    CHECK(dead.state == MessageState::dead);
    CHECK(dead.held.reason == "broken");
    CHECK(dead.held.last_failed_at - dead.held.first_failed_at == 1s);

    const auto store = std::make_shared<MemoryBackend>();
    const auto flaky = std::make_shared<Handlers>();
    flaky->on("t", [&](const Event& event) {
        if (++calls < 10) throw Unavailable{"the database is down"};
        f.journal.note(event.payload.value());
    });
    const Instance app{store, flaky, {.max_attempts = 1}, {.breaker = {.open_time = 1ms}}};
    for (const auto& message : messages("t", "k", {"1", "2"})) store->enqueue(message);
    CHECK(f.journal.await(2) == Strings{"1", "2"});
}

TEST_CASE_METHOD(HandlersFixture, "handlers: an event with no handler is kept and reported until it has one") {
    handlers->on("known", "Old", journal.handler());
    const auto untaken = send("unknown", "", "1");
    const auto untyped = send("known", "New", "2");
    CHECK(settle(untaken).held.attempts == 0);
    CHECK(settle(untyped).held.reason == "no handler takes the type \"New\"");
    settle(untaken, 1s);
    CHECK(app.box.snapshot().health.reasons.back() == "route r has parked topic \"unknown\": it has no handler");

    handlers->on("unknown", journal.handler());
    handlers->on("known", "New", journal.handler());
    CHECK(settle(untaken, 5s).state == MessageState::delivered);
    CHECK(std::ranges::is_permutation(journal.lines(), Strings{"1", "2"}));
}

TEST_CASE_METHOD(HandlersFixture, "handlers: a payload that does not fit its type is dead at once, and is not quoted") {
    handlers->on("*", typed<std::map<std::string, int>>(
                          [&](const auto& value, const Event&) { journal.note(std::to_string(value.at("n"))); }));
    CHECK(settle(send("good", "", "\xef\xbb\xbf{\"n\": 7}\r\n")).state == MessageState::delivered);
    CHECK(journal.lines() == Strings{"7"});
    for (const auto& payload : Strings{"secret", R"({"n": "secret"})", R"({"n": 1e4242})",
                                       std::string(100'000, '[') + std::string(100'000, ']')}) {
        const auto found = settle(send(unique_name(), "", payload));
        CHECK(found.state == MessageState::dead);
        CHECK_THAT(found.held.reason,
                   ContainsSubstring("payload") && !ContainsSubstring("secret") && !ContainsSubstring("4242"));
    }
}

TEST_CASE("handlers: keys run in parallel up to the number of workers, and each in order") {
    HandlersFixture f{{.workers = 3}, {.partitions = 2}};
    std::latch together{3};
    std::mutex mutex;
    std::map<std::string, Strings> seen;
    int running = 0;
    int most = 0;
    int started = 0;
    f.handlers->on("t", [&](const Event& event) {
        std::unique_lock lock{mutex};
        most = std::max(most, ++running);
        seen[std::string{event.key.value()}].emplace_back(event.payload.value());
        const bool among_first = ++started <= 3;
        lock.unlock();
        if (among_first) together.arrive_and_wait();
        lock.lock();
        --running;
    });
    for (const auto& payload : numbers(0, 200)) {
        for (const auto& key : numbers(0, 8)) f.store->enqueue({"t", key, payload});
    }
    REQUIRE(run_until_idle(f.app.box));
    CHECK(most == 3);
    for (const auto& key : numbers(0, 8)) CHECK(seen[key] == numbers(0, 200));
}

TEST_CASE("handlers: a stop waits for the running ones only, and repeats nothing") {
    const auto store = std::make_shared<MemoryBackend>();
    Journal journal;
    const auto slow = std::make_shared<Handlers>();
    slow->on("t", [&](const Event& event) {
        journal.note(event.payload.value());
        std::this_thread::sleep_for(20ms);
    });
    for (const auto& message : messages("t", "k", numbers(0, 3000))) store->enqueue(message);
    Instance first{store, slow};
    REQUIRE(journal.await(3).size() >= 3);
    CHECK(first.box.stop(1min).clean());
    CHECK(journal.lines().size() < 1000);
    CHECK(store->read_catalog({}).readers.at(0).held_lanes == 0);

    const auto quick = std::make_shared<Handlers>();
    quick->on("t", journal.handler());
    const Instance second{store, quick};
    CHECK(journal.await(3000) == numbers(0, 3000));
}

TEST_CASE("handlers: stop names a stuck one, which is asked to give up") {
    const auto store = std::make_shared<MemoryBackend>();
    Journal journal;
    std::latch released{1};
    const auto handlers = std::make_shared<Handlers>();
    handlers->on("t", [&](const Event& event) {
        journal.note("started");
        if (eventually([&] { return event.stop.stop_requested(); })) journal.note("asked");
        released.wait();
    });
    store->enqueue({"t"});
    Instance app{store, handlers};
    CHECK(journal.await(1).size() == 1);
    CHECK(std::ranges::count(app.box.stop(300ms).stuck, "relay") == 1);
    CHECK(journal.await(2) == Strings{"started", "asked"});
    released.count_down();
}

TEST_CASE("cloud events: the attributes become the headers of Kafka's binary mode") {
    const std::chrono::sys_days day{std::chrono::year{2027} / 1 / 31};
    const auto message = as_cloud_event(
        {"t", "k", "{}"},
        {.type = "a.b", .source = "/s", .id = "7", .time = day + 1500ms, .extensions = {{"tenant", "é"}}});
    CHECK(message.headers == std::vector<Header>{{"ce_specversion", "1.0"},
                                                 {"ce_id", "7"},
                                                 {"ce_source", "/s"},
                                                 {"ce_type", "a.b"},
                                                 {"ce_time", "2027-01-31T00:00:01.500000Z"},
                                                 {"content-type", "application/json"},
                                                 {"ce_tenant", "é"}});
    CHECK_THROWS_AS(as_cloud_event({"t"}, {.type = "a"}), InvalidMessage);
    CHECK_THROWS_AS(as_cloud_event({"t"}, {.type = "a", .source = "/", .extensions = {{"id", "x"}}}), InvalidMessage);
    CHECK_THROWS_AS(as_cloud_event({"t"}, {.type = "a", .source = "/", .extensions = {{"A-b", "x"}}}), InvalidMessage);
}
