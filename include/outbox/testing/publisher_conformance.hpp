#pragma once

// What every `Publisher` must do, as Catch2 tests. Include it in one file, and define `destination_under_test`.

#include <outbox/spi/logger.hpp>
#include <outbox/testing/destination.hpp>
#include <outbox/testing/eventually.hpp>
#include <outbox/testing/samples.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace outbox::testing {

using namespace std::chrono_literals;

/// It is called once for each test, and may use Catch2's `GENERATE`.
std::unique_ptr<Destination> destination_under_test();

/// Drives one session as a relay does.
class PublisherFixture {
public:
    using Outcomes = std::vector<Outcome>;

    void submit(std::vector<Message> all) {
        auto& [kept, entries] = batches_.emplace_back(std::move(all), std::vector<Entry>{});
        for (const auto& message : kept) {
            entries.push_back({.position = ++position_,
                               .id = Uuid::generate(),
                               .topic = message.topic,
                               .key = message.key,
                               .payload = message.payload});
            entries.back().lane = lane_of(entries.back());
        }
        for (const auto& entry : entries) unanswered_[entry.lane].push_back(&entry);
        session_->submit(entries);
    }

    /// Polls until every entry is answered. Returns the outcomes in the order submitted.
    Outcomes answers() {
        std::map<Position, Outcome> outcomes;
        for (const auto end = std::chrono::steady_clock::now() + 60s; !unanswered_.empty();) {
            REQUIRE(std::chrono::steady_clock::now() < end);
            await_wake(100ms);
            poll(outcomes);
        }
        Outcomes ordered;
        ordered.reserve(outcomes.size());
        for (const auto& [position, outcome] : outcomes) ordered.push_back(outcome);
        return ordered;
    }

    Outcomes send(std::vector<Message> all) {
        submit(std::move(all));
        return answers();
    }

    void await_wake(Duration timeout) { woken_.wait_until(std::chrono::steady_clock::now() + timeout); }

    /// Drops the session, with whatever it has not answered, and opens another.
    void reopen() {
        session_.reset();
        unanswered_.clear();
        session_ = open();
    }

    /// The key's payloads, once there are that many or it is plain that there will not be.
    [[nodiscard]] Strings arrived(const std::string& key, std::size_t count) const {
        Strings all;
        eventually([&] { return (all = destination->arrived(topic, key)).size() >= count; });
        return all;
    }

    [[nodiscard]] bool fails_whole_topics() const { return destination->failure() == Outcome::topic_unavailable; }

    /// A lane of `count` entries, whose first fails.
    [[nodiscard]] Outcomes failed_lane(std::size_t count) const {
        Outcomes all(count, Outcome::skipped);
        all.at(0) = destination->failure();
        return all;
    }

    std::unique_ptr<Destination> destination = destination_under_test();
    std::string topic = destination->create_topic();

private:
    std::unique_ptr<Session> open() {
        return publisher_->open({.reader = {.route = "r"}, .wake = [this] { woken_.raise(); }, .logger = &logger_});
    }

    /// Checks that each entry is answered once, each lane in order, and a failure together with all that is behind it.
    void poll(std::map<Position, Outcome>& outcomes) {
        std::set<LaneId> failed;
        for (const auto& result : session_->poll()) {
            const auto lane = unanswered_.find(result.entry->lane);
            if (lane == unanswered_.end() || lane->second.front() != result.entry)
                FAIL("entry " << result.entry->position << " was answered twice, or out of its lane's order");
            if (result.outcome != Outcome::delivered) failed.insert(lane->first);
            outcomes.emplace(result.entry->position, result.outcome);
            lane->second.pop_front();
            if (lane->second.empty()) unanswered_.erase(lane);
        }
        if (std::ranges::any_of(failed, [this](LaneId lane) { return unanswered_.contains(lane); }))
            FAIL("a poll reported a failure, and left entries behind it unanswered");
    }

    std::shared_ptr<Publisher> publisher_ = destination->publisher();
    Logger logger_{default_logger(), std::make_shared<Clock>()};
    Signal woken_;
    Position position_ = 0;
    std::list<std::pair<std::vector<Message>, std::vector<Entry>>> batches_;
    std::map<LaneId, std::deque<const Entry*>> unanswered_;
    /// Last, so that it goes before the entries do.
    std::unique_ptr<Session> session_ = open();
};

TEST_CASE_METHOD(PublisherFixture, "publisher: a lane arrives in order") {
    CHECK(send(messages(topic, "k", numbers(0, 3000))) == Outcomes(3000, Outcome::delivered));
    CHECK(arrived("k", 3000) == numbers(0, 3000));
}

TEST_CASE_METHOD(PublisherFixture, "publisher: lanes that are spread over many submits each arrive in order") {
    for (const auto& payload : numbers(0, 100)) submit({{topic, "a", payload}, {topic, "b", payload}});
    CHECK(answers() == Outcomes(200, Outcome::delivered));
    CHECK(arrived("a", 100) == numbers(0, 100));
    CHECK(arrived("b", 100) == numbers(0, 100));
}

TEST_CASE_METHOD(PublisherFixture, "publisher: nothing overtakes a failure, wherever it stands in its lane") {
    int round = 0;
    // Kafka takes any first sequence number from a new producer, so the first places are the dangerous ones.
    for (const int place : {0, 0, 1, 1, 2, 500}) {
        CAPTURE(place);
        const auto key = std::to_string(++round);
        auto lane = messages(topic, key, numbers(0, 3000));
        auto before = static_cast<std::size_t>(place);
        if (fails_whole_topics()) {
            REQUIRE(send({lane.begin(), lane.begin() + place}) == Outcomes(before, Outcome::delivered));
            lane.erase(lane.begin(), lane.begin() + place);
            before = 0;
        }
        destination->spoil(lane.at(before));
        auto expected = failed_lane(lane.size() - before);
        expected.insert(expected.begin(), before, Outcome::delivered);
        REQUIRE(send(lane) == expected);

        destination->mend(topic);
        REQUIRE(send(messages(topic, key, {"again"})) == Outcomes{Outcome::delivered});
        auto all = numbers(0, place);
        all.emplace_back("again");
        CHECK(arrived(key, all.size()) == all);
    }
}

TEST_CASE_METHOD(PublisherFixture, "publisher: what is submitted between a failure and its poll does not overtake it") {
    // A session may ask for a poll before it has tried the message, which then gets through after the mending.
    for (int round = 0;; ++round) {
        REQUIRE(round < 10);
        const auto key = std::to_string(round);
        Message first{topic, key, "first"};
        destination->spoil(first);
        await_wake(0s);
        submit({first});
        await_wake(5s);
        destination->mend(topic);
        submit(messages(topic, key, numbers(0, 10)));
        // A session that wrongly sends them has time to do so before it is polled.
        submit({{topic, "other", key}});
        await_wake(1s);
        auto outcomes = answers();
        outcomes.pop_back();
        if (fails_whole_topics() && outcomes.front() == Outcome::delivered) continue;
        CHECK(outcomes == failed_lane(11));
        REQUIRE(send(messages(topic, key, {"again"})) == Outcomes{Outcome::delivered});
        CHECK(arrived(key, 1) == Strings{"again"});
        break;
    }
}

TEST_CASE_METHOD(PublisherFixture, "publisher: a failure fails no other lane, or at most those of a refused topic") {
    auto all = keyed(topic, numbers(0, 300));
    for (auto& message : messages(topic, std::nullopt, numbers(0, 10))) all.push_back(message);
    Outcomes expected(all.size(), fails_whole_topics() ? Outcome::topic_unavailable : Outcome::delivered);
    for (const std::size_t bad : {40U, 41U, 303U}) {
        destination->spoil(all[bad]);
        expected[bad] = destination->failure();
    }
    // The key is that of a failed message, but the lane is another.
    const auto healthy = destination->create_topic();
    for (const std::ptrdiff_t place : {0, 45, 312}) {
        all.insert(all.begin() + place, {healthy, "40", std::to_string(place)});
        expected.insert(expected.begin() + place, Outcome::delivered);
    }
    CHECK(send(all) == expected);
    topic = healthy;
    CHECK(arrived("40", 3) == Strings{"0", "45", "312"});
}

TEST_CASE_METHOD(PublisherFixture, "publisher: a session can be dropped with entries unanswered, and the next works") {
    submit(messages(topic, "dropped", numbers(0, 3000)));
    reopen();
    CHECK(send(messages(topic, "k", numbers(0, 10))) == Outcomes(10, Outcome::delivered));
    CHECK(arrived("k", 10) == numbers(0, 10));
    const auto partly = arrived("dropped", 0);
    CHECK(partly == numbers(0, static_cast<int>(partly.size())));
}

}  // namespace outbox::testing
