#pragma once

// What every `HeldStore` must do.

#include <outbox/testing/conformance/budgets.hpp>
#include <outbox/testing/conformance/fixture.hpp>

#include <algorithm>
#include <array>

namespace outbox::testing {

TEST_CASE_METHOD(BackendFixture, "backend: a lane is due when its head is") {
    const auto e = write({{"t", "a", "a1"}, {"t", "b", "b1"}, {"t", "a", "a2"}, {"t", "b", "b2"}, {"u", "a", "u1"}});
    apply({.hold = {{e[1].position, e[1].lane, 1, 1h, "slow"}, waiting(e[2]), waiting(e[3]), dead(e[4])}});
    CHECK(due() == Strings{"a2"});
    apply({.hold = {waiting(e[0])}});
    CHECK(due() == Strings{"a1", "a2"});
    CHECK(due({.messages = 1}) == Strings{"a1"});
    CHECK(backend->find_held_lanes(reader.id, std::array{e[0].lane, LaneId{5}}, {}) == std::vector{e[0].lane});
    CHECK(state().held_lanes == 3);
    CHECK(state().dead == 1);

    apply({.release = {{e[0].position, e[0].lane}, {e[2].position, e[2].lane}}});
    CHECK(due().empty());
    const auto summary = backend->summarize_held(reader.id, 2, {});
    REQUIRE(summary.topics.size() == 2);
    CHECK(summary.topics[0].due_in > 59min);
    CHECK_FALSE(summary.topics[1].due_in);
    CHECK(summary.lanes.value().size() == 2);
    CHECK_FALSE(backend->summarize_held(reader.id, 1, {}).lanes);

    apply({.hold = {{e[1].position, e[1].lane, 1}}});
    const auto page = backend->read_due(reader.id, {"t"}, {}, {});
    REQUIRE(payloads(page) == Strings{"b1", "b2"});
    CHECK(page.entries[0].lane == e[1].lane);
    CHECK(page.states[0].attempts == 1);
    CHECK(page.states[0].reason == "slow");
    CHECK(page.states[1].due);
}

TEST_CASE_METHOD(BackendFixture,
                 "backend: a held copy outlives the log, and only dead ones are replayed or discarded") {
    const auto sent = awkward_messages("t").back();
    const auto e = write({sent, sent, sent});
    apply({.hold = {waiting(e[0]), waiting(e[1]), waiting(e[2])}});
    CHECK(backend->erase(backend->read_catalog({}), {{e[0].position, e[2].position}}, {}) == 3);
    apply({.hold = {dead(e[0])}});
    CHECK(due().empty());
    const auto page = backend->read_dead(reader.id, 0, {}, {});
    REQUIRE(page.entries.size() == 1);
    CHECK(page.entries[0].message() == sent);
    CHECK(page.entries[0].id == e[0].id);
    CHECK(page.states[0].last_failed_at >= page.entries[0].enqueued_at);
    CHECK(backend->read_dead(reader.id, e[0].position, {}, {}).entries.empty());

    const std::array chosen{resolution(e[0]), resolution(e[1])};
    SECTION("replay") {
        CHECK(backend->resolve(reader.id, chosen, Remedy::replay, {}) == 1);
        CHECK(due().size() == 3);
        CHECK(backend->read_due(reader.id, {"t"}, {}, {}).states.at(0).attempts == 0);
    }
    SECTION("discard") {
        CHECK(backend->resolve(reader.id, chosen, Remedy::discard, {}) == 1);
        CHECK(due().size() == 2);
        CHECK(recorded_ids() == std::vector{e[0].id});
    }
    SECTION("erase") {
        CHECK(backend->resolve(reader.id, chosen, Remedy::erase, {}) == 2);
        CHECK(due().size() == 1);
        CHECK(recorded_ids().size() == 2);
    }
    SECTION("leave the lane") {
        apply({.hold = {{e[0].position, e[0].lane, 3, std::nullopt, "why", true}}});
        CHECK(due().size() == 2);
        CHECK(backend->read_dead(reader.id, 0, {}, {}).entries.at(0).lane == lane_of_its_own(e[0].position));
    }
    CHECK(backend->repair({}) == 0);
}

TEST_CASE_METHOD(BackendFixture, "backend: a census counts each topic's held messages, and the scheduled ones") {
    CHECK(backend->take_census({}).held.empty());
    const auto e = write({{"t", "a", "1"}, {"u", "a"}, {"t", "a"}, {"t", "b"}, {"t"}, {.topic = "t", .due = 1h}});
    apply({.hold = {dead(e[0]), waiting(e[1]), waiting(e[2]), waiting(e[3]), waiting(e[4])}});
    auto census = backend->take_census({});
    std::ranges::sort(census.held, {}, &HeldCount::topic);
    REQUIRE(census.held.size() == 2);
    const auto figures = [](const HeldCount& one) {
        return std::tuple{one.reader, one.topic, one.messages, one.lanes, one.dead, one.oldest, one.estimated};
    };
    CHECK(figures(census.held[0]) == figures({reader.id, "t", 4, 3, 1, e[0].enqueued_at}));
    CHECK(figures(census.held[1]) == figures({reader.id, "u", 1, 1, 0, e[1].enqueued_at}));
    CHECK(census.scheduled == 1);
    CHECK_FALSE(census.scheduled_estimated);
}

TEST_CASE_METHOD(BackendFixture, "backend: held messages can be walked lane by lane, from any place") {
    const auto e = write({{"t", "a", "a1"}, {"t", "b", "b1"}, {"t", "a", "a2"}, {"t", std::nullopt, "c"}});
    apply({.hold = {dead(e[0]), waiting(e[1]), waiting(e[2]), waiting(e[3])}});
    Strings walked;
    for (std::optional<Release> after;;) {
        const auto page = backend->read_held(reader.id, after, {.messages = 1}, {});
        if (page.entries.empty()) break;
        walked.push_back(payloads(page).at(0));
        CHECK(page.states[0].due_at.has_value() == (walked.back() != "a1"));
        after = {page.entries[0].position, page.entries[0].lane};
    }
    CHECK(std::ranges::is_permutation(walked, Strings{"a1", "a2", "b1", "c"}));
    CHECK(payloads(backend->read_held(reader.id, Release{0, e[0].lane}, {.messages = 2}, {})) == Strings{"a1", "a2"});
}

TEST_CASE_METHOD(BackendFixture, "backend: a read of due lanes passes over those that it is told to leave out") {
    const auto e = write({{"t", "a", "a1"}, {"t", "a", "a2"}, {"t", std::nullopt, "b"}, {"t", "c", "c"}});
    apply({.hold = {waiting(e[0]), waiting(e[1]), waiting(e[2]), waiting(e[3])}});
    const auto without = [&](const std::vector<LaneId>& lanes, std::size_t most) {
        return payloads(backend->read_due(reader.id, {"t", lanes}, {.messages = most}, {}));
    };
    CHECK(without({e[0].lane, e[2].lane}, 1) == Strings{"c"});
    CHECK(without({e[0].lane, e[3].lane}, 1) == Strings{"b"});
    CHECK(without({e[2].lane, e[3].lane}, 9) == Strings{"a1", "a2"});
}

TEST_CASE_METHOD(BackendFixture, "backend: a page of due or held messages is cut to its budget") {
    auto sent = four_of_one_size();
    // The budget must end a page between two lanes, and also within one.
    if (GENERATE(false, true)) {
        for (auto& message : sent) message.key = sent.front().key;
    }
    const auto e = write(sent);
    apply({.hold = {waiting(e[0]), waiting(e[1]), waiting(e[2]), waiting(e[3])}});
    SECTION("read_due") {
        check_budgets([&](const Budget& budget) { return backend->read_due(reader.id, {"t"}, budget, {}); });
    }
    SECTION("read_held") {
        check_budgets([&](const Budget& budget) { return backend->read_held(reader.id, {}, budget, {}); });
    }
}

TEST_CASE_METHOD(BackendFixture, "backend: a page of dead messages is cut to its budget") {
    const auto e = write(four_of_one_size());
    apply({.hold = {dead(e[0]), dead(e[1]), dead(e[2]), dead(e[3])}});
    check_budgets([&](const Budget& budget) { return backend->read_dead(reader.id, 0, budget, {}); });
}

}  // namespace outbox::testing
