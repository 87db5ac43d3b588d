// Many bad records, and what they cost the good ones.

#include "kafka_fixture.hpp"

#include <pqxx/connection>
#include <pqxx/transaction>

#include <random>

using namespace support;

namespace {

/// It does not compress.
std::string noise(std::size_t size) {
    static std::mt19937 random{1};
    std::string bytes(size, '\0');
    std::ranges::generate(bytes, [] { return static_cast<char>(random()); });
    return bytes;
}

/// A topic that takes 10,000 bytes, under each set-up that finds bad records in its own way.
struct BurstFixture {
    BurstFixture() {
        UNSCOPED_INFO("set-up: " << setup);
        if (setup == "compacted") admin.configure(topic, "cleanup.policy", "compact");
        if (setup != "write only") return;
        admin.forbid(topic, RD_KAFKA_ACL_OPERATION_DESCRIBE_CONFIGS, true);
        admin.forbid_transactions("outbox." + route + '.', true);
    }

    /// The relay is warm, and the backlog comes at once.
    void deliver(const std::vector<Message>& backlog, const std::string& last_topic) {
        app.box.add_route(route, kafka({{"compression.type", setup == "compressed" ? "lz4" : "none"}}),
                          {.exactly_once = setup == "exactly once"});
        app.box.start();
        TopicReader reader{last_topic};
        store.commit({{topic, "warm", "x"}, {last_topic, "warm", "x"}});
        REQUIRE(eventually([&] { return app.seen->delivered == 2; }));
        const auto transaction = store.begin();
        transaction->enqueue(backlog);
        transaction->enqueue(messages(last_topic, "last", {"good"}));
        transaction->commit();
        CHECK(eventually([&] { return !reader.firsts("last").empty(); }, 5s));
    }

    std::string setup = GENERATE("default", "compacted", "exactly once", "write only", "compressed");
    std::string route = unique_name("r");
    PostgresStore store;
    KafkaAdmin admin;
    std::string topic = admin.create_topic({{"max.message.bytes", "10000"}});
    Instance app{store.connect()};
};

}  // namespace

TEST_CASE_METHOD(BurstFixture, "kafka: a good record behind 200 oversized ones arrives within 5 s", "[alone]") {
    auto backlog = keyed(topic, numbers(0, 200));
    for (auto& message : backlog) message.payload = noise(20'000);
    deliver(backlog, topic);
    CHECK(app.has_dead(200));
}

TEST_CASE_METHOD(BurstFixture, "kafka: another topic behind 20,000 with every 20th rejected waits under 5 s",
                 "[alone]") {
    auto backlog = keyed(topic, numbers(0, 20'000));
    for (std::size_t i = 0; i < backlog.size(); i += 20) backlog[i].payload = noise(11'000 + (i * 7919 % 5000));
    deliver(backlog, admin.create_topic());
    CHECK(app.has_dead(1000));
    CHECK(TopicReader{topic}.reaches(19'001));
    CHECK(app.seen->opened == 0);
}

TEST_CASE("kafka: a record is dead if and only if the broker would refuse its size") {
    KafkaFixture f{{{"max.message.bytes", "10000"}}};
    const auto theirs = f.admin.create_topic({{"max.message.bytes", "10000"}});
    f.admin.forbid(theirs, RD_KAFKA_ACL_OPERATION_DESCRIBE_CONFIGS, true);
    Instance app{f.store->connect()};
    const auto route = unique_name("r");
    f.admin.forbid_transactions("outbox." + route + '.', true);
    app.box.add_route(route, kafka(), {.park_after_rejections = 1000});
    app.box.start();
    for (const auto& topic : {f.topic, theirs}) {
        auto all = keyed(topic, numbers(100, 160));
        for (std::size_t i = 0; i < all.size(); ++i) {
            all[i].payload = std::string(9850 + i, 'x');
            all[i].headers = {{"h", "v"}, {"absent", std::nullopt}};
        }
        f.store->commit(all);
    }
    REQUIRE(eventually([&] { return app.seen->delivered + app.box.dead_letters().count() >= 120; }));
    const auto refused = app.box.dead_letters().count({.topic = theirs});
    CHECK((refused > 0 && refused < 60));
    CHECK(app.box.dead_letters().count({.topic = f.topic}) == refused);
}

TEST_CASE("kafka: a record that makes the broker close the connection dies alone", "[slow]") {
    PostgresStore store;
    KafkaAdmin admin;
    // The broker takes requests of up to 100 MiB.
    const auto topic = admin.create_topic({{"max.message.bytes", "200000000"}});
    const Instance app{store.connect(), kafka()};
    auto session = store.session();
    pqxx::work work{session.connection()};
    const PostgresWriter writer{{.schema = store.options.schema, .max_message_bytes = 110'000'000}};
    Message huge{topic, "huge", ""};
    huge.payload->resize(105'000'000, 'x');
    writer.enqueue(work, huge);
    writer.enqueue_many(work, keyed(topic, numbers(0, 100)));
    work.commit();
    CHECK(TopicReader{topic}.reaches(100));
    REQUIRE(eventually([&] { return app.box.dead_letters().count({.reason = "too large"}) == 1; }));
    CHECK(app.seen->opened == 0);
    CHECK_FALSE(app.seen->logged("unavailable"));
}

TEST_CASE("engine: a topic that is parked for its rejections still tries each new message at once") {
    const auto store = each_backend();
    const auto publisher = std::make_shared<RecordingPublisher>();
    publisher->script(failing("bad", Outcome::rejected));
    const Instance app{store->connect(), publisher};
    auto backlog = keyed("t", numbers(0, 500));
    for (auto& message : backlog) message.payload = "bad";
    store->commit(backlog);
    REQUIRE(app.complains_of("rejects message after message"));
    CHECK(app.seen->dead == 10);
    // If they had to wait for probes, the good one would take minutes.
    for (auto& message : backlog) *message.key += " again";
    backlog.push_back({"t", "k", "good"});
    store->commit(backlog);
    CHECK(arrives(*publisher, 1));
    CHECK(app.has_dead(1000));
}

TEST_CASE("kafka: a topic that refuses the relay's timestamps is parked, and no message dies") {
    // A record is always older than this by the time that the broker has it.
    KafkaFixture f{{{"message.timestamp.before.max.ms", "0"}}};
    const Instance app{f.store->connect(), kafka({{"linger.ms", "20"}})};
    f.store->commit(keyed(f.topic, numbers(0, 500)));
    REQUIRE(app.complains_of("parked topic"));
    CHECK(app.seen->dead + app.seen->retried == 0);
    f.admin.configure(f.topic, "message.timestamp.before.max.ms", "3600000");
    CHECK(f.reader.reaches(500));
}
