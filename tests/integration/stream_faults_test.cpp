// A stream's consumer under load, and through stops.

#include "streams_fixture.hpp"

using namespace support;

namespace {

struct StreamFaultsFixture : StreamsFixture {
    void add_at_once(const std::string& key, const Strings& payloads, std::size_t padding = 0) {
        std::vector<RedisWords> commands{{"MULTI"}};
        for (const auto& payload : payloads)
            commands.push_back(
                {"XADD", stream, "*", "key", key, "payload", payload, "padding", std::string(padding, ' ')});
        commands.push_back({"EXEC"});
        redis.pipeline(commands);
    }
};

}  // namespace

TEST_CASE_METHOD(StreamFaultsFixture, "streams: a consumer that joins gets its share of a backlog") {
    options.batch_size = GENERATE(10U, 1000U);
    std::array<std::atomic<int>, 2> counts{};
    const auto consume_into = [&](std::atomic<int>& count, const std::string& name) {
        handlers = std::make_shared<Handlers>();
        handlers->on("*", [&count](const Event&) { std::this_thread::sleep_for(50ms), ++count; });
        return consume(name);
    };
    // With fewer keys than a batch has entries, most entries wait for their key and not for a worker.
    const bool few_keys = options.batch_size == 10;
    std::vector<RedisWords> commands;
    commands.reserve(600);
    for (int i = 0; i < 600; ++i)
        commands.push_back({"XADD", stream, "*", "key", std::to_string(few_keys ? i % 8 : i)});
    redis.pipeline(commands);
    const auto first = consume_into(counts[0], "one");
    REQUIRE(eventually([&] { return counts[0] >= 20; }));
    const auto second = consume_into(counts[1], "two");
    REQUIRE(eventually([&] { return counts[0] + counts[1] == 600; }));
    CHECK(counts[1] >= 150);
}

TEST_CASE_METHOD(StreamFaultsFixture, "streams: a clean stop costs no attempt") {
    options.max_attempts = 1;
    std::atomic<bool> blocks = true;
    std::atomic<int> calls = 0;
    handlers->on("*", [&](const Event& event) {
        ++calls;
        if (!blocks) return journal.note(event.payload.value());
        eventually([&] { return event.stop.stop_requested(); });
        throw std::runtime_error{"interrupted"};
    });
    add("k", numbers(0, 8));
    for (int stops = 0; stops < 4; ++stops) {
        const auto consumer = consume();
        REQUIRE(eventually([&] { return calls > stops; }));
        consumer->stop(1s);
    }
    blocks = false;
    const auto consumer = consume();
    CHECK(journal.await(8) == numbers(0, 8));
    CHECK(consumer->poison().empty());
}

TEST_CASE_METHOD(StreamFaultsFixture, "streams: a busy key that would fill the memory starves no other key") {
    std::atomic<int> count_at_other = -1;
    handlers->on("*", [&](const Event& event) {
        if (event.key == "other") return void(count_at_other = static_cast<int>(journal.lines().size()));
        if (count_at_other < 0) std::this_thread::sleep_for(20ms);
        journal.note(event.payload.value());
    });
    add_at_once("busy", numbers(0, 2000), 10'000);
    add("other", {""});
    const auto consumer = consume();
    CHECK(journal.await(2000, 100s) == numbers(0, 2000));
    CHECK(count_at_other < 600);
    CHECK(nothing_pending());
    redis({"DEL", stream});
}

TEST_CASE_METHOD(StreamFaultsFixture, "streams: large entries that follow small ones stay within the memory") {
    struct PageCounter final : Observer {
        void on_batch(const Reader& /*reader*/, Duration /*time*/) override { ++pages; }
        std::atomic<int> pages = 0;
    };
    const auto counter = std::make_shared<PageCounter>();
    options.observer = counter;
    options.in_flight_bytes = 1 << 20;
    handlers->on("*", journal.handler());
    add_at_once("k", numbers(0, 3000));
    const auto consumer = consume();
    REQUIRE(journal.reaches(3000));
    REQUIRE(nothing_pending());
    const int before = counter->pages;
    add_at_once("k", numbers(3000, 3100), 100'000);
    CHECK(journal.await(3100) == numbers(0, 3100));
    CHECK(nothing_pending());
    CHECK(counter->pages - before >= 10);
    CHECK_FALSE(seen->logged("error"));
    redis({"DEL", stream});
}

TEST_CASE_METHOD(StreamFaultsFixture, "streams: a replay of poison that the inbox may have forgotten must be forced") {
    const PostgresStore store;
    std::atomic<bool> mended = false;
    handlers->on("*", PostgresInbox{store.options}.wrap("a", [&](auto& /*transaction*/, const Event& event) {
        if (!mended) throw Reject{"no"};
        journal.note(event.payload.value());
    }));
    redis({"XADD", stream, "1000-0", "payload", "old"});
    add("k", {"new"});
    const auto consumer = consume();
    REQUIRE(eventually([&] { return consumer->poison().size() == 2; }));
    const auto poison = consumer->poison();
    mended = true;
    store.sql("UPDATE @.state SET inbox_horizon = now() - interval '1 hour'");
    CHECK_THROWS_AS(consumer->replay(stream, poison[0].entry), NeedsForce);
    CHECK(consumer->replay(stream, poison[1].entry));
    CHECK(journal.await(1) == Strings{"new"});
    CHECK(consumer->replay(stream, poison[0].entry, Force::yes));
    CHECK(journal.await(2) == Strings{"new", "old"});
}
