#include "support/fixtures.hpp"

using namespace support;

namespace {
constexpr TimePoint start{1h};
constexpr BreakerOptions small{.window = 10, .minimum = 4, .failure_rate = 0.5, .open_time = 2s, .probes = 2};
}  // namespace

TEST_CASE("a breaker opens on its rate, and only past its minimum") {
    CircuitBreaker breaker{small};
    breaker.record(0, 3, start);
    CHECK(breaker.state() == BreakerState::closed);
    breaker.record(0, 1, start);
    CHECK(breaker.state() == BreakerState::open);
    CHECK(breaker.allowance(start + 1999ms) == 0);
    CHECK(breaker.allowance(start + 2s) == 2);
}

TEST_CASE("a breaker forgets what has left its window") {
    CircuitBreaker breaker{small};
    for (int i = 0; i < 5; ++i) breaker.record(1000, 4, start);
    CHECK(breaker.state() == BreakerState::closed);
    breaker.record(0, 1, start);
    CHECK(breaker.state() == BreakerState::open);
}

TEST_CASE("a half-open breaker goes by its probes") {
    CircuitBreaker breaker{small};
    Strings seen;
    breaker.subscribe([&](auto transition) { seen.emplace_back(to_string(transition.to)); });
    breaker.trip(start);
    breaker.allowance(start + 2s);
    breaker.ran_dry();
    breaker.record(1, 0, start + 2s);
    REQUIRE(seen == Strings{"open", "half-open"});

    SECTION("enough successes close it") {
        breaker.record(1, 0, start + 2s);
        CHECK(seen.back() == "closed");
    }
    SECTION("so does one, when there is nothing more to send") {
        breaker.ran_dry();
        CHECK(seen.back() == "closed");
    }
    SECTION("one failure opens it again") {
        breaker.record(5, 1, start + 3s);
        CHECK(seen.back() == "open");
        CHECK(breaker.open_until() == start + 5s);
    }
}

TEST_CASE("a breaker that is forced open stops a route until it is released") {
    const auto backend = std::make_shared<MemoryBackend>();
    const auto one = std::make_shared<RecordingPublisher>();
    const auto other = std::make_shared<RecordingPublisher>();
    Instance app{backend, {.breaker = {.open_time = 1ms}}};
    app.box.add_route("a", one);
    app.box.add_route("same", one, {.topics = {"none"}});
    app.box.add_route("b", other);
    CHECK(&app.box.breaker("a") == &app.box.breaker("same"));
    app.box.breaker("a").force_open();
    app.box.start();
    backend->enqueue({"t", "k", "1"});
    REQUIRE(arrives(*other, 1));
    CHECK(app.complains_of("route a: breaker open"));
    CHECK(one->deliveries().empty());
    app.box.breaker("a").release();
    CHECK(arrives(*one, 1));
    CHECK(eventually([&] { return app.box.breaker("a").state() == BreakerState::closed; }));
}
