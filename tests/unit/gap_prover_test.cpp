#include "postgres/gap_prover.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

using namespace outbox;
using namespace std::chrono_literals;
using Catch::Matchers::ContainsSubstring;

namespace {

struct GapProverFixture {
    using Writer = postgres::GapProver::Writer;

    /// A sample that comes 50 ms after the last.
    void sample(Position mark, std::vector<Writer> writers = {}) {
        now += 50ms;
        prover.add_sample({.timeline = timeline, .mark = mark, .writers = std::move(writers)}, now);
    }

    /// Leaves positions up to 10 settled, and an idle writer that may own any position from 11 to 30.
    void open_idle_writer() {
        sample(10);
        sample(20, {first});
        sample(30, {idle(first)});
    }

    static Writer idle(Writer writer) {
        writer.transaction_id = 7000 + writer.pid;
        return writer;
    }

    [[nodiscard]] const postgres::GapProver::Proof& proof() const { return prover.proof(); }

    const Writer first{.virtual_id = "3/1", .pid = 101};
    const Writer second{.virtual_id = "4/1", .pid = 102};
    postgres::GapProver prover;
    Timeline timeline = 1;
    Cutoff now{1h};
};

}  // namespace

TEST_CASE_METHOD(GapProverFixture, "gap prover: with no writer open, all that was issued is settled") {
    CHECK(proof().settled == 0);
    sample(10);
    CHECK(proof().timeline == timeline);
    CHECK(proof().settled == 10);
}

TEST_CASE_METHOD(GapProverFixture, "gap prover: a writer in the first sample may own any position") {
    sample(10, {first});
    sample(20, {first});
    CHECK(proof().settled == 0);
    sample(20);
    CHECK(proof().settled == 20);
}

TEST_CASE_METHOD(GapProverFixture, "gap prover: a writer holds back all that came after the last sample without it") {
    sample(10);
    sample(20, {first});
    CHECK(proof().settled == 10);
    sample(30, {first, second});
    CHECK(proof().settled == 10);
    sample(40, {second});
    CHECK(proof().settled == 20);
    sample(50, {second});
    CHECK(proof().settled == 20);
}

TEST_CASE_METHOD(GapProverFixture, "gap prover: a prepared transaction that a restart renamed keeps its gaps open") {
    sample(10);
    sample(20, {first});
    sample(30, {{.virtual_id = "-1/900"}});
    CHECK(proof().settled == 10);
    sample(30);
    CHECK(proof().settled == 30);
}

TEST_CASE_METHOD(GapProverFixture, "gap prover: nothing learned on one timeline counts on the next") {
    open_idle_writer();
    prover.on_absent(proof(), {{11, 12}});
    ++timeline;
    SECTION("a sample finds the change") {}
    SECTION("a read finds the change") {
        prover.on_outdated(proof(), timeline);
        CHECK(proof().timeline == timeline);
        CHECK(proof().settled == 0);
    }
    sample(25, {idle(first), second});
    CHECK(proof().settled == 0);
    CHECK(proof().only_idle_up_to == 0);
    CHECK(proof().dormant->empty());
}

TEST_CASE_METHOD(GapProverFixture, "gap prover: it asks for a sample only for unsettled gaps, and only every 50 ms") {
    CHECK_FALSE(prover.wants_sample({}, now));
    CHECK(prover.wants_sample({{1, 1}}, now));
    sample(10);
    const Ranges unsettled{{2, 3}, {10, 11}};
    CHECK_FALSE(prover.wants_sample(unsettled, now + 49ms));
    CHECK(prover.wants_sample(unsettled, now + 50ms));
    CHECK_FALSE(prover.wants_sample({{2, 3}, {10, 10}}, now + 1h));
}

TEST_CASE_METHOD(GapProverFixture, "gap prover: a writer is long-lived 200 ms after it was first seen") {
    sample(10, {first});
    const auto first_seen = now;
    sample(20, {first, second});
    CHECK(prover.long_lived_writers(first_seen + 199ms).empty());
    CHECK(prover.long_lived_writers(first_seen + 200ms) == std::vector{first.virtual_id});
    sample(30, {second});
    CHECK(prover.long_lived_writers(now + 1h) == std::vector{second.virtual_id});
}

TEST_CASE_METHOD(GapProverFixture, "gap prover: only the unsettled gaps that no active writer can fill go dormant") {
    open_idle_writer();
    sample(40, {idle(first), second});
    CHECK(proof().idle_writers == std::vector<std::int64_t>{7101});
    prover.on_absent(proof(), {{9, 12}});
    prover.on_absent(proof(), {{29, 35}});
    CHECK(*proof().dormant == Ranges{{11, 12}, {29, 30}});
    CHECK(proof().settled == 10);
}

TEST_CASE_METHOD(GapProverFixture, "gap prover: with no idle writer, no gap goes dormant") {
    sample(10, {first});
    sample(20, {second});
    prover.on_absent(proof(), {{1, 20}});
    CHECK(proof().dormant->empty());
}

TEST_CASE_METHOD(GapProverFixture, "gap prover: gaps stay dormant while the same writers are idle, in any order") {
    open_idle_writer();
    sample(40, {idle(first), idle(second)});
    prover.on_absent(proof(), {{11, 12}});
    sample(50, {idle(second), idle(first)});
    CHECK(*proof().dormant == Ranges{{11, 12}});
    sample(60, {idle(second)});
    CHECK(proof().dormant->empty());
}

TEST_CASE_METHOD(GapProverFixture, "gap prover: when a read finds an idle writer gone, its gaps are probed again") {
    open_idle_writer();
    prover.on_absent(proof(), {{11, 12}});
    prover.on_outdated(proof(), timeline);
    CHECK(proof().dormant->empty());
    CHECK(proof().idle_writers.empty());
    CHECK(proof().only_idle_up_to == 0);
    CHECK(proof().settled == 10);
}

TEST_CASE_METHOD(GapProverFixture, "gap prover: a slow read that used an earlier proof changes nothing") {
    open_idle_writer();
    const auto earlier = proof();
    const bool same_timeline = GENERATE(true, false);
    if (!same_timeline) ++timeline;
    sample(40, {idle(same_timeline ? second : first)});
    const auto later = proof();
    prover.on_absent(earlier, {{11, 12}});
    CHECK(proof().dormant->empty());
    prover.on_outdated(earlier, earlier.timeline);
    CHECK(proof().timeline == timeline);
    CHECK(proof().idle_writers == later.idle_writers);
}

TEST_CASE_METHOD(GapProverFixture, "gap prover: a proof that a read holds is not changed under it") {
    open_idle_writer();
    const auto held = proof();
    prover.on_absent(held, {{11, 12}});
    CHECK(held.dormant->empty());
    CHECK(*proof().dormant == Ranges{{11, 12}});
}

TEST_CASE_METHOD(GapProverFixture, "gap prover: it names the writers that were seen open for long, while it samples") {
    const Writer prepared{.virtual_id = "5/1"};
    sample(10, {first, prepared});
    CHECK(prover.list_troubles(1s, now + 2s).empty());
    now += 30s;
    sample(20, {first, second, prepared});
    const auto troubles = prover.list_troubles(30s, now + 5s);
    REQUIRE(troubles.size() == 2);
    CHECK_THAT(troubles[0], ContainsSubstring("process 101") && ContainsSubstring("open for 30 s"));
    CHECK_THAT(troubles[1], ContainsSubstring("a prepared transaction"));
    CHECK(prover.list_troubles(30s, now + 6s).empty());
}
