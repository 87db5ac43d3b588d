// Handlers that crash, run long or hog the memory.

#include "support/fixtures.hpp"

#include <outbox/deadline_manager.hpp>
#include <outbox/testing/run_until_idle.hpp>

#include <pqxx/transaction>

#include <csignal>
#include <iostream>
#include <set>

using namespace support;

namespace {

struct HandlerFaultsFixture {
    std::unique_ptr<Store> store = each_backend();
    Journal journal;
    std::shared_ptr<Handlers> handlers = std::make_shared<Handlers>();
};

/// Works for that long. False if it was asked to give up.
bool works_for(const Event& event, Duration time) {
    return !eventually([&] { return event.stop.stop_requested(); }, time);
}

std::string key_in_partition(int partition, int skip = 0) {
    for (int i = 0;; ++i) {
        auto key = std::to_string(i);
        if (partition_of({.key = key}, 2) == partition && skip-- == 0) return key;
    }
}

}  // namespace

TEST_CASE("handlers: the process that message 21 kills", "[.]") {
    std::shared_ptr<OutboxBackend> store;
    if (const char* prefix = std::getenv("OUTBOX_REDIS_PREFIX")) {
        store = std::make_shared<RedisBackend>(RedisOptions{.url = variable("OUTBOX_REDIS_URL"), .prefix = prefix});
    } else {
        store = std::make_shared<PostgresBackend>(
            PostgresOptions{.url = variable("OUTBOX_POSTGRES_URL"), .schema = variable("OUTBOX_POSTGRES_SCHEMA")});
    }
    const auto handle = [](const Event& event) {
        // The others are slower, so some of them are running at every crash that they may run beside.
        if (event.payload == "21") std::ignore = std::raise(SIGKILL);
        std::this_thread::sleep_for(10ms);
        std::cout << util::cat("handled ", event.payload.value(), "\n") << std::flush;
    };
    Outbox box{store, {.lease = {.ttl = 1500ms}}};
    const RouteOptions delivery{.partitions = 2, .max_attempts = 3};
    const auto handlers = std::make_shared<Handlers>();
    handlers->on("t", handle);
    box.add_route("r", handlers, delivery);
    DeadlineManager{box, {.delivery = delivery}}.on("order", handle);
    box.start();
    std::cin.get();
}

TEST_CASE("handlers: a message that kills the process becomes dead, and no other does", "[slow]") {
    const auto store = each_real_store();
    if (GENERATE(false, true)) {
        std::vector<Deadline> all;
        for (const auto& number : numbers(0, 200)) all.push_back({"n", {"order", number}, 0s, number});
        store->schedule(all);
    } else {
        store->commit(keyed("t", numbers(0, 200)));
    }
    const DeadLetters dead{store->connect()};
    std::string output;
    const auto handled = [&](const Process& process) {
        const auto text = output + process.output();
        return std::ranges::count_if(numbers(0, 200), [&](const auto& number) {
            return text.find("handled " + number + '\n') != std::string::npos;
        });
    };
    int crashes = 0;
    for (; crashes < 12; ++crashes) {
        Process process{
            {"outbox_tests", "handlers: the process that message 21 kills"}, environment_of(*store), std::nullopt};
        REQUIRE(eventually([&] { return !process.running() || (dead.count() > 0 && handled(process) == 199); }, 60s));
        if (process.running()) break;
        REQUIRE(process.wait() == 128 + SIGKILL);
        output += process.output();
    }
    CHECK(crashes < 12);
    REQUIRE(dead.count() == 1);
    CHECK(dead.list().front().message.payload == "21");
    CHECK(dead.list().front().attempts == 3);
    CHECK_THAT(dead.list().front().reason, ContainsSubstring("the process ended"));
}

TEST_CASE("handlers: an inbox transaction that the server always ends costs attempts") {
    PostgresStore store;
    // Before PostgreSQL 17 there is no such timeout, so there only the second way is tried.
    const bool by_timeout = GENERATE(true, false) && store.sql("SHOW server_version_num") >= "170000";
    auto options = store.options;
    if (by_timeout) options.url += "?options=-c%20transaction_timeout%3D1s";
    std::atomic<int> calls = 0;
    const auto handlers = std::make_shared<Handlers>();
    handlers->on("t", PostgresInbox{options}.wrap("a", [&](pqxx::dbtransaction& transaction, const Event&) {
        ++calls;
        transaction.exec(by_timeout ? "SELECT pg_sleep(60)" : "SELECT pg_terminate_backend(pg_backend_pid())");
    }));
    const Instance app{store.connect(), handlers, {.max_attempts = 2, .backoff = {.first = 1ms}}};
    store.commit({{"t"}});
    REQUIRE(app.has_dead(1));
    CHECK_THAT(app.box.dead_letters().list().front().reason,
               ContainsSubstring(by_timeout ? "transaction_timeout" : "ends whenever the handler runs"));
    CHECK(calls == (by_timeout ? 2 : 7));
}

TEST_CASE_METHOD(HandlerFaultsFixture, "handlers: a stop gives a handler more time than a lease lasts") {
    handlers->on("t", [&](const Event& event) {
        journal.note("began");
        journal.note(works_for(event, 6s) ? "finished" : "interrupted");
    });
    Instance app{store->connect(), handlers};
    const auto id = store->commit({{"t"}}).front();
    REQUIRE(journal.reaches(1));
    CHECK(app.box.stop(60s).clean());
    CHECK(journal.lines() == Strings{"began", "finished"});
    CHECK(app.box.find(id).value().routes.at(0).state == MessageState::delivered);
}

TEST_CASE_METHOD(HandlerFaultsFixture, "handlers: a stop asks a handler to give up only after half of its time") {
    handlers->on("t", [&](const Event& event) {
        journal.note("began");
        works_for(event, 60s);
    });
    Instance app{store->connect(), handlers};
    const auto id = store->commit({{"t"}}).front();
    REQUIRE(journal.reaches(1));
    CHECK(timed([&] { app.box.stop(4s); }) > 1950ms);
    CHECK(app.box.find(id).value().routes.at(0).state == MessageState::pending);
}

TEST_CASE_METHOD(HandlerFaultsFixture, "handlers: a hand-over or a pause waits for them, and none runs twice") {
    handlers->on("t", [&](const Event& event) {
        journal.note("began");
        journal.note(works_for(event, 7s) ? "finished" : "interrupted");
    });
    Instance first{store->connect(), handlers, {.partitions = 2}};
    store->commit({{"t", key_in_partition(0)}, {"t", key_in_partition(1)}});
    REQUIRE(journal.reaches(2));
    const bool pauses = GENERATE(false, true);
    if (pauses) first.box.routes().pause("r");
    const Instance second{store->connect(), handlers};
    REQUIRE(eventually([&] { return pauses ? first.seen->leases == 0 : second.seen->leases == 1; }));
    REQUIRE(eventually([&] { return first.box.snapshot().routes.at(0).backlog == 0; }));
    CHECK(journal.lines() == Strings{"began", "began", "finished", "finished"});
}

TEST_CASE("handlers: one that blocks puts a hand-over off, and the other keys go on meanwhile", "[slow]") {
    const auto store = make_store("memory");
    Journal journal;
    std::atomic<bool> blocked = true;
    const auto handlers = std::make_shared<Handlers>();
    handlers->on("t", [&](const Event& event) {
        journal.note(event.payload.value());
        if (event.payload == "blocks") eventually([&] { return !blocked || event.stop.stop_requested(); }, 100s);
    });
    const Instance first{store->connect(), handlers, {.partitions = 2}};
    store->commit({{"t", key_in_partition(0), "blocks"}, {"t", key_in_partition(1), "blocks"}});
    REQUIRE(journal.reaches(2));
    const Instance second{store->connect(), handlers};
    // The first instance has seen the second once it reports a route that came later.
    Instance marker{store->connect(), {.relay = {.enabled = false}}};
    marker.box.add_route("marker", handlers, {.topics = {"none"}});
    marker.box.start();
    REQUIRE(first.complains_of("route marker has no owner"));
    store->commit({{"t", key_in_partition(0, 1), "free"}, {"t", key_in_partition(1, 1), "free"}});
    CHECK(journal.await(4) == Strings{"blocks", "blocks", "free", "free"});
    CHECK(second.seen->leases == 0);
    blocked = false;
    CHECK(eventually([&] { return second.seen->leases == 1; }));
    CHECK(eventually([&] { return first.box.snapshot().routes.at(0).backlog == 0; }));
    CHECK(journal.lines().size() == 4);
}

TEST_CASE_METHOD(HandlerFaultsFixture, "handlers: busy keys that would fill the memory starve no other key") {
    const Strings busy = GENERATE(Strings{"a"}, Strings{"a", "b"});
    std::map<std::string, Journal, std::less<>> done;
    for (const auto& key : busy) done[key];
    std::atomic<int> count = 0;
    std::atomic<int> count_at_other = -1;
    handlers->on("t", [&](const Event& event) {
        if (event.key == "other") return void(count_at_other = count.load());
        if (count_at_other < 0) std::this_thread::sleep_for(20ms);
        done.find(event.key.value())->second.note(event.payload->substr(0, event.payload->find(' ')));
        ++count;
    });
    const int each = 2000 / static_cast<int>(busy.size());
    for (int first = 0; first < each; first += 50) {
        std::vector<Message> some;
        for (const auto& number : numbers(first, first + 50)) {
            for (const auto& key : busy) some.push_back({"t", key, number + std::string(10'000, ' ')});
        }
        store->commit(some);
    }
    store->commit({{"t", "other"}});
    const Instance app{store->connect(), handlers};
    REQUIRE(eventually([&] { return count == 2000; }, 100s));
    // The memory holds 800 of them, so without making room at least 1,200 would come first.
    CHECK(count_at_other < 600);
    for (const auto& key : busy) CHECK(done[key].lines() == numbers(0, each));
    CHECK(app.recovers());
}

TEST_CASE_METHOD(HandlerFaultsFixture, "handlers: one that blocks on a retry delays no other retry") {
    std::atomic<bool> blocked = true;
    handlers->on("t", [&](const Event& event) {
        const std::string name{event.payload.value()};
        const bool is_retry = std::ranges::count(journal.lines(), name) > 0;
        journal.note(name);
        if (!is_retry) throw std::runtime_error{"not the first time"};
        if (name == "blocks") eventually([&] { return !blocked; }, 100s);
    });
    const Instance app{store->connect(), handlers, {.backoff = {.first = 600ms}}, {.poller = {.interval = 1h}}};
    store->commit({{"t", "a", "blocks"}});
    REQUIRE(journal.reaches(2));
    store->commit({{"t", "b", "1"}, {"t", "b", "2"}});
    CHECK(journal.await(6) == Strings{"blocks", "blocks", "1", "1", "2", "2"});
    blocked = false;
    CHECK(app.recovers());
    CHECK(journal.lines().size() == 6);
}
