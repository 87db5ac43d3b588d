// The relay, stepped by hand under a manual clock.

#include "support/fixtures.hpp"

#include <outbox/testing/manual_clock.hpp>

using namespace support;

namespace {

/// Answers nothing until told to.
struct Silent final : Publisher {
    struct Open final : Session {
        explicit Open(Silent& parent) : owner{parent} { ++owner.sessions; }
        ~Open() override { --owner.sessions; }
        void submit(std::span<const Entry> entries) override {
            owner.submitted += entries.size();
            owner.latest = entries;
        }
        std::vector<Result> poll() override { return std::exchange(owner.answers, {}); }
        Silent& owner;
    };

    [[nodiscard]] std::string kind() const override { return "recording"; }
    std::unique_ptr<Session> open(const SessionContext&) override { return std::make_unique<Open>(*this); }

    int sessions = 0;
    std::size_t submitted = 0;
    std::span<const Entry> latest;
    std::vector<Result> answers;
};

/// Lets something happen once, while the answer to a read is on its way.
struct SlowStore final : MemoryBackend {
    using MemoryBackend::MemoryBackend;

    Page read(const Cursor& cursor, const Budget& budget, const Stop& stop) override {
        auto page = MemoryBackend::read(cursor, budget, stop);
        if (meanwhile) std::exchange(meanwhile, {})();
        return page;
    }

    std::function<void()> meanwhile;
};

/// Its relay may copy two small messages between checkpoints.
struct CrampedStore final : MemoryBackend {
    using MemoryBackend::MemoryBackend;

    std::optional<std::size_t> measure_room(const Stop&) override { return 3500; }
};

struct SteppedFixture {
    void start(std::shared_ptr<Publisher> destination, RouteOptions options = {}, OutboxOptions engine = {}) {
        engine.clock = clock;
        context = std::make_unique<detail::Context>(store, witnessed(seen, engine));
        options.breaker = breaker;
        options.backoff.jitter = 0;
        route = {"r", std::move(destination), std::move(options)};
        const auto reader = detail::register_route(*store, route, util::random_number, {}).readers.at(0);
        lease = store->renew_leases({"me", 24h, {}, {reader.id}}, {}).at(0);
        relay = std::make_unique<Relay>(*context, route, reader, 1);
        relay->renew(lease, never - 1s);
    }

    void run_for(Duration time) {
        for (const auto end = clock->now() + time;; clock->advance(10ms)) {
            relay->announce(Notification::log);
            for (int i = 0; i < 8; ++i) relay->step();
            if (clock->now() >= end) return;
        }
    }

    void write(const std::vector<Message>& all) const {
        for (const auto& message : all) store->enqueue(message);
    }

    [[nodiscard]] ReaderState stored() const { return store->read_catalog({}).readers.at(0); }

    std::shared_ptr<ManualClock> clock = std::make_shared<ManualClock>();
    std::shared_ptr<MemoryBackend> store = std::make_shared<MemoryBackend>(clock);
    std::shared_ptr<Witness> seen = std::make_shared<Witness>();
    std::shared_ptr<RecordingPublisher> publisher = std::make_shared<RecordingPublisher>();
    std::shared_ptr<Silent> silent = std::make_shared<Silent>();
    std::shared_ptr<CircuitBreaker> breaker = std::make_shared<CircuitBreaker>();
    DeadLetters dead{store};
    std::unique_ptr<detail::Context> context;
    Route route;
    Lease lease;
    std::unique_ptr<Relay> relay;
};

}  // namespace

TEST_CASE_METHOD(SteppedFixture, "a failing message backs off, and dies when its attempts are spent") {
    std::vector<TimePoint> tries;
    publisher->script([&](const Entry&) {
        tries.push_back(clock->now());
        return Result{nullptr, Outcome::retry, "try " + std::to_string(tries.size())};
    });
    start(publisher, {.max_attempts = 4});
    write(messages("t", "k", {"first", "second"}));
    run_for(30s);
    REQUIRE(tries.size() == 4);
    for (std::size_t i = 1; i < 4; ++i) {
        const auto expected = 1s * (1 << (i - 1));
        CHECK(tries[i] - tries[i - 1] >= expected);
        CHECK(tries[i] - tries[i - 1] <= expected + 300ms);
    }
    const auto letter = dead.list().at(0);
    CHECK(letter.message.payload == "first");
    CHECK(letter.attempts == 4);
    CHECK(letter.reason == "try 4");
    CHECK(letter.died_at - letter.first_failed_at >= 7s);
    CHECK(seen->retried == 3);
    CHECK(seen->logged("try 4"));
    CHECK_FALSE(seen->logged("first"));
}

TEST_CASE_METHOD(SteppedFixture, "asking for later costs no attempts") {
    int asked = 0;
    publisher->script([&](const Entry&) { return ++asked <= 5 ? Result{nullptr, Outcome::later, "", 2s} : Result{}; });
    start(publisher, {.max_attempts = 1});
    write(messages("t", "k", {"1", "2"}));
    run_for(9s);
    CHECK(publisher->payloads().empty());
    run_for(4s);
    CHECK(publisher->payloads() == Strings{"1", "2"});
}

TEST_CASE_METHOD(SteppedFixture, "a run of rejections parks the topic instead of killing every lane") {
    publisher->script(
        [](const Entry& e) { return e.topic == "bad" ? Result{nullptr, Outcome::rejected, "no"} : Result{}; });
    start(publisher);
    write(keyed("bad", numbers(0, 50)));
    write(keyed("good", {"g"}));
    run_for(60s);
    CHECK(dead.list().size() == 10);
    CHECK(stored().parked.at(0).topic == "bad");
    CHECK(publisher->payloads() == Strings{"g"});

    SECTION("and when it is mended, the rest arrive") {
        publisher->script({});
        run_for(6min);
        CHECK(publisher->payloads().size() == 41);
    }
    SECTION("and when the messages were at fault, a good one still gets through") {
        publisher->script(
            [](const Entry& e) { return e.key == "new" ? Result{} : Result{nullptr, Outcome::rejected, "no"}; });
        write(keyed("bad", {"new"}));
        run_for(20s);
        CHECK(publisher->payloads().back() == "new");
        run_for(6min);
        CHECK(dead.list().size() == 50);
    }
    CHECK(stored().parked.empty());
    CHECK(seen->parked == 0);
}

TEST_CASE_METHOD(SteppedFixture, "a destination that answers nothing opens the breaker and is given a new session") {
    start(silent);
    write(messages("t", "k", numbers(0, 10)));
    run_for(14s);
    CHECK(breaker->state() == BreakerState::closed);
    run_for(2s);
    CHECK(breaker->state() == BreakerState::open);
    CHECK(silent->submitted == 10);
    CHECK_THAT(relay->trouble(), ContainsSubstring("does not answer"));
    run_for(2s);
    CHECK(silent->submitted == 10 + breaker->options().probes);
    CHECK_FALSE(stored().cursor.passed(1));
}

TEST_CASE_METHOD(SteppedFixture, "no more is read than in_flight_bytes allows, but one large message always is") {
    start(silent, {}, {.relay = {.in_flight_bytes = 100'000}});
    const std::size_t size = GENERATE(0U, 1000U, 500'000U);
    write(std::vector<Message>(size > 1000 ? 5 : 1000, {"t", "k", std::string(size, 'x')}));
    run_for(1s);
    CHECK(silent->submitted >= 1);
    CHECK((silent->submitted - 1) * (size + 256) <= 100'000);
    CHECK(silent->submitted * (size + 256) > 70'000);
}

TEST_CASE_METHOD(SteppedFixture, "a relay whose lease runs out stops sending") {
    start(silent);
    relay->renew(lease, clock->now() + 1s);
    write(messages("t", "k", {"1"}));
    run_for(990ms);
    CHECK(silent->sessions == 1);
    run_for(10ms);
    CHECK(silent->sessions == 0);
    write(messages("t", "k", {"2"}));
    run_for(1s);
    CHECK(silent->submitted == 1);
}

TEST_CASE_METHOD(SteppedFixture, "a publisher that answers what it was not given loses nothing") {
    start(silent);
    write(messages("t", "k", {"1"}));
    run_for(0s);
    const Entry stranger;
    silent->answers = {{&stranger}};
    run_for(1s);
    CHECK(seen->logged("not in flight"));
    CHECK(silent->submitted == 2);
    CHECK_FALSE(stored().cursor.passed(1));
}

TEST_CASE_METHOD(SteppedFixture, "progress is stored a few times a second, not for each batch") {
    start(publisher);
    std::set<Position> marks;
    for (int i = 0; i < 100; ++i) {
        write(messages("t", "k", {"x"}));
        run_for(10ms);
        marks.insert(stored().cursor.high_water);
    }
    CHECK(publisher->payloads().size() == 100);
    CHECK(marks.size() >= 3);
    CHECK(marks.size() <= 6);
}

TEST_CASE_METHOD(SteppedFixture, "a lane that never goes quiet still leaves the held set") {
    publisher->script(failing("0", Outcome::retry));
    start(publisher);
    write(messages("t", "k", {"0"}));
    run_for(500ms);
    publisher->script({});
    for (int i = 1; i < 300; ++i) {
        write(messages("t", "k", {std::to_string(i)}));
        relay->announce(Notification::log);
        relay->step();
        clock->advance(10ms);
    }
    CHECK(stored().held_lanes == 0);
    CHECK(publisher->payloads() == numbers(0, 300));
}

TEST_CASE_METHOD(SteppedFixture,
                 "relay: one whose lease came back under a new epoch during a read sends nothing stale") {
    const auto slow = std::make_shared<SlowStore>(clock);
    store = slow;
    start(publisher);
    write(messages("t", "k", {"1"}));
    slow->meanwhile = [&] {
        store->renew_leases({"me", 24h}, {});
        const auto other = store->renew_leases({"other", 24h, {}, {lease.reader}}, {}).at(0);
        store->commit(store->load(other, {}).value().fence, {{.cursor = {1}}}, {});
        store->renew_leases({"other", 24h}, {});
        relay->renew(store->renew_leases({"me", 24h, {}, {lease.reader}}, {}).at(0), never - 1s);
    };
    run_for(1s);
    write(messages("t", "k", {"2"}));
    run_for(1s);
    CHECK(publisher->payloads() == Strings{"2"});
}

TEST_CASE_METHOD(SteppedFixture, "relay: after a wipe, it sends nothing from the held set of its successor") {
    publisher->script(failing("1", Outcome::retry));
    start(publisher, {.backoff = {.first = 300ms}});
    write(messages("t", "k", {"1"}));
    run_for(280ms);
    const auto reader = stored().reader;
    store->wipe();
    store->swap_readers(store->read_catalog({}), std::array{NewReader{reader, {}}}, {}, {});
    write(messages("t", "k", {"in flight", "held behind it"}));
    const auto other = store->renew_leases({"other", 24h, {}, {reader.id}}, {}).at(0);
    store->commit(store->load(other, {}).value().fence, {{.cursor = {2, {{1, 1}}}}, {{2, lane_of("t", "k")}}}, {});
    clock->advance(400ms);
    relay->step();
    CHECK(publisher->payloads().empty());
    CHECK_THAT(relay->trouble(), ContainsSubstring("was emptied"));
}

TEST_CASE_METHOD(SteppedFixture, "relay: a message that belongs ahead of a held one is held, even with no room") {
    store = std::make_shared<CrampedStore>(clock);
    start(silent);
    write({{"t", "k", "first"}, {"t", "other"}});
    run_for(0s);
    const auto sent = silent->latest;
    REQUIRE(sent.size() == 2);
    silent->answers = {{&sent[1], Outcome::topic_unavailable}};
    write({{"t", "k", "second"}});
    run_for(0s);
    silent->answers = {{sent.data(), Outcome::topic_unavailable}};
    run_for(300ms);
    const auto lane = store->read_held(lease.reader, Release{0, lane_of("t", "k")}, {}, {});
    CHECK(lane.entries.at(0).payload == "first");
}
