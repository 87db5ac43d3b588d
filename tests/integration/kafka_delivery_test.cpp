// From a real store to a real broker, while the broker is up.

#include "kafka_fixture.hpp"

#include <csignal>

using namespace support;

TEST_CASE_METHOD(KafkaFixture, "kafka: bytes arrive exactly, after an id header, and empty is no tombstone") {
    const Instance app{store->connect(), kafka()};
    const auto sent = awkward_messages(topic);
    const auto ids = store->commit(sent);
    REQUIRE(reader.reaches(sent.size()));
    for (std::size_t i = 0; i < sent.size(); ++i) {
        const auto& records = reader.records();
        const auto record = std::ranges::find(records, ids[i].text(), &Received::id);
        REQUIRE(record != records.end());
        CHECK(record->key == sent[i].key);
        CHECK(record->payload == sent[i].payload);
        decltype(record->headers) headers{{"id", ids[i].text()}};
        for (const auto& [name, value] : sent[i].headers) headers.emplace_back(name, value);
        CHECK(record->headers == headers);
    }
    CHECK_THROWS_WITH(store->commit({{topic, "k", "p", {{"id", "mine"}}}}), ContainsSubstring("reserved"));
}

TEST_CASE_METHOD(KafkaFixture, "kafka: a default broker takes a message at the default size limit") {
    const Instance app{store->connect(), kafka()};
    Message largest{topic, std::string(100'000, 'k'), {}, std::vector<Header>(20, {"h", std::string(10'000, 'v')})};
    largest.payload = std::string(default_max_message_bytes - size_of(largest), 'p');
    store->commit({largest});
    CHECK(reader.reaches(1));
    *largest.payload += 'p';
    CHECK_THROWS_AS(store->commit({largest}), InvalidMessage);
}

TEST_CASE_METHOD(KafkaFixture, "kafka: keys go to the partitions that Java's producer chooses") {
    auto keys = numbers(0, 300);
    keys.insert(keys.end(), {"", "a", "ab", "abc", "h\xc3\xa9llo", std::string(200, 'z')});
    const auto theirs = admin.create_topic();
    run({"java", "-Dfile.encoding=UTF-8", "-cp", variable("OUTBOX_KAFKA_JARS") + "/*",
         "org.apache.kafka.tools.ConsoleProducer", "--bootstrap-server", brokers(), "--topic", theirs,
         "--reader-property", "parse.key=true"},
        {}, util::join(keys, "\tx\n") + "\tx\n");
    const Instance app{store->connect(), kafka()};
    store->commit(keyed(topic, keys));
    const auto placement = [&](TopicReader& from) {
        REQUIRE(eventually([&] { return from.records().size() >= keys.size(); }));
        std::map<std::string, int> partitions;
        for (const auto& record : from.records()) partitions[record.key.value()] = record.partition;
        return partitions;
    };
    TopicReader java{theirs};
    CHECK(placement(reader) == placement(java));
}

TEST_CASE("kafka: an oversized record and an undecodable row die alone, and only their keys wait") {
    KafkaFixture f{{{"max.message.bytes", "50000"}}};
    auto all = keyed(f.topic, numbers(0, 3000));
    all.insert(all.begin() + 1500, {{f.topic, "big", "before"},
                                    {f.topic, "big", std::string(60'000, 'x')},
                                    {f.topic, "big", "after"},
                                    {f.topic, "damaged", "damage me"},
                                    {f.topic, "damaged", "after"}});
    const auto ids = f.store->commit(all);
    damage(*f.store, 1504);
    const Instance app{f.store->connect(), kafka()};
    REQUIRE(f.reader.reaches(3001));
    REQUIRE(app.has_dead(2));
    auto dead = app.box.dead_letters();
    CHECK_THAT(dead.list({.id = ids[1501]}).at(0).reason, ContainsSubstring("too large"));
    CHECK_THAT(dead.list({.id = ids[1503]}).at(0).reason, ContainsSubstring("cannot be decoded"));
    CHECK(f.reader.firsts("big") == Strings{"before"});
    CHECK(f.reader.firsts("damaged").empty());
    CHECK(app.seen->opened == 0);

    f.admin.configure(f.topic, "max.message.bytes", "100000");
    CHECK(dead.replay({.id = ids[1501]}) + dead.discard({.id = ids[1503]}) == 2);
    REQUIRE(f.reader.reaches(3004));
    CHECK(f.reader.firsts("big") == Strings{"before", std::string(60'000, 'x'), "after"});
    CHECK(app.recovers());
}

TEST_CASE("kafka: of 1,000 on one key with the second rejected, none overtakes it") {
    KafkaFixture f{{{"max.message.bytes", "50000"}}};
    auto expected = numbers(0, 1000);
    expected[1] = std::string(60'000, 'x');
    f.store->commit(messages(f.topic, "k", expected));
    const Instance app{f.store->connect(), kafka()};
    REQUIRE(app.has_dead(1));
    CHECK(f.admin.size(f.topic) == 1);
    f.admin.configure(f.topic, "max.message.bytes", "100000");
    app.box.dead_letters().replay({});
    REQUIRE(f.reader.reaches(1000));
    CHECK(f.reader.firsts() == expected);
}

TEST_CASE("kafka: a topic that rejects everything is parked, and holds no other") {
    KafkaFixture f{{{"cleanup.policy", "compact"}}};
    const auto healthy = f.admin.create_topic();
    f.store->commit(messages(f.topic, std::nullopt, numbers(0, 2000)));
    const Instance app{f.store->connect(), kafka()};
    REQUIRE(app.complains_of("parked topic"));
    f.store->commit(messages(healthy, "k", numbers(0, 100)));
    CHECK(TopicReader{healthy}.reaches(100));
    CHECK(app.seen->dead == 10);
    CHECK(app.seen->opened == 0);
}

namespace {

void outlast_bad_topics(const std::string& kind) {
    const auto store = make_store(kind);
    KafkaAdmin admin;
    const auto topic = admin.create_topic();
    TopicReader reader{topic};
    const Strings bad{unique_name(), admin.create_topic(), admin.create_topic()};
    admin.forbid(bad[1], RD_KAFKA_ACL_OPERATION_ALL, true);
    admin.forbid(bad[2], RD_KAFKA_ACL_OPERATION_WRITE, true);
    const Instance app{store->connect(), kafka({{"allow.auto.create.topics", "false"}}), {.max_attempts = 1}};
    int sent = 0;
    for (const auto end = std::chrono::steady_clock::now() + 1min; std::chrono::steady_clock::now() < end; sent += 10) {
        for (const auto& each : {bad[0], bad[1], bad[2], topic})
            store->commit(messages(each, "k", numbers(sent, sent + 10)));
        REQUIRE(reader.reaches(static_cast<std::size_t>(sent) + 10, 45));
        std::this_thread::sleep_for(500ms);
    }
    // One slow round is the machine, but a topic that is held up manages only a few.
    CHECK(sent >= 100);
    CHECK(reader.firsts() == numbers(0, sent));
    CHECK(admin.partitions(bad[0]) == 0);
    for (const auto& each : bad) CHECK(app.complains_of("parked topic \"" + each));

    admin.create_topic({}, 12, bad[0]);
    admin.forbid(bad[1], RD_KAFKA_ACL_OPERATION_ALL, false);
    admin.forbid(bad[2], RD_KAFKA_ACL_OPERATION_WRITE, false);
    for (const auto& each : bad) {
        TopicReader late{each};
        REQUIRE(late.reaches(static_cast<std::size_t>(sent)));
        CHECK(late.firsts() == numbers(0, sent));
    }
    CHECK(app.seen->dead + app.seen->opened == 0);
    CHECK(app.recovers());
}

}  // namespace

// Two tests, so that their minutes can pass side by side.
TEST_CASE("kafka: topics missing or forbidden for a minute hold only themselves, on PostgreSQL", "[slow]") {
    outlast_bad_topics("postgres");
}
TEST_CASE("kafka: topics missing or forbidden for a minute hold only themselves, on Redis", "[slow]") {
    outlast_bad_topics("redis");
}

TEST_CASE_METHOD(KafkaFixture, "kafka: a standby takes over within 5 s of a crash", "[alone]") {
    auto owner = relay();
    REQUIRE(starts(owner));
    const auto standby = relay();
    REQUIRE(starts(standby));
    store->commit(messages(topic, "k", {"before"}));
    REQUIRE(reader.reaches(1));
    CHECK_THAT(standby.output(), !ContainsSubstring("runs here"));
    owner.signal(SIGKILL);
    CHECK(eventually([&] { return standby.output().find("runs here") != std::string::npos; }, 5s));
    store->commit(messages(topic, "k", {"after"}));
    CHECK(reader.reaches(2));
}

TEST_CASE_METHOD(KafkaFixture, "kafka: a backlog of 1,000,000, small and large, drains in flat memory", "[alone]") {
    const bool one_late_transaction = GENERATE(false, true);
    auto transaction = store->begin();
    auto batch = keyed(topic, numbers(0, 10'000));
    for (std::size_t i = 0; i < batch.size(); i += 5000) batch[i].payload = std::string(900'000, 'x');
    for (int i = 0; i < 100; ++i) transaction->enqueue(batch);
    store->commit(messages(topic, "k", {"committed first"}));
    if (!one_late_transaction) transaction->commit();
    const auto process = relay();
    if (one_late_transaction) {
        REQUIRE(reader.reaches(1));
        transaction->commit();
    }
    // No batch may stall: the second half goes as readily as the first.
    for (std::int64_t goal = 100'000; goal <= 1'000'000; goal += 100'000) {
        REQUIRE(eventually([&] { return admin.size(topic) > goal; }, 30s));
    }
    CHECK(process.peak_memory() < 64'000'000);
    admin.delete_topic(topic);
}

TEST_CASE("kafka: settings that would break a guarantee are refused by name") {
    for (const auto& [name, value] : KafkaSettings{{"acks", "1"},
                                                   {"topic.request.required.acks", "0"},
                                                   {"enable.idempotence", "false"},
                                                   {"delivery.timeout.ms", "5000"},
                                                   {"retries", "3"},
                                                   {"partitioner", "random"},
                                                   {"transactional.id", "x"},
                                                   {"max.in.flight", "6"},
                                                   {"no.such.setting", "1"},
                                                   {"compression.type", "rar"}}) {
        CHECK_THROWS_WITH(kafka({{name, value}}), ContainsSubstring(name));
    }
    CHECK_THROWS_WITH(kafka({}, ""), ContainsSubstring("brokers"));
    CHECK_NOTHROW(kafka({{"acks", "-1"}, {"compression.type", "zstd"}, {"queue.buffering.max.ms", "20"}}));
}
