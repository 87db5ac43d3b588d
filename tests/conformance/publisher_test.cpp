// What every `Publisher` must do.

#include "support/fixtures.hpp"
#include "support/kafka.hpp"

#include <outbox/kafka.hpp>

using namespace support;

namespace {

std::string poison() {
    std::string text(30'000, 'x');
    return text;
}

/// A destination that rejects `poison`, and a way to see what reached it.
struct DestinationFixture {
    DestinationFixture() {
        if (GENERATE(false, true)) {
            topic = KafkaAdmin{}.create_topic({{"max.message.bytes", "20000"}}, 2);
            publisher = std::make_shared<KafkaPublisher>(KafkaOptions{.brokers = brokers(), .topic_timeout = 1min});
            arrived = [reader = std::make_shared<TopicReader>(topic, 2)](const std::string& key) {
                return reader->firsts(key);
            };
        } else {
            const auto recording = std::make_shared<RecordingPublisher>();
            recording->script(failing(poison(), Outcome::rejected));
            publisher = recording;
            arrived = [recording](const std::string& key) {
                Strings all;
                for (const auto& one : recording->deliveries()) {
                    if (one.message.key == key) all.push_back(one.message.payload.value());
                }
                return all;
            };
        }
        session = publisher->open({{.route = "r"}, [this] { woken.raise(); }, &logger});
    }

    /// The outcomes, in the order given. Checks that each is answered once, and a lane in order.
    std::vector<Outcome> send(const std::vector<Message>& all) {
        std::vector<Entry> entries;
        entries.reserve(all.size());
        for (const auto& message : all) {
            entries.push_back({++position, Uuid::generate(), {}, message.topic, message.key, message.payload});
            entries.back().lane = lane_of(entries.back());
        }
        session->submit(entries);
        std::map<Position, Outcome> outcomes;
        std::map<LaneId, Position> latest;
        for (const auto end = std::chrono::steady_clock::now() + 60s; outcomes.size() < all.size();) {
            if (std::chrono::steady_clock::now() > end) session.reset();
            REQUIRE(session);
            woken.wait_until(std::chrono::steady_clock::now() + 100ms);
            for (const auto& result : session->poll()) {
                outcomes.emplace(result.entry->position, result.outcome);
                CHECK(std::exchange(latest[result.entry->lane], result.entry->position) < result.entry->position);
            }
        }
        std::vector<Outcome> ordered;
        ordered.reserve(outcomes.size());
        for (const auto& [at, outcome] : outcomes) ordered.push_back(outcome);
        return ordered;
    }

    bool shows(const std::string& key, const Strings& expected) const {
        eventually([&] { return arrived(key).size() >= expected.size(); });
        return arrived(key) == expected;
    }

    std::string topic = "t";
    std::shared_ptr<Publisher> publisher;
    std::function<Strings(const std::string&)> arrived;
    Logger logger{default_logger(), std::make_shared<Clock>()};
    Signal woken;
    Position position = 0;
    std::unique_ptr<Session> session;
};

}  // namespace

TEST_CASE_METHOD(DestinationFixture, "publisher: a lane arrives in order") {
    CHECK(send(messages(topic, "k", numbers(0, 3000))) == std::vector(3000, Outcome::delivered));
    CHECK(shows("k", numbers(0, 3000)));
}

TEST_CASE_METHOD(DestinationFixture,
                 "publisher: nothing overtakes a rejected message, wherever it stands in its lane") {
    // Kafka takes any first sequence number from a new producer, so the first places are the dangerous ones.
    for (const int place : {0, 0, 1, 1, 2, 500}) {
        CAPTURE(place);
        const auto key = unique_name();
        auto lane = messages(topic, key, numbers(0, 1000));
        lane.at(static_cast<std::size_t>(place)).payload = poison();
        std::vector expected(1000, Outcome::skipped);
        std::fill_n(expected.begin(), place, Outcome::delivered);
        expected.at(static_cast<std::size_t>(place)) = Outcome::rejected;
        REQUIRE(send(lane) == expected);
        REQUIRE(send(messages(topic, key, {"again"})) == std::vector{Outcome::delivered});
        auto all = numbers(0, place);
        all.emplace_back("again");
        CHECK(shows(key, all));
    }
}

TEST_CASE_METHOD(DestinationFixture,
                 "publisher: a rejected message fails no other lane, and one with no key fails nothing") {
    auto all = keyed(topic, numbers(0, 300));
    for (auto& message : messages(topic, std::nullopt, numbers(0, 10))) all.push_back(message);
    std::vector expected(all.size(), Outcome::delivered);
    for (const std::size_t bad : {40U, 41U, 303U}) {
        all[bad].payload = poison();
        expected[bad] = Outcome::rejected;
    }
    CHECK(send(all) == expected);
}
