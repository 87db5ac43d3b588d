// The lane gate, and the blocking session that is built on it.

#include <outbox/spi/blocking_session.hpp>
#include <outbox/spi/lane_gate.hpp>
#include <outbox/util/text.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include <algorithm>
#include <array>
#include <list>
#include <semaphore>
#include <stdexcept>

using namespace outbox;
using namespace std::chrono_literals;

namespace {

/// An entry is known by a name such as `a1`, whose letter is its lane.
struct NamedEntries {
    std::span<const Entry> make(std::initializer_list<std::string_view> all, std::string_view topic = "t") {
        auto& entries = kept.emplace_back();
        for (const auto name : all)
            entries.push_back({.topic = topic, .payload = name, .lane = static_cast<unsigned char>(name.front())});
        return entries;
    }

    static std::string names(std::span<const Entry* const> entries) {
        std::vector<std::string> all;
        for (const auto* entry : entries) all.emplace_back(entry->payload.value());
        return util::join(all, " ");
    }

    /// Such as "a1 retry, a2 skipped".
    static std::string describe(const std::vector<Result>& results) {
        constexpr std::array outcomes{"delivered",         "retry",       "rejected", "later",
                                      "topic_unavailable", "unavailable", "skipped"};
        std::vector<std::string> all;
        all.reserve(results.size());
        for (const auto& [entry, outcome, reason, delay] : results)
            all.push_back(util::cat(entry->payload.value(), " ", outcomes.at(static_cast<std::size_t>(outcome))));
        return util::join(all, ", ");
    }

    std::list<std::vector<Entry>> kept;
};

struct LaneGateFixture : NamedEntries {
    /// Takes all that is ready.
    std::string take() {
        std::vector<const Entry*> all;
        while (const auto* entry = gate.take()) all.push_back(entry);
        taken.insert(taken.end(), all.begin(), all.end());
        return names(all);
    }

    void answer(std::string_view name, Outcome outcome = Outcome::delivered) {
        const auto found = std::ranges::find_if(taken, [&](const Entry* entry) { return entry->payload == name; });
        REQUIRE(found != taken.end());
        gate.answer({*found, outcome});
    }

    std::string take_batch(std::size_t most) { return names(taken = gate.take_batch(most)); }
    void answer_batch(Outcome outcome = Outcome::delivered) { gate.answer_batch(taken, {.outcome = outcome}); }
    std::string poll() { return describe(gate.poll()); }

    spi::LaneGate gate;
    std::vector<const Entry*> taken;
};

/// Each send blocks until the test lets it end.
struct BlockingSessionFixture : NamedEntries {
    /// Waits for the next send to begin.
    std::string sending() {
        REQUIRE(begun.try_acquire_for(30s));
        return batch;
    }

    /// Ends the send, and waits until the session asks for a poll.
    void finish(std::function<Result()> with = [] { return Result{}; }) {
        ending = std::move(with);
        may_end.raise();
        REQUIRE(woken.try_acquire_for(30s));
    }

    Result send(std::span<const Entry* const> entries, const std::stop_token& stop) {
        const std::stop_callback give_up{stop, [this] { may_end.raise(); }};
        batch = names(entries);
        begun.release();
        may_end.wait();
        stopped = stop.stop_requested();
        return stopped ? Result{} : ending();
    }

    std::string poll() const { return describe(session->poll()); }

    std::string batch;
    std::function<Result()> ending;
    bool stopped = false;
    std::counting_semaphore<> begun{0};
    std::counting_semaphore<> woken{0};
    Signal may_end;
    std::unique_ptr<Session> session =
        std::make_unique<spi::BlockingSession>(SessionContext{.wake = [this] { woken.release(); }}, 2,
                                               [this](auto entries, const auto& stop) { return send(entries, stop); });
};

}  // namespace

TEST_CASE_METHOD(LaneGateFixture, "lane gate: a lane has one unanswered entry at a time, and lanes take turns") {
    CHECK_FALSE(gate.has_ready());
    gate.submit(make({"a1", "a2", "a3", "b1", "b2"}));
    CHECK(take() == "a1 b1");
    gate.submit(make({"b3", "c1"}));
    CHECK(take() == "c1");
    answer("b1");
    answer("a1");
    CHECK(take() == "b2 a2");
    CHECK(gate.answered() == 2);
    CHECK(poll() == "b1 delivered, a1 delivered");
    CHECK(poll().empty());
    answer("c1");
    gate.submit(make({"c2"}));
    CHECK(take() == "c2");
}

TEST_CASE_METHOD(LaneGateFixture, "lane gate: after any failure a lane is shut until the poll that skips the rest") {
    gate.submit(make({"a1", "a2", "b1", "b2"}));
    REQUIRE(take() == "a1 b1");
    answer("a1", GENERATE(Outcome::retry, Outcome::rejected, Outcome::later, Outcome::topic_unavailable,
                          Outcome::unavailable));
    answer("b1");
    gate.submit(make({"a3"}));
    CHECK(take() == "b2");
    gate.submit(make({"a4"}));
    const auto answers = poll();
    CHECK(answers.substr(answers.find(',')) == ", b1 delivered, a2 skipped, a3 skipped, a4 skipped");
    CHECK(take().empty());
    gate.submit(make({"a5"}));
    CHECK(take() == "a5");
}

TEST_CASE_METHOD(LaneGateFixture, "lane gate: what waits behind an unanswered entry can be postponed") {
    gate.submit(make({"a1", "b1", "a2", "a3"}));
    REQUIRE(take() == "a1 b1");
    gate.postpone_waiting('b', 5s);
    gate.postpone_waiting('a', 5s);
    const auto results = gate.poll();
    REQUIRE(describe(results) == "a2 later, a3 skipped");
    CHECK(results[0].delay == 5s);
    gate.submit(make({"a2"}));
    CHECK(take().empty());
    answer("a1");
    CHECK(take() == "a2");
}

TEST_CASE_METHOD(LaneGateFixture, "lane gate: skipping what is untaken leaves the taken entries to be answered") {
    CHECK_FALSE(gate.skip_untaken());
    gate.submit(make({"a1", "a2"}));
    REQUIRE(take() == "a1");
    gate.submit(make({"b1", "b2"}));
    REQUIRE(gate.has_ready());
    gate.submit(make({"c1"}));
    CHECK(gate.skip_untaken());
    CHECK(take().empty());
    SECTION("answered before the poll") {
        answer("a1");
        CHECK(take().empty());
        CHECK(poll() == "b1 skipped, a1 delivered, b2 skipped, c1 skipped, a2 skipped");
    }
    SECTION("answered after the poll") {
        CHECK(poll() == "b1 skipped, b2 skipped, c1 skipped, a2 skipped");
        CHECK_FALSE(gate.skip_untaken());
        answer("a1");
        CHECK(poll() == "a1 delivered");
    }
    gate.submit(make({"a2", "b1"}));
    CHECK(take() == "a2 b1");
}

TEST_CASE_METHOD(LaneGateFixture, "lane gate: a batch holds one topic, in the order submitted") {
    gate.submit(make({"a1", "b1"}));
    gate.submit(make({"x1"}, "u"));
    gate.submit(make({"a2", "a3"}));
    CHECK(take_batch(3) == "a1 b1 a2");
    answer_batch();
    CHECK(take_batch(3) == "x1");
    answer_batch();
    CHECK(take_batch(3) == "a3");
    CHECK(poll() == "a1 delivered, b1 delivered, a2 delivered, x1 delivered");
    answer_batch();
    CHECK(take_batch(3).empty());
}

TEST_CASE_METHOD(LaneGateFixture, "lane gate: a failed batch fails the first entry of each lane, and skips the rest") {
    gate.submit(make({"a1", "b1", "a2", "b2", "c1"}));
    REQUIRE(take_batch(3) == "a1 b1 a2");
    answer_batch(Outcome::retry);
    gate.submit(make({"a3"}));
    CHECK(take_batch(3) == "c1");
    CHECK(poll() == "a1 retry, b1 retry, a2 skipped, a3 skipped, b2 skipped");
    answer_batch();
    gate.submit(make({"a1"}));
    CHECK(take_batch(3) == "a1");
}

TEST_CASE_METHOD(LaneGateFixture, "lane gate: a batch that was taken keeps its own answer when the rest is skipped") {
    gate.submit(make({"a1", "a2", "a3"}));
    REQUIRE(take_batch(2) == "a1 a2");
    CHECK(gate.skip_untaken());
    const bool delivered = GENERATE(true, false);
    answer_batch(delivered ? Outcome::delivered : Outcome::retry);
    CHECK(poll() == (delivered ? "a1 delivered, a2 delivered, a3 skipped" : "a1 retry, a2 skipped, a3 skipped"));
}

TEST_CASE_METHOD(BlockingSessionFixture, "blocking session: it sends one batch at a time, and no call waits for it") {
    session->submit(make({"a1", "a2", "a3"}));
    CHECK(sending() == "a1 a2");
    session->submit(make({"b1"}));
    CHECK(poll().empty());
    finish();
    CHECK(poll() == "a1 delivered, a2 delivered");
    CHECK(sending() == "a3 b1");
    finish();
    CHECK(poll() == "a3 delivered, b1 delivered");
    session->submit(make({"a4"}));
    CHECK(sending() == "a4");
}

TEST_CASE_METHOD(BlockingSessionFixture,
                 "blocking session: a refused batch holds its lanes until the poll, and no other") {
    session->submit(make({"a1", "a2", "a3"}));
    REQUIRE(sending() == "a1 a2");
    finish([] { return Result{.outcome = Outcome::topic_unavailable, .reason = "no such topic"}; });
    session->submit(make({"a4"}));
    session->submit(make({"x1"}, "u"));
    CHECK(sending() == "x1");
    const auto results = session->poll();
    REQUIRE(describe(results) == "a1 topic_unavailable, a2 skipped, a3 skipped, a4 skipped");
    CHECK(results[0].reason == "no such topic");
    session->submit(make({"a1"}));
    finish();
    CHECK(sending() == "a1");
}

TEST_CASE_METHOD(BlockingSessionFixture, "blocking session: an exception is an outage, and what waits is not tried") {
    session->submit(make({"a1", "b1", "c1"}));
    session->submit(make({"x1"}, "u"));
    REQUIRE(sending() == "a1 b1");
    finish([]() -> Result { throw std::runtime_error{"timed out"}; });
    const auto results = session->poll();
    REQUIRE(describe(results) == "a1 unavailable, b1 unavailable, c1 skipped, x1 skipped");
    CHECK(results[0].reason == "timed out");
    session->submit(make({"x1"}, "u"));
    CHECK(sending() == "x1");
}

TEST_CASE_METHOD(BlockingSessionFixture, "blocking session: destroying it stops the send, and begins no other") {
    session->submit(make({"a1", "a2", "a3"}));
    REQUIRE(sending() == "a1 a2");
    session.reset();
    CHECK(stopped);
    CHECK_FALSE(begun.try_acquire());
}
