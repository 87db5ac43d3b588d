#include "support/fixtures.hpp"

#include <outbox/testing/manual_clock.hpp>

#include <future>
#include <latch>

using namespace support;

namespace {

struct Probe final : Component {
    Probe(Strings& shared, std::string label) : events{shared}, name{std::move(label)} {}

    void start(const std::stop_token&) override {
        if (broken) throw std::runtime_error{name + " is broken"};
        events.push_back("+" + name);
    }

    bool stop(Cutoff deadline) override {
        events.push_back("-" + name);
        deadlines.push_back(deadline);
        return !stuck;
    }

    Strings& events;
    std::string name;
    bool broken = false;
    bool stuck = false;
    /// One for each call of `stop`.
    std::vector<Cutoff> deadlines;
};

struct ScheduleFixture {
    std::shared_ptr<Probe> add(const std::string& name, int phase) {
        auto probe = std::make_shared<Probe>(events, name);
        scheduler.add(name, phase, probe);
        return probe;
    }

    Tick& add_counting(const std::string& name, Duration interval, const std::function<void()>& more = [] {}) {
        return scheduler.add_tick({name, interval, [this, more](auto) {
                                       ++runs;
                                       more();
                                       return std::nullopt;
                                   }});
    }

    /// Time passes in steps until the ticks have run that often.
    bool runs_reach(int count, Duration step) {
        return eventually([&] {
            clock->advance(step);
            return runs >= count;
        });
    }

    Strings events;
    std::atomic<int> runs = 0;
    std::shared_ptr<Witness> seen = std::make_shared<Witness>();
    std::shared_ptr<ManualClock> clock = std::make_shared<ManualClock>();
    Logger logger{std::make_shared<spdlog::logger>("outbox", seen), clock};
    Scheduler scheduler{*clock, logger, *seen, 10s};
};

}  // namespace

TEST_CASE_METHOD(ScheduleFixture, "components start in phase order, once, and stop in reverse") {
    add("late", 2);
    add("first", 1);
    add("second", 1);
    CHECK_FALSE(scheduler.is_running());
    scheduler.start();
    scheduler.start();
    CHECK(scheduler.is_running());
    CHECK_THROWS_AS(add("more", 3), LifecycleError);
    CHECK(scheduler.stop().clean());
    CHECK(scheduler.stop().clean());
    CHECK_FALSE(scheduler.is_running());
    CHECK(events == Strings{"+first", "+second", "+late", "-late", "-second", "-first"});
    CHECK_THROWS_WITH(scheduler.start(), ContainsSubstring("start() after stop()"));
}

TEST_CASE_METHOD(ScheduleFixture, "a failed start stops what it started, and can be tried again") {
    add("a", 1);
    const auto broken = add("b", 2);
    add("c", 3);
    broken->broken = true;
    CHECK_THROWS_WITH(scheduler.start(), "b is broken");
    CHECK(events == Strings{"+a", "-a"});
    CHECK_FALSE(scheduler.is_running());
    broken->broken = false;
    scheduler.start();
    CHECK(events.back() == "+c");
}

TEST_CASE_METHOD(ScheduleFixture, "the stop callback always runs") {
    add("a", 1);
    const std::string state = GENERATE("never started", "running", "stopped");
    if (state != "never started") scheduler.start();
    if (state == "stopped") scheduler.stop();
    const auto done = std::make_shared<std::promise<bool>>();
    scheduler.stop([done](const StopResult& result) { done->set_value(result.clean()); });
    CHECK(done->get_future().get());
    CHECK_FALSE(scheduler.is_running());
}

TEST_CASE("a tick runs on its interval, sooner if it asks, and when woken") {
    ScheduleFixture f;
    std::optional<Duration> wish;
    auto& tick = f.scheduler.add_tick({"t", 10s, [&](auto) { return ++f.runs, wish; }});
    CHECK(tick.step({}) == f.clock->now() + 10s);
    f.clock->advance(9s);
    tick.step({});
    CHECK(f.runs == 1);
    wish = 2s;
    tick.wake();
    CHECK(tick.step({}) == f.clock->now() + 2s);
    CHECK(f.runs == 2);
}

TEST_CASE_METHOD(ScheduleFixture, "a tick that throws is logged sparingly and runs again") {
    const auto& tick = add_counting("flaky", 1ms, [] { throw 42; });
    scheduler.start();
    REQUIRE(runs_reach(5, 1ms));
    scheduler.stop();
    CHECK(seen->failed_ticks >= 4);
    CHECK_THAT(tick.error(), ContainsSubstring("not a std::exception"));
    const auto text = seen->text();
    CHECK(text.find("[error] tick flaky") != std::string::npos);
    CHECK(text.find("tick flaky") == text.rfind("tick flaky"));
}

TEST_CASE("a stuck tick delays no other, and stop names it by the deadline") {
    std::latch release{1};
    std::atomic<bool> entered = false;
    ScheduleFixture f;
    f.add("early", 0);
    f.add_counting("slow", 1s, [&] {
        entered = true;
        release.wait();
    });
    f.add_counting("quick", 1s);
    f.scheduler.start();
    CHECK(f.runs_reach(10, 1s));
    CHECK(eventually([&] { return entered.load(); }));
    StopResult result;
    const auto time = timed([&] { result = f.scheduler.stop(4s); });
    CHECK(time >= 4s);
    CHECK(time < 5s);
    CHECK(result.stuck == Strings{"tick slow"});
    CHECK(f.events.back() == "-early");
    release.count_down();
}

TEST_CASE_METHOD(ScheduleFixture, "stuck components share one deadline, and each leaves time for the others") {
    const std::array probes{add("a", 1), add("b", 2)};
    for (const auto& probe : probes) probe->stuck = true;
    scheduler.start();
    const auto deadline = std::chrono::steady_clock::now() + 1h;
    CHECK(scheduler.stop(deadline).stuck == Strings{"b", "a"});
    for (const auto& probe : probes) {
        REQUIRE(probe->deadlines.size() == 2);
        CHECK(probe->deadlines[0] < deadline - 10min);
        CHECK(probe->deadlines[1] == deadline);
    }
}

TEST_CASE("an outbox has six ticks, and all but the two checks can be switched off") {
    const auto names = [](OutboxOptions options) {
        Outbox box{std::make_shared<MemoryBackend>(), std::move(options)};
        Strings all;
        for (const auto* tick : box.scheduler().ticks()) all.push_back(tick->name());
        return all;
    };
    CHECK(names({}) == Strings{"poller", "durability", "unrouted", "purger", "retention", "repair"});
    CHECK(names({.poller = {false}, .purger = {false}, .retention = {false}, .repair = {false}}) ==
          Strings{"durability", "unrouted"});
}

TEST_CASE("maintenance: moves of due messages shrink while the store is slow, so that heartbeats get through") {
    struct Sluggish final : MemoryBackend {
        explicit Sluggish(const std::shared_ptr<ManualClock>& manual) : MemoryBackend{manual}, clock{manual} {}

        Promotion promote(const Budget& budget, const Stop& stop) override {
            auto promotion = MemoryBackend::promote(budget, stop);
            clock->advance(time_per_message * promotion.moved);
            return promotion;
        }

        std::shared_ptr<ManualClock> clock;
        Duration time_per_message = 500us;
    };
    const auto store = std::make_shared<Sluggish>(std::make_shared<ManualClock>());
    for (int i = 0; i < 5000; ++i) store->enqueue({.topic = "t", .due = 0s});
    detail::Context context{store, {.clock = store->clock}};
    detail::Maintenance maintenance{context};
    const auto move = [&] { return maintenance.promote({}).moved; };
    CHECK(move() == 2000);
    CHECK(move() == 200);
    store->time_per_message = 1us;
    CHECK(move() == 200);
    CHECK(move() == 2000);
}
