// The order and failure rules of the Kafka publisher, with the test in the place of the producer.

#include "kafka/outgoing.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include <chrono>
#include <deque>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace {

using namespace std::chrono_literals;

struct OutgoingDraft {
    std::optional<std::string_view> key{};
    std::string_view topic = "a";
    std::size_t size = 1;
};

/// Records are named by their positions, which count from 1 in the order submitted. There are two topics, "a" and "b".
/// Both refuse more than 1,000 bytes.
struct OutgoingFixture {
    using Outcome = outbox::Outcome;
    using Outgoing = outbox::kafka::Outgoing;
    using Record = outbox::kafka::Record;
    using Positions = std::vector<outbox::Position>;
    using Answers = std::vector<std::pair<outbox::Position, Outcome>>;

    static constexpr OutgoingDraft too_large{.key = "k", .size = 2000};

    void submit(std::initializer_list<OutgoingDraft> drafts) {
        std::vector<const outbox::Entry*> added;
        for (const auto& draft : drafts) {
            auto& entry = entries.emplace_back(outbox::Entry{.position = std::ssize(entries) + 1,
                                                             .topic = draft.topic,
                                                             .key = draft.key,
                                                             .payload = std::string_view{bytes}.substr(0, draft.size)});
            entry.lane = lane_of(entry);
            added.push_back(&entry);
        }
        outgoing.add(added, now);
    }

    /// Takes every record that is offered, and returns them in that order.
    Positions send() {
        Positions sent;
        const auto take = [&](Record& record) {
            sent.push_back(record.entry->position);
            records[record.entry->position] = &record;
            return true;
        };
        outgoing.send_ready(take, now);
        return sent;
    }

    /// The producer reports on the record, which stays unanswered.
    Record& report(outbox::Position position) {
        Record& record = *records.at(position);
        Outgoing::mark_reported(record);
        return record;
    }

    void confirm(outbox::Position position) {
        const auto result = outgoing.confirm(report(position), now);
        REQUIRE(result.entry->position == position);
        REQUIRE(result.outcome == Outcome::delivered);
    }

    /// Delivers record 1, with the key "k", after which that lane is pipelined.
    void deliver_first() {
        submit({{.key = "k"}});
        REQUIRE(send() == Positions{1});
        confirm(1);
    }

    /// Takes the topic's only risky record, as the sender does.
    Record& take_risky() {
        REQUIRE(topic("a").risky.size() == 1);
        return *std::exchange(topic("a").risky, {}).front();
    }

    Answers answer_failed(const std::optional<outbox::Result>& fallback = std::nullopt) {
        results.clear();
        outgoing.answer_failed(results, fallback);
        return answers();
    }

    [[nodiscard]] Answers answers() const {
        Answers all;
        for (const auto& result : results) all.emplace_back(result.entry->position, result.outcome);
        return all;
    }

    outbox::kafka::Topic& topic(const std::string& name) { return outgoing.topics().at(name); }

    static std::int32_t by_first_byte(const rd_kafka_topic_s* /*topic*/, const void* key, std::size_t /*size*/,
                                      std::int32_t partitions, void* /*opaque*/, void* /*record*/) {
        return *static_cast<const unsigned char*>(key) % partitions;
    }

    outbox::Cutoff now = outbox::Cutoff{} + 1h;
    /// Older than any submission, so it makes a large record risky, and not rejected.
    outbox::kafka::TopicConfig config{
        .policy = outbox::kafka::CleanupPolicy::ordinary, .max_bytes = 1000, .as_of = now - 1s};
    std::string bytes = std::string(2000, 'x');
    std::deque<outbox::Entry> entries;
    std::map<outbox::Position, Record*> records;
    std::vector<outbox::Result> results;
    Outgoing outgoing{by_first_byte, [this](std::string_view) { return outbox::kafka::TopicLimits{config, false}; }};
};

}  // namespace

TEST_CASE_METHOD(OutgoingFixture,
                 "outgoing: a lane's first record goes alone, and the rest follow once it is confirmed") {
    submit({{.key = "k"}, {.key = "k"}, {.key = "other"}, {.key = "k"}, {.key = "other"}});
    REQUIRE(send() == Positions{1, 3});
    CHECK(send().empty());
    confirm(1);
    CHECK(send() == Positions{2, 4});
    submit({{.key = "k"}, {.key = "other"}});
    CHECK(send() == Positions{6});
}

TEST_CASE_METHOD(OutgoingFixture, "outgoing: records with no key do not wait for each other") {
    submit({{}, {}, {}});
    CHECK(send() == Positions{1, 2, 3});
}

TEST_CASE_METHOD(OutgoingFixture, "outgoing: records are grouped by partition, and each lane keeps its order") {
    deliver_first();
    topic("a").partitions_seen = 2;
    // The key "j" goes to partition 0, and "k" to partition 1.
    submit({{.key = "k"}, {.key = "j"}, {.key = "k"}, {.key = "j"}, {.key = "k"}});
    CHECK(send() == Positions{3, 2, 4, 6});
}

TEST_CASE_METHOD(OutgoingFixture,
                 "outgoing: after a second, an idle lane starts again with one record, and a busy lane does not") {
    deliver_first();
    const bool busy = GENERATE(false, true);
    submit({{.key = "k"}});
    REQUIRE(send() == Positions{2});
    if (!busy) confirm(2);
    now += 1s;
    submit({{.key = "k"}, {.key = "k"}});
    CHECK(send() == (busy ? Positions{3, 4} : Positions{3}));
}

TEST_CASE_METHOD(OutgoingFixture, "outgoing: a record that the producer does not take is offered again first") {
    submit({{}, {}, {.topic = "b"}});
    Positions offered;
    const auto refuse_first = [&](const Record& record) {
        offered.push_back(record.entry->position);
        return record.entry->position != 1;
    };
    outgoing.send_ready(refuse_first, now);
    CHECK(offered == Positions{1, 3});
    CHECK(send() == Positions{1, 2});
}

TEST_CASE_METHOD(OutgoingFixture, "outgoing: after a failure a topic sends nothing until its records are reported") {
    submit({{}, {}});
    REQUIRE(send() == Positions{1, 2});
    topic("a").failed = true;
    submit({{}, {.topic = "b"}});
    CHECK(send() == Positions{4});
    report(1);
    CHECK(send().empty());
    report(2);
    CHECK(send() == Positions{3});
}

TEST_CASE_METHOD(OutgoingFixture, "outgoing: a new producer gets what is unanswered, one record of each lane first") {
    deliver_first();
    submit({{.key = "k"}, {.key = "k"}, {.key = "k"}});
    REQUIRE(send() == Positions{2, 3, 4});
    outgoing.restart();
    CHECK(outgoing.largest_in_flight() == nullptr);
    REQUIRE(send() == Positions{2});
    confirm(2);
    REQUIRE(send() == Positions{3, 4});
    confirm(3);
    CHECK(outgoing.has_records_of("a"));
    confirm(4);
    CHECK_FALSE(outgoing.has_records_of("a"));
    CHECK(outgoing.empty());
}

TEST_CASE_METHOD(OutgoingFixture, "outgoing: a failed record skips the rest of its lane, and no other lane") {
    submit({{.key = "k"}, {.key = "other"}, {.key = "k"}});
    REQUIRE(send() == Positions{1, 2});
    submit({{.key = "k"}});
    const auto outcome = GENERATE(Outcome::rejected, Outcome::retry);
    Record& failed = report(1);
    failed.failure = outcome;
    failed.reason = "invalid";
    REQUIRE(answer_failed() == Answers{{1, outcome}, {3, Outcome::skipped}, {4, Outcome::skipped}});
    CHECK(results.front().reason == "invalid");
    outgoing.restart();
    CHECK(send() == Positions{2});
}

TEST_CASE_METHOD(OutgoingFixture, "outgoing: a failure behind an unanswered record is forgotten, and both go again") {
    deliver_first();
    submit({{.key = "k"}, {.key = "k"}});
    REQUIRE(send() == Positions{2, 3});
    report(2);
    report(3).failure = Outcome::rejected;
    CHECK(answer_failed().empty());
    outgoing.restart();
    REQUIRE(send() == Positions{2});
    confirm(2);
    CHECK(answer_failed().empty());
    CHECK(send() == Positions{3});
}

TEST_CASE_METHOD(OutgoingFixture, "outgoing: a fallback answers the head of each lane that has no failure of its own") {
    submit({{.key = "k"}, {.key = "other"}, {.key = "other"}});
    REQUIRE(send() == Positions{1, 2});
    report(1).failure = Outcome::rejected;
    report(2);
    REQUIRE(answer_failed(outbox::Result{.outcome = Outcome::unavailable, .reason = "down"}) ==
            Answers{{1, Outcome::rejected}, {2, Outcome::unavailable}, {3, Outcome::skipped}});
    CHECK(results[1].reason == "down");
    CHECK(outgoing.empty());
}

TEST_CASE_METHOD(OutgoingFixture, "outgoing: an unavailable topic fails alone, and is checked before it sends again") {
    submit({{.key = "k"}, {.key = "k"}, {.key = "k", .topic = "b"}});
    topic("a").outage = "no leader";
    CHECK(send() == Positions{3});
    REQUIRE(answer_failed() == Answers{{1, Outcome::topic_unavailable}, {2, Outcome::skipped}});
    CHECK(results.front().reason == "no leader");
    submit({{.key = "k"}});
    CHECK(send().empty());
    topic("a").needs_check = false;
    CHECK(send() == Positions{4});
}

TEST_CASE_METHOD(OutgoingFixture, "outgoing: a risky record waits for those before it, and holds those behind it") {
    deliver_first();
    submit({{.key = "k"}, too_large, {.key = "k"}});
    REQUIRE(send() == Positions{2});
    CHECK(topic("a").risky.empty());
    confirm(2);
    submit({{.key = "k"}});
    CHECK(send().empty());
    Record& risky = take_risky();
    REQUIRE(risky.entry->position == 3);

    SECTION("if it is delivered, they follow") {
        outgoing.confirm(risky, now);
        CHECK(send() == Positions{4, 5});
    }
    SECTION("if it is rejected, they are skipped, and the lane takes new records") {
        outgoing.reject_risky(risky, "too large", results);
        CHECK(answers() == Answers{{3, Outcome::rejected}, {4, Outcome::skipped}, {5, Outcome::skipped}});
        submit({{.key = "k"}});
        CHECK(send() == Positions{6});
    }
}

TEST_CASE_METHOD(OutgoingFixture, "outgoing: the delivery of a risky record does not pipeline its lane") {
    submit({too_large, {.key = "k"}, {.key = "k"}});
    outgoing.confirm(take_risky(), now);
    CHECK(send() == Positions{2});
}

TEST_CASE_METHOD(OutgoingFixture, "outgoing: a record is rejected unsent only by a fresh limit, with its topic idle") {
    submit({too_large, {.key = "k"}});
    CHECK(answer_failed().empty());
    config.as_of = now;
    submit({{}});
    REQUIRE(send() == Positions{3});
    CHECK(answer_failed().empty());
    confirm(3);
    CHECK(answer_failed() == Answers{{1, Outcome::rejected}, {2, Outcome::skipped}});
    CHECK(topic("a").risky.empty());
}

TEST_CASE_METHOD(OutgoingFixture, "outgoing: a record over a fresh limit is not rejected before its turn") {
    config.as_of = now;
    submit({{.key = "k"}, too_large});
    CHECK(answer_failed().empty());
}

TEST_CASE_METHOD(OutgoingFixture, "outgoing: suspects go in groups of their size, and never with other records") {
    submit({{}, {}, {}, {}, {}, {}});
    REQUIRE(send().size() == 6);
    for (const auto position : {2, 3, 4}) outgoing.mark_suspect(report(position), 2);
    outgoing.restart();
    for (const auto& group : std::vector<Positions>{{1}, {2, 3}, {4}, {5, 6}}) {
        REQUIRE(send() == group);
        for (const auto position : group) confirm(position);
    }
}

TEST_CASE_METHOD(OutgoingFixture, "outgoing: suspected topics are tested one at a time") {
    submit({{}, {.topic = "b"}});
    topic("a").suspected = topic("b").suspected = true;
    REQUIRE(send() == Positions{1});
    CHECK(outgoing.topic_under_test() == &topic("a"));

    SECTION("the next follows when the first confirms") { confirm(1); }
    SECTION("the next follows when the first is found unavailable") {
        report(1).topic->outage = "forbidden";
        REQUIRE(answer_failed() == Answers{{1, Outcome::topic_unavailable}});
    }
    CHECK(send() == Positions{2});
    CHECK(outgoing.topic_under_test() == &topic("b"));
}

TEST_CASE_METHOD(OutgoingFixture, "outgoing: a record is overtaken only when its own topic confirms a much later one") {
    submit({{}});
    now += 8s;
    submit({{}});
    now += 1s;
    submit({{.topic = "b"}, {}});
    REQUIRE(send().size() == 4);
    confirm(2);
    confirm(3);
    CHECK(outgoing.find_overtaken(8s) == nullptr);
    confirm(4);
    CHECK(outgoing.find_overtaken(8s) == records.at(1));
}

TEST_CASE_METHOD(OutgoingFixture, "outgoing: the largest record in flight is not one that still waits") {
    submit({{.key = "k", .size = 10}, {.size = 30}, {.size = 20}, {.key = "k", .size = 500}});
    REQUIRE(send() == Positions{1, 2, 3});
    CHECK(outgoing.largest_in_flight() == records.at(2));
    report(2);
    CHECK(outgoing.largest_in_flight() == records.at(3));
}

TEST_CASE_METHOD(OutgoingFixture, "outgoing: entries that are taken back are in order, and are not sent") {
    deliver_first();
    submit({{.key = "k"}, too_large});
    submit({{.key = "k"}});
    Positions taken;
    for (const auto* entry : outgoing.take_back()) taken.push_back(entry->position);
    CHECK(taken == Positions{2, 3, 4});
    CHECK(outgoing.empty());
    CHECK(send().empty());
}
