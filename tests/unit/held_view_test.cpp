#include <outbox/engine/held_view.hpp>

#include <catch2/catch_test_macros.hpp>

#include <array>

using namespace outbox;
using namespace std::chrono_literals;

namespace {

struct HeldViewFixture {
    using Lanes = std::vector<LaneId>;
    using Next = std::pair<std::string_view, TimePoint>;

    static Entry entry(std::string_view topic, LaneId lane, Position position = 100) {
        return {.position = position, .topic = topic, .key = "k", .lane = lane};
    }

    [[nodiscard]] bool blocks(std::string_view topic, LaneId lane, const Lanes& answered = {}) const {
        return view.blocks(entry(topic, lane), answered);
    }

    Change take() {
        Change change;
        view.take(change);
        return change;
    }

    detail::HeldView view;
    spi::Parking parking;
    TimePoint now{1h};
};

}  // namespace

TEST_CASE_METHOD(HeldViewFixture, "held view: with every held lane known, the store is asked nothing") {
    CHECK(view.empty());
    view.refresh({.topics = {{"t", 0s}}, .lanes = Lanes{1}}, now);
    CHECK_FALSE(view.empty());
    CHECK(view.unknown_lanes(std::array{entry("t", 1), entry("t", 2)}).empty());
    CHECK(blocks("t", 1));
    CHECK_FALSE(blocks("t", 2));
    CHECK(view.may_hold_lane_of(entry("t", 1)));
    CHECK_FALSE(view.may_hold_lane_of(entry("t", 2)));

    view.refresh({.lanes = Lanes{}}, now);
    CHECK(view.empty());
    CHECK_FALSE(blocks("t", 1));
}

TEST_CASE_METHOD(HeldViewFixture,
                 "held view: with too many held lanes, the store answers for the keys of held topics") {
    view.refresh({.topics = {{"t", 0s}}, .lanes = Lanes{1}}, now);
    view.refresh({.topics = {{"t", 0s}}}, now);
    const Entry keyless{.position = 7, .topic = "t", .lane = lane_of_its_own(7)};
    CHECK(view.unknown_lanes(std::array{entry("t", 3), entry("u", 4), entry("t", 2), keyless, entry("t", 3)}) ==
          Lanes{2, 3});
    CHECK(blocks("t", 3, {3}));
    CHECK_FALSE(blocks("t", 2, {3}));
    CHECK(view.may_hold_lane_of(entry("t", 2)));
    CHECK_FALSE(view.may_hold_lane_of(entry("u", 4)));
}

TEST_CASE_METHOD(HeldViewFixture, "held view: a hold blocks its lane at once, and outlasts a refresh that lacks it") {
    view.hold("t", {.position = 9, .lane = 1});
    view.hold("t", {.position = 5, .lane = 1});
    view.refresh({.lanes = Lanes{}}, now);
    CHECK(blocks("t", 1));
    CHECK_FALSE(blocks("t", 2));
    CHECK(view.has_work("t"));
    CHECK(view.pends_behind(entry("t", 1, 8)));
    CHECK_FALSE(view.pends_behind(entry("t", 1, 9)));
    CHECK_FALSE(view.pends_behind(entry("t", 2, 8)));
    CHECK_FALSE(view.pends_behind(entry("u", 1, 8)));
}

TEST_CASE_METHOD(HeldViewFixture, "held view: a message that leaves its lane does not block it") {
    view.hold("t", {.position = 5, .lane = 1, .due_in = std::nullopt, .leaves_lane = true});
    CHECK_FALSE(blocks("t", 1));
}

TEST_CASE_METHOD(HeldViewFixture, "held view: each change is handed over once") {
    const Hold hold{.position = 5, .lane = 1, .attempts = 2};
    view.hold("t", hold);
    view.release({3, 2});
    CHECK(view.uncommitted() == 2);
    const auto change = take();
    CHECK(change.hold == std::vector{hold});
    CHECK(change.release == std::vector{Release{3, 2}});
    CHECK(view.uncommitted() == 0);
    CHECK(take().hold.empty());
    view.refresh({.lanes = Lanes{}}, now);
    CHECK(view.empty());
}

TEST_CASE_METHOD(HeldViewFixture, "held view: the log may follow a lane that was sent whole, while that is in flight") {
    const HeldSummary summary{.topics = {{"t", 0s}}, .lanes = Lanes{1, 2}};
    view.refresh(summary, now);
    view.sent("t", 1, {1});
    CHECK_FALSE(blocks("t", 1));
    CHECK(blocks("t", 2));
    take();
    view.refresh(summary, now);
    CHECK_FALSE(blocks("t", 1));

    view.answered("t");
    SECTION("until the lane fails again") {
        view.sent("t", 1, {1});
        view.hold("t", {.position = 5, .lane = 1});
        CHECK(blocks("t", 1));
    }
    SECTION("until a checkpoint with nothing in flight") { CHECK_FALSE(blocks("t", 1)); }
    take();
    view.refresh(summary, now);
    CHECK(blocks("t", 1));
}

TEST_CASE_METHOD(HeldViewFixture, "held view: the topic that is due first goes next, one batch at a time") {
    view.refresh({.topics = {{"dead", std::nullopt}, {"late", 5s}, {"soon", -1s}}}, now);
    CHECK(view.next_due(parking) == Next{"soon", now - 1s});
    view.sent("soon", 2, {});
    view.answered("soon");
    CHECK(view.next_due(parking) == Next{"late", now + 5s});
    view.answered("soon");
    CHECK(view.next_due(parking).first == "soon");
    view.nothing_due("soon");
    view.nothing_due("late");
    CHECK(view.next_due(parking).second == never);
    view.refresh({.topics = {{"late", 2s}}}, now);
    CHECK(view.next_due(parking) == Next{"late", now + 2s});
}

TEST_CASE_METHOD(HeldViewFixture, "held view: a parked topic waits for its probe") {
    view.refresh({.topics = {{"t", -1s}}}, now);
    parking.park("t", "it is gone");
    parking.put_off_probe("t", now);
    CHECK(view.next_due(parking) == Next{"t", now + 1s});
}

TEST_CASE_METHOD(HeldViewFixture,
                 "held view: a topic has work unless all its lanes are dead and nothing is in flight") {
    view.refresh({.topics = {{"dead", std::nullopt}, {"t", 1h}}}, now);
    CHECK(view.has_work("t"));
    CHECK_FALSE(view.has_work("dead"));
    CHECK_FALSE(view.has_work("unknown"));
    view.sent("t", 1, {});
    view.refresh({}, now);
    CHECK(view.has_work("t"));
    view.answered("t");
    CHECK_FALSE(view.has_work("t"));
}
