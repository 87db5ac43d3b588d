// Requests that reach the broker late: from a frozen process, or from the wire.

#include "kafka_fixture.hpp"

#include <outbox/doctor.hpp>

#include <csignal>
#include <fstream>

using namespace support;

namespace {

KafkaSettings compacted_topic() { return {{"cleanup.policy", "compact"}}; }

/// How many librdkafka clients this process has.
std::ptrdiff_t kafka_clients() {
    return std::ranges::count_if(std::filesystem::directory_iterator{"/proc/self/task"}, [](const auto& thread) {
        std::string name;
        std::ifstream{thread.path() / "comm"} >> name;
        return name == "rdk:main";
    });
}

struct FencingFixture {
    explicit FencingFixture(const KafkaSettings& config = compacted_topic()) : topic{admin.create_topic(config)} {}

    [[nodiscard]] Process relay(const std::string& servers) const {
        auto environment = store.environment();
        environment["OUTBOX_KAFKA_BROKERS"] = servers;
        return Process{{"outboxctl", "relay"}, environment};
    }

    [[nodiscard]] bool stores_progress() {
        const auto backend = store.connect();
        return eventually(
            [&] {
                return backend->read_catalog({}).readers.at(0).cursor == Cursor{backend->read_stats({}).last_position};
            },
            60s);
    }

    /// Delivers what the proxy holds, and gives the broker time to append it.
    static void deliver_late(Proxy& proxy) {
        proxy.release();
        REQUIRE(eventually([&] { return proxy.held() == 0; }));
        std::this_thread::sleep_for(1s);
    }

    /// How many keys end on a value and not on a tombstone. The last record on each partition shows that the reader
    /// has come to its end.
    std::size_t revived_keys() {
        const auto before = reader.firsts().size();
        store.commit(keyed(topic, numbers(1000, 1100)));
        REQUIRE(reader.reaches(before + 100));
        std::map<std::string, bool> alive;
        for (const auto& record : reader.records()) {
            if (record.key.value().size() < 4) alive[record.key.value()] = record.payload.has_value();
        }
        return static_cast<std::size_t>(std::ranges::count(alive | std::views::values, true));
    }

    PostgresStore store;
    KafkaAdmin admin;
    std::string topic;
    TopicReader reader{topic};
};

/// A route whose name is new, so that its transactional ids can be forbidden.
struct ForbiddenFixture : FencingFixture {
    ForbiddenFixture() { admin.forbid_transactions("outbox." + route + '.', true); }

    void start(const KafkaOptions& options = {.brokers = brokers()}) {
        app.box.add_route(route, std::make_shared<KafkaPublisher>(options));
        app.box.start();
    }

    std::string route = unique_name("r");
    Instance app{store.connect()};
};

}  // namespace

TEST_CASE_METHOD(FencingFixture, "fencing: an owner that was frozen in a backlog revives no deleted key", "[proxied]") {
    ProxiedBroker broker;
    const auto owner = relay(broker.address);
    store.commit(keyed(topic, numbers(0, 100)));
    REQUIRE(reader.reaches(100));
    // Slow answers keep its producer full.
    broker.proxy.delay(200ms);
    std::vector<Message> backlog;
    backlog.reserve(30'000);
    for (int i = 0; i < 30'000; ++i) backlog.push_back({topic, std::to_string(i % 100), "old"});
    const auto before = admin.size(topic);
    store.commit(backlog);
    REQUIRE(eventually([&] { return admin.size(topic) > before + 200; }));
    broker.proxy.black_hole(true);
    owner.signal(SIGSTOP);

    std::vector<Message> tombstones;
    for (const auto& key : numbers(0, 100)) tombstones.push_back({topic, key});
    store.commit(tombstones);
    const auto standby = relay(brokers());
    REQUIRE(stores_progress());
    REQUIRE(reader.reaches(30'200));
    broker.proxy.delay({});
    broker.proxy.black_hole(false);
    owner.signal(SIGCONT);
    REQUIRE(says(owner, "lost its lease"));
    CHECK(revived_keys() == 0);
}

TEST_CASE_METHOD(FencingFixture, "fencing: a record that is held up through a deploy does not follow the tombstone",
                 "[proxied]") {
    std::atomic<bool> armed = false;
    ProxiedBroker broker{[&](std::string_view bytes) {
        if (!armed || bytes.find("held-up") == std::string_view::npos) return false;
        broker.proxy.black_hole(true);
        return armed.exchange(false);
    }};
    auto old = relay(broker.address);
    store.commit({{topic, "k", "first"}});
    REQUIRE(reader.reaches(1));
    armed = true;
    store.commit({{topic, "k", "held-up"}});
    REQUIRE(eventually([&] { return broker.proxy.held() > 0; }));
    old.signal(SIGKILL);
    old.wait();
    const auto successor = relay(brokers());
    store.commit({{topic, "k"}});
    REQUIRE(reader.reaches(3));
    broker.proxy.black_hole(false);
    deliver_late(broker.proxy);
    CHECK(revived_keys() == 0);
}

TEST_CASE("fencing: with one relay, a record that is held up through a stall or an outage arrives once", "[proxied]") {
    FencingFixture f{GENERATE(KafkaSettings{}, compacted_topic())};
    const bool outage = GENERATE(false, true);
    CAPTURE(outage);
    std::atomic<bool> armed = false;
    ProxiedBroker broker{[&](std::string_view bytes) {
        if (!armed || bytes.find("held-up") == std::string_view::npos) return false;
        // Nothing listens on port 1.
        outage ? broker.proxy.retarget(1) : broker.proxy.black_hole(true);
        return armed.exchange(false);
    }};
    const Instance app{
        f.store.connect(), kafka({}, broker.address), {}, {.breaker = {.stall_timeout = 3s, .open_time = 200ms}}};
    f.store.commit({{f.topic, "k", "first"}});
    REQUIRE(f.reader.reaches(1));
    const std::size_t opened = app.seen->opened;
    armed = true;
    f.store.commit({{f.topic, "k", "held-up"}});
    REQUIRE(eventually([&] { return !armed && app.seen->opened > opened; }));
    broker.proxy.retarget(Server::shared("kafka").port("1/inner_port"));
    broker.proxy.black_hole(false);
    f.store.commit({{f.topic, "k"}});
    REQUIRE(f.reader.reaches(3));
    CHECK(app.recovers());
    FencingFixture::deliver_late(broker.proxy);
    CHECK(f.revived_keys() == 0);
    CHECK(app.seen->retried + app.seen->dead == 0);
}

TEST_CASE_METHOD(ForbiddenFixture, "fencing: where it is forbidden a compacted topic is parked, and no other") {
    const auto ordinary = admin.create_topic();
    start();
    store.commit({{topic, "k", "0"}, {ordinary, "k", "0"}});
    CHECK(TopicReader{ordinary}.reaches(1));
    REQUIRE(app.complains_of("parked topic \"" + topic));
    CHECK_THAT(app.complaints(), ContainsSubstring("Write on the transactional ids") && ContainsSubstring("fencing"));
    CHECK(admin.size(topic) == 0);
    admin.forbid_transactions("outbox." + route + '.', false);
    CHECK(reader.reaches(1));
    CHECK(app.recovers());
}

TEST_CASE_METHOD(ForbiddenFixture, "fencing: a login that may only write is served, and told which rights it lacks") {
    admin.forbid(topic, RD_KAFKA_ACL_OPERATION_DESCRIBE_CONFIGS, true);
    start();
    store.commit(messages(topic, "k", numbers(0, 100)));
    REQUIRE(reader.reaches(100));
    CHECK(reader.firsts() == numbers(0, 100));
    CHECK(app.seen->logged("DescribeConfigs"));
    CHECK(app.seen->logged("Write on the transactional ids"));
    admin.forbid_transactions("outbox.doctor.", true);
    const std::array routes{Route{route, kafka()}};
    const auto findings = diagnose(*store.connect(), routes);
    const auto found = std::ranges::find(findings, "fencing", &Finding::check);
    REQUIRE(found != findings.end());
    CHECK_THAT(found->text, ContainsSubstring("DescribeConfigs"));
}

TEST_CASE_METHOD(FencingFixture, "fencing: a topic is fenced if it is compacted, or if its policy cannot be read") {
    const Strings others{admin.create_topic(), admin.create_topic({{"cleanup.policy", "compact,delete"}}),
                         admin.create_topic()};
    admin.forbid(others[2], RD_KAFKA_ACL_OPERATION_DESCRIBE_CONFIGS, true);
    const Instance app{store.connect(), kafka()};
    for (const auto& each : {topic, others[0], others[1], others[2]}) store.commit({{each, "k", "0"}});
    REQUIRE(eventually([&] { return app.seen->delivered == 4; }));
    // A transaction's marker takes an offset.
    for (const auto& each : {topic, others[1], others[2]}) CHECK(eventually([&] { return admin.size(each) == 2; }));
    CHECK(admin.size(others[0]) == 1);
}

TEST_CASE_METHOD(ForbiddenFixture, "fencing: off delivers to a compacted topic with no right to transactions") {
    start({.brokers = brokers(), .fencing = KafkaFencing::off});
    store.commit({{topic, "k", "0"}});
    CHECK(reader.reaches(1));
}

TEST_CASE("fencing: all fences an ordinary topic, whatever socket.timeout.ms is") {
    FencingFixture f{{}};
    const KafkaOptions options{
        .brokers = brokers(), .settings = {{"socket.timeout.ms", "60000"}}, .fencing = KafkaFencing::all};
    const Instance app{f.store.connect(), std::make_shared<KafkaPublisher>(options)};
    f.store.commit({{f.topic, "k", "0"}});
    CHECK(eventually([&] { return f.admin.size(f.topic) == 2; }));
}

TEST_CASE_METHOD(FencingFixture, "fencing: what an aborted transaction had taken is sent again, in order") {
    const auto ordinary = admin.create_topic();
    const Instance app{store.connect(), kafka(), {}, {.relay = {.batch_size = 50, .in_flight_bytes = 100'000}}};
    std::vector<Message> backlog;
    for (const auto& number : numbers(0, 10'000))
        backlog.insert(backlog.end(), {{topic, "k", number}, {ordinary, "k", number}});
    store.commit(backlog);
    REQUIRE(eventually([&] { return admin.size(topic) > 100; }));
    // As a late request of an earlier owner would, this aborts the open transaction.
    const auto id = util::cat("outbox.r.", store.connect()->read_catalog({}).readers.at(0).reader.id, ".", topic);
    const auto rival = kafka_client(RD_KAFKA_PRODUCER, {{"transactional.id", id}});
    REQUIRE(rd_kafka_init_transactions(rival.get(), 60'000) == nullptr);
    REQUIRE(reader.reaches(10'000));
    CHECK(reader.firsts() == numbers(0, 10'000));
    TopicReader other{ordinary};
    REQUIRE(other.reaches(10'000));
    CHECK(other.firsts() == numbers(0, 10'000));
    CHECK(app.seen->retried + app.seen->dead + app.seen->opened == 0);
}

TEST_CASE_METHOD(FencingFixture, "fencing: more topics than it may have producers take turns") {
    const KafkaOptions options{.brokers = brokers(), .max_fenced_producers = 2};
    const auto clients = kafka_clients();
    Strings topics{topic};
    while (topics.size() < 5) topics.push_back(admin.create_topic(compacted_topic(), 1));
    const Instance app{store.connect(), std::make_shared<KafkaPublisher>(options)};
    for (int round = 0; round < 3; ++round) {
        std::vector<Message> all;
        for (const auto& each : topics) all.push_back({each, "k", std::to_string(round)});
        store.commit(all);
        REQUIRE(eventually([&] { return app.seen->delivered == topics.size() * static_cast<std::size_t>(round + 1); }));
        // Two producers, the one for ordinary topics, and the client that reads settings.
        CHECK(kafka_clients() <= clients + 4);
    }
    REQUIRE(reader.reaches(3));
    CHECK(reader.firsts() == numbers(0, 3));
}
