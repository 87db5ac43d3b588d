#include "support/fixtures.hpp"

using namespace support;

namespace {
constexpr TimePoint noon{12h};
constexpr BreakerOptions touchy{.window = 10, .minimum = 4, .failure_rate = 0.5, .open_time = 2s, .probes = 2};
}  // namespace

TEST_CASE("a breaker opens on its rate, and only past its minimum") {
    CircuitBreaker breaker{touchy};
    breaker.record(0, 3, noon);
    CHECK(breaker.state() == BreakerState::closed);
    breaker.record(0, 1, noon);
    CHECK(breaker.state() == BreakerState::open);
    CHECK(breaker.allowance(noon + 1999ms) == 0);
    CHECK(breaker.allowance(noon + 2s) == 2);
}

TEST_CASE("a breaker forgets what has left its window") {
    CircuitBreaker breaker{touchy};
    for (int i = 0; i < 5; ++i) breaker.record(1000, 4, noon);
    CHECK(breaker.state() == BreakerState::closed);
    breaker.record(0, 1, noon);
    CHECK(breaker.state() == BreakerState::open);
}

TEST_CASE("a half-open breaker goes by its probes") {
    CircuitBreaker breaker{touchy};
    Strings seen;
    breaker.subscribe([&](auto transition) { seen.emplace_back(to_string(transition.to)); });
    breaker.trip(noon);
    breaker.allowance(noon + 2s);
    breaker.ran_dry();
    breaker.record(1, 0, noon + 2s);
    REQUIRE(seen == Strings{"open", "half-open"});

    SECTION("enough successes close it") {
        breaker.record(1, 0, noon + 2s);
        CHECK(seen.back() == "closed");
    }
    SECTION("so does one, when there is nothing more to send") {
        breaker.ran_dry();
        CHECK(seen.back() == "closed");
    }
    SECTION("one failure opens it again") {
        breaker.record(5, 1, noon + 3s);
        CHECK(seen.back() == "open");
        CHECK(breaker.open_until() == noon + 5s);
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
