// What a source makes of the records in Kafka.

#include "source_fixture.hpp"

#include <outbox/config.hpp>
#include <outbox/config/kafka.hpp>
#include <outbox/prometheus.hpp>
#include <outbox/testing/run_until_idle.hpp>

using namespace support;

TEST_CASE_METHOD(SourceFixture, "source: handlers get what was enqueued, under its id, and no other route does") {
    const auto sender = make_store("memory");
    const auto store = each_store();
    const Instance producer{sender->connect(), kafka()};
    std::mutex mutex;
    std::map<Uuid, Message> got;
    handlers->on(topic, [&](const Event& event) {
        const std::scoped_lock lock{mutex};
        got.emplace(event.id, event.message());
        journal.note("");
    });
    const auto echo = std::make_shared<RecordingPublisher>();
    Instance app{store->connect()};
    app.box.add_route("all", echo);
    app.box.add_source("in", std::make_shared<KafkaSource>(kafka_options), handlers, options);
    app.box.start();
    const auto sent = awkward_messages(topic);
    const auto ids = sender->commit(sent);
    REQUIRE(journal.await(sent.size()).size() == sent.size());
    REQUIRE(run_until_idle(app.box));
    const std::scoped_lock lock{mutex};
    for (std::size_t i = 0; i < sent.size(); ++i) CHECK(got[ids[i]] == sent[i]);
    CHECK(echo->payloads().empty());
    CHECK(commits(std::ssize(sent)));
    CHECK(app.recovers());
}

TEST_CASE_METHOD(SourceFixture, "source: a key keeps its order through retries, death and a replay") {
    const auto store = each_real_store();
    std::atomic<bool> mended = false;
    handlers->on(topic, [&](const Event& event) {
        if (event.payload == "a1" && !mended) throw std::runtime_error{"not yet"};
        journal.note(event.payload.value());
    });
    options.delivery.max_attempts = 2;
    // A random id, whose first bytes read as a time far in the future.
    const std::string id = "f47ac10b-58cc-4372-a567-0e02b2c3d479";
    writer.send({{topic, "a", "a1", {{"id", id}}}, {topic, "a", "a2"}, {topic, "b", "b1"}});
    const auto app = consume(store->connect());
    REQUIRE(app->has_dead(1));
    CHECK(journal.await(1) == Strings{"b1"});
    const auto environment = environment_of(*store);
    CHECK_THAT(run({"outboxctl", "dead", "list", "--topic", topic}, environment), ContainsSubstring(id));
    CHECK_THAT(run({"outboxctl", "show", id}, environment),
               ContainsSubstring("dead") && ContainsSubstring("0@0") && !ContainsSubstring("outbox.in"));
    mended = true;
    run({"outboxctl", "dead", "replay", "--id", id}, environment);
    CHECK(journal.await(3) == Strings{"b1", "a1", "a2"});
}

TEST_CASE_METHOD(SourceFixture, "source: only a UUID that its topic has had before is dropped") {
    const auto store = each_backend();
    const auto other = admin.create_topic({}, 1);
    options.topics.push_back(other);
    options.use_id_header = GENERATE(true, false);
    std::mutex mutex;
    std::map<std::string, Uuid> ids;
    handlers->always([&](const Event& event) {
        const std::scoped_lock lock{mutex};
        ids.emplace(event.payload.value(), event.id);
    });
    const auto id = Uuid::generate();
    const Header own{"id", id.text()};
    const Header nil{"id", Uuid{}.text()};
    const auto app = consume(store->connect());
    writer.send({{topic, "k", "first", {own}},
                 {topic, "k", "repeat", {own}},
                 {topic, "k", "none"},
                 {topic, "k", "foreign", {{"id", "42"}}},
                 {topic, "k", "foreign again", {{"id", "42"}}},
                 {topic, "k", "null", {{"id"}}},
                 {topic, "k", "nil", {nil}},
                 {topic, "k", "nil again", {nil}},
                 {topic, "k", "two", {own, {"id", Uuid::generate().text()}}}});
    REQUIRE(commits(9));
    writer.send({{topic, "k", "later repeat", {own, own}}, {topic, "k", "last"}});
    Strings expected{"first", "repeat",    "none", "foreign",      "foreign again", "null",
                     "nil",   "nil again", "two",  "later repeat", "last"};
    if (options.use_id_header) std::erase_if(expected, [](const auto& name) { return name.ends_with("repeat"); });
    CHECK(journal.await(expected.size()) == expected);
    writer.send({{other, "k", "elsewhere", {own}}});
    CHECK(journal.await(expected.size() + 1).back() == "elsewhere");
    app->box.stop();
    CHECK(app->seen->repeats == (options.use_id_header ? 2U : 0U));
    for (const auto& [name, given] : ids) {
        const bool has_own = options.use_id_header && (name == "first" || name == "elsewhere");
        CHECK((given == id) == has_own);
        CHECK(std::ranges::count(ids | std::views::values, given) == (has_own ? 2 : 1));
    }
}

TEST_CASE_METHOD(SourceFixture, "source: any header reaches the handler, and a record that is too large becomes dead") {
    const auto store = each_backend();
    admin.configure(topic, "max.message.bytes", "10000000");
    const Message odd{topic, "odd", "", {{"outbox.origin", "0@0\nx\nforged"}, {"", "x"}, {"id", "7"}, {"outbox.name"}}};
    handlers->on(topic, [&](const Event& event) {
        journal.note(event.key == "odd" && event.message() == odd ? "odd" : std::to_string(event.payload->size()));
    });
    const auto id = Uuid::generate();
    writer.send({odd,
                 {topic, "large", std::string(9'000'000, 'x'), {{"id", id.text()}}},
                 {topic, "large", "behind"},
                 {topic, "odd", std::string(2'000'000, 'x')}});
    const auto app = consume(store->connect());
    CHECK(journal.await(2) == Strings{"odd", "2000000"});
    REQUIRE(app->has_dead(1));
    const auto dead = app->box.dead_letters().list().front();
    CHECK(dead.id == id);
    CHECK(dead.message == Message{topic, "large"});
    CHECK_THAT(dead.reason, ContainsSubstring("at 0@1") && ContainsSubstring("max_record_bytes"));
    app->box.dead_letters().replay({});
    REQUIRE(eventually([&] { return app->seen->dead == 2; }));
    REQUIRE(app->has_dead(1));
    app->box.dead_letters().discard({});
    CHECK(journal.await(3) == Strings{"odd", "2000000", "6"});
    writer.send({{topic, "large", "smaller", {{"id", id.text()}}}});
    CHECK(journal.await(4).back() == "7");
}

TEST_CASE_METHOD(SourceFixture, "source: aborted records are left out, and a transaction's marker is no lag") {
    KafkaWriter transactional{{{"transactional.id", unique_name()}}};
    transactional.send_in_transaction(messages(topic, "k", {"aborted"}), false);
    transactional.send_in_transaction(messages(topic, "k", {"committed"}), true);
    const auto app = consume(make_store("memory")->connect());
    CHECK(journal.await(1) == Strings{"committed"});
    CHECK(commits(4));
    CHECK(status_of(app).lag == 0);
}

TEST_CASE_METHOD(SourceFixture, "source: a pattern takes topics that come later, also with the longest name") {
    const auto store = each_backend();
    options.topics = {topic + ".*"};
    handlers->on("*", [&](const Event& event) { journal.note(event.topic); });
    const auto first = admin.create_topic({}, 1, topic + ".a");
    writer.send({{admin.create_topic({}, 1, topic + "xa")}, {first}});
    kafka_options.settings["topic.metadata.refresh.interval.ms"] = "500";
    const auto app = consume(store->connect());
    CHECK(journal.await(1) == Strings{first});
    const auto longest = admin.create_topic({}, 1, (topic + '.' + std::string(249, 'b')).substr(0, 249));
    writer.send({{longest}});
    CHECK(journal.await(2) == Strings{first, longest});
}

TEST_CASE_METHOD(SourceFixture, "source: it pauses for its handlers and shows the lag, but not for a dead key") {
    const auto store = each_backend();
    std::atomic<bool> blocked = true;
    handlers->on(topic, [&](const Event& event) {
        if (event.key == "dead") throw Reject{"no"};
        eventually([&] { return !blocked; }, 100s);
        journal.note(event.payload.value());
    });
    options.max_pending = 100;
    const auto metrics = std::make_shared<PrometheusMetrics>();
    Outbox box{store->connect(), {.logger = witnessed(std::make_shared<Witness>()).logger, .observer = metrics}};
    box.add_source("in", std::make_shared<KafkaSource>(kafka_options), handlers, options);
    writer.send(messages(topic, "dead", numbers(0, 500)));
    box.start();
    REQUIRE(commits(500));
    writer.send(keyed(topic, numbers(0, 1000)));
    CHECK(eventually([&] {
        return util::join(box.health().reasons)
                   .find("100 messages wait for its handlers; records not copied yet: 900") != std::string::npos;
    }));
    CHECK_THAT(metrics->text(box), ContainsSubstring("outbox_source_lag{route=\"in\"} 900") &&
                                       ContainsSubstring("outbox_received_total{route=\"in\"} 600") &&
                                       ContainsSubstring("outbox_pending_messages{route=\"in\"} 100") &&
                                       ContainsSubstring("outbox_backlog{route=\"in\"} 600"));
    CHECK(
        eventually([&] { return util::join(box.snapshot().health.reasons).find("its source") != std::string::npos; }));
    blocked = false;
    CHECK(journal.await(1000).size() == 1000);
    CHECK(eventually([&] { return box.sources().at(0).lag == 0 && !box.sources().at(0).paused; }));
}

TEST_CASE_METHOD(SourceFixture, "source: a configuration file can set it up") {
    const auto text = util::cat(R"({"routes": {"in": {"source": "kafka", "max_attempts": 3, "group": ")", options.group,
                                R"(", "topics": [")", topic, R"("]}}})");
    const config::Parts parts{.backend = make_store("memory")->connect(), .publishers = {{"handlers", handlers}}};
    const auto box = config::Configuration{text, {{}, {config::kafka()}}, parts}.make_outbox();
    box->start();
    send({"1"});
    CHECK(journal.await(1) == Strings{"1"});
    const auto error_for = [&](const std::string& route) {
        try {
            std::ignore = config::Configuration{R"({"routes": {"in": )" + route + "}}", {{}, {config::kafka()}}, parts};
            return std::string{};
        } catch (const ConfigError& error) {
            return std::string{error.what()};
        }
    };
    CHECK_THAT(error_for(R"({"source": "kafka", "topics": ["t"]})"), ContainsSubstring("routes.in.group must be set"));
    CHECK_THAT(error_for(R"({"source": "kafak", "topics": ["t"], "group": "g"})"),
               ContainsSubstring("nearest is kafka"));
    CHECK_THAT(error_for(R"({"source": "kafka", "topics": ["t"], "group": "g", "publisher": "kafka"})"),
               ContainsSubstring("must be handlers"));
    CHECK_THAT(error_for(R"({"group": "g"})"), ContainsSubstring("routes.in.group"));
}

TEST_CASE_METHOD(SourceFixture, "source: settings that would break a guarantee are refused") {
    for (const auto& [name, value] : KafkaSettings{{"enable.auto.commit", "true"},
                                                   {"auto.offset.reset", "latest"},
                                                   {"isolation.level", "read_uncommitted"},
                                                   {"group.id", "g"},
                                                   {"no.such.setting", "1"}})
        CHECK_THROWS_WITH(KafkaSource({.brokers = brokers(), .settings = {{name, value}}}), ContainsSubstring(name));
    CHECK_THROWS_WITH(KafkaSource({}), ContainsSubstring("brokers"));
    const auto source =
        std::make_shared<KafkaSource>(KafkaOptions{.brokers = brokers(), .settings = {{"acks", "all"}}});
    Instance app{make_store("memory")->connect()};
    CHECK_THROWS_WITH(app.box.add_source("a.b", source, handlers, options), ContainsSubstring("name of the source"));
    CHECK_THROWS_WITH(app.box.add_source("in", source, handlers, {.group = "g"}), ContainsSubstring("topics"));
}

TEST_CASE_METHOD(SourceFixture, "source: the last release runs on the store until the first record is received") {
    const auto store = each_real_store();
    const auto released_runs = [&] {
        Process status{{variable("OUTBOX_RELEASED_TOOL"), "dead", "list"}, environment_of(*store)};
        const bool runs = status.wait() == 0;
        CHECK((runs || status.output().find("upgrade") != std::string::npos));
        return runs;
    };
    const auto app = consume(store->connect());
    REQUIRE(commits(0));
    CHECK(released_runs());
    send({"1"});
    REQUIRE(journal.reaches(1));
    CHECK_FALSE(released_runs());
    store->connect()->prepare({});
}
