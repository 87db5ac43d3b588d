// Where a source starts and goes on, through rebalances, outages and losses on either side.

#include "source_fixture.hpp"

#include <outbox/testing/run_until_idle.hpp>

using namespace support;

TEST_CASE("source: instances that come and go share the partitions, and copy each record once") {
    SourceFixture f{6};
    PostgresStore store;
    f.kafka_options.settings = GENERATE(KafkaSettings{}, KafkaSettings{{"group.protocol", "consumer"}},
                                        KafkaSettings{{"partition.assignment.strategy", "cooperative-sticky"}});
    CAPTURE(f.kafka_options.settings);
    f.options.delivery.partitions = 2;
    std::array<Journal, 20> by_key;
    f.handlers->on(f.topic, [&](const Event& event) {
        by_key.at(std::stoul(std::string{event.key.value()})).note(event.payload.value());
    });
    int rounds = 0;
    const auto write_until = [&](const auto& condition) {
        const auto write_round = [&] {
            auto round = keyed(f.topic, numbers(0, 20));
            for (auto& message : round) message.payload = std::to_string(rounds);
            f.writer.send(round);
            ++rounds;
            return condition();
        };
        REQUIRE(eventually(write_round, 60s));
    };
    const auto share = [](const auto& app) { return SourceFixture::status_of(app).partitions; };
    auto first = f.consume(store.connect());
    write_until([&] { return first->seen->received > 0; });
    const auto second = f.consume(store.connect());
    write_until([&] { return share(first) == 3 && share(second) == 3 && second->seen->received > 0; });
    CHECK(first->box.stop().clean());
    write_until([&] { return share(second) == 6; });
    for (const auto& journal : by_key) CHECK(journal.await(static_cast<std::size_t>(rounds)) == numbers(0, rounds));
    CHECK(store.sql("SELECT count(*) FROM @.log") == std::to_string(20 * rounds));
}

TEST_CASE_METHOD(SourceFixture, "source: a new store starts at the group's offset, and then goes by its own") {
    send(numbers(0, 3));
    const auto first = make_store("memory");
    const auto run_on = [&](Store& store, std::int64_t end) {
        const auto app = consume(store.connect());
        REQUIRE(eventually([&] { return app->seen->received > 0; }));
        REQUIRE(commits(end));
        REQUIRE(run_until_idle(app->box));
    };
    run_on(*first, 3);
    send({"3"});
    run_on(*make_store("memory"), 4);
    CHECK(journal.lines() == numbers(0, 4));
    run_on(*first, 4);
    CHECK(journal.lines() == Strings{"0", "1", "2", "3", "3"});
}

TEST_CASE_METHOD(SourceFixture, "source: starting from now means the first start, also for a topic that comes later") {
    const auto store = each_backend();
    send({"before"});
    // A record's time is in milliseconds.
    const auto sent_at = std::chrono::system_clock::now();
    eventually([&] { return std::chrono::system_clock::now() > sent_at + 2ms; });
    options.start_from = StartFrom::now;
    options.topics.push_back(topic + "-later");
    {
        // This instance never reaches Kafka.
        const auto real = std::exchange(kafka_options.brokers, loopback(Proxy{0}.port()));
        const auto app = consume(store->connect());
        kafka_options.brokers = real;
    }
    send({"after"});
    writer.send({{admin.create_topic({}, 1, options.topics.back()), "k", "later"}});
    const auto app = consume(store->connect());
    CHECK(std::ranges::is_permutation(journal.await(2), Strings{"after", "later"}));
    REQUIRE(commits(2));
    REQUIRE(run_until_idle(app->box));
    CHECK(journal.lines().size() == 2);
}

TEST_CASE_METHOD(SourceFixture, "source: while the store is down nothing is committed, and then all goes on in order") {
    const PostgresStore store;
    Proxy proxy{Server::shared("postgres").port()};
    const auto app = consume(std::make_shared<PostgresBackend>(
        PostgresOptions{.url = postgres_url(proxy.port()), .schema = store.options.schema}));
    send(numbers(0, 10));
    REQUIRE(commits(10));
    REQUIRE(run_until_idle(app->box));
    proxy.retarget(Proxy{0}.port());
    proxy.cut();
    send(numbers(10, 20));
    CHECK(app->complains_of("the store fails"));
    CHECK(eventually([&] { return status_of(app).lag == 10; }));
    CHECK(committed_offset(options.group, topic) == 10);
    proxy.retarget(Server::shared("postgres").port());
    send(numbers(20, 30));
    CHECK(journal.await(30) == numbers(0, 30));
    CHECK(commits(30));
    CHECK(app->recovers());
}

TEST_CASE_METHOD(SourceFixture, "source: records that the store has lost are copied again, with no new traffic") {
    PostgresStore store;
    const auto app = consume(store.connect());
    app->box.routes().pause("in");
    REQUIRE(eventually([&] { return app->seen->leases == 0; }));
    send({"0"});
    REQUIRE(commits(1));
    store.sql("CREATE TABLE @.backup AS SELECT * FROM @.bookmarks");
    send({"1", "2"});
    REQUIRE(commits(3));
    store.sql("DELETE FROM @.log WHERE payload <> '0'; UPDATE @.bookmarks SET place = (SELECT place FROM @.backup)");
    app->box.routes().resume("in");
    CHECK(journal.await(3) == numbers(0, 3));
}

TEST_CASE_METHOD(SourceFixture, "source: records that expired unread are reported, and the rest is read") {
    const auto store = make_store("memory");
    send({"0"});
    {
        const auto app = consume(store->connect());
        REQUIRE(journal.reaches(1));
    }
    send({"1", "2", "3"});
    admin.delete_records(topic, 3);
    const auto app = consume(store->connect());
    CHECK(journal.await(2) == Strings{"0", "3"});
    CHECK(app->complains_of("missed records"));
    CHECK(app->seen->logged("offsets 1 to 2 were deleted"));
}

TEST_CASE_METHOD(SourceFixture, "source: a topic that was made again is reported, and read from its start") {
    const auto store = make_store("memory");
    std::mutex mutex;
    std::set<Uuid> ids;
    handlers->always([&](const Event& event) {
        const std::scoped_lock lock{mutex};
        ids.insert(event.id);
    });
    send(numbers(0, 3));
    auto app = consume(store->connect());
    REQUIRE(journal.reaches(3));
    // While the source is away, the new topic grows past the bookmark. While it runs, the topic stays short of it.
    const bool away = GENERATE(true, false);
    if (away) app.reset();
    admin.delete_topic(topic);
    admin.create_topic({}, 1, topic);
    const int end = away ? 9 : 5;
    KafkaWriter{}.send(messages(topic, "k", numbers(3, end)));
    if (away) app = consume(store->connect());
    CHECK(journal.await(static_cast<std::size_t>(end), 60s) == numbers(0, end));
    CHECK(app->complains_of("missed records"));
    CHECK(app->seen->logged("made again"));
    app.reset();
    CHECK(std::ssize(ids) == end);
}

TEST_CASE_METHOD(SourceFixture, "source: a topic that is missing or forbidden is named, and is read once it can be") {
    const bool missing = GENERATE(true, false);
    if (missing) options.topics = {topic += "-missing"};
    if (!missing) admin.forbid(topic, RD_KAFKA_ACL_OPERATION_READ, true);
    kafka_options.settings["topic.metadata.refresh.interval.ms"] = "500";
    const auto app = consume(make_store("memory")->connect());
    CHECK(app->complains_of(topic));
    CHECK(app->complains_of(missing ? "Unknown topic" : "authoriz"));
    if (missing) admin.create_topic({}, 1, topic);
    if (!missing) admin.forbid(topic, RD_KAFKA_ACL_OPERATION_READ, false);
    send({"1"});
    CHECK(journal.await(1) == Strings{"1"});
    CHECK(app->recovers());
}

TEST_CASE_METHOD(SourceFixture, "source: it outlasts an outage of Kafka, and stops on time in one", "[proxied]") {
    ProxiedBroker broker;
    kafka_options.brokers = broker.address;
    const auto app = consume(make_store("memory")->connect());
    send({"0"});
    REQUIRE(journal.reaches(1));
    const auto go_silent = [&] {
        broker.proxy.black_hole(true);
        CHECK(app->complains_of("Kafka did not say"));
    };
    go_silent();
    send({"1"});
    broker.proxy.black_hole(false);
    CHECK(journal.await(2) == numbers(0, 2));
    CHECK(app->recovers());
    go_silent();
    CHECK(app->box.stop().clean());
}

TEST_CASE_METHOD(SourceFixture, "source: it outlasts an answer that lists no brokers", "[proxied]") {
    ProxiedBroker broker;
    kafka_options = {.brokers = broker.address, .settings = {{"debug", "metadata"}}};
    Outbox box{make_store("memory")->connect(), slowing_metadata()};
    box.add_source("in", std::make_shared<KafkaSource>(kafka_options), handlers, options);
    box.start();
    send({"0"});
    REQUIRE(commits(1));
    REQUIRE(broker.deny_that_it_exists());
    send({"1"});
    CHECK(journal.await(2, 60s) == numbers(0, 2));
    CHECK(commits(2));
}
