// What each release stored must open in every later one. Never rewrite the files in tests/formats: for a new
// format, run the hidden test below with OUTBOX_FORMATS_TO set to a new folder.

#include "support/fixtures.hpp"
#include "support/server.hpp"

#include <outbox/deadline_manager.hpp>
#include <outbox/redis.hpp>
#include <outbox/testing/run_until_idle.hpp>

using namespace support;

namespace {

Message awkward() { return {"t", all_bytes(), "", {{"h", std::nullopt}, {"h", all_bytes()}}}; }

detail::Intent stored_intent() { return {"receipt", {{{5, {{2, 2}}}}, {{3, 4, 1, 1s, "why"}}, {{1, 4}}}}; }

void write_every_state(Store& store) {
    const auto publisher = std::make_shared<RecordingPublisher>();
    publisher->script([](const Entry& entry) {
        if (entry.topic == "parked") return Result{nullptr, Outcome::topic_unavailable, "gone"};
        if (entry.payload == "dead") return Result{nullptr, Outcome::rejected, "no good"};
        return entry.payload == "retrying" ? Result{nullptr, Outcome::retry} : Result{};
    });
    Instance app{store.connect(), {.poller = {.enabled = false}}};
    app.box.add_route("r", publisher, {.topics = {"t", "parked"}, .partitions = 2});
    app.box.add_route("paused", publisher, {.topics = {"p"}});
    store.commit({{"t", "a", "delivered"},
                  {"t", "b", "retrying"},
                  {"t", "b", "behind retrying"},
                  {"t", "c", "dead"},
                  {"t", "c", "behind dead"},
                  {"parked", "k", "parked"},
                  {"unrouted", "k", "unrouted"}});
    const auto late = store.begin();
    late->enqueue(messages("t", "late", {"in a gap"}));
    store.commit({{.topic = "t", .payload = "delivered", .dedup_key = "d"}}, std::chrono::years{99});
    REQUIRE(run_until_idle(app.box));
    app.box.routes().pause("paused");
    app.box.stop();
    late->commit();
    store.commit({awkward(), {"p", "k", "paused"}, {.topic = "t", .payload = "scheduled", .due = 1s}});
    store.schedule({{"due", {"order", "1"}, 1s, "7"}, {"far", {"order", "1"}, std::chrono::years{99}}});

    const auto backend = store.connect();
    backend->swap_readers(backend->read_catalog({}),
                          std::array{NewReader{{.id = 1, .route = "unsettled", .kind = "kafka", .patterns = {"x"}}}},
                          {}, {});
    const auto lease = backend->renew_leases({"crashed", 1ms, {}, {1}}, {}).at(0);
    backend->commit(backend->load(lease, {}).value().fence, {{.intent = detail::encode_intent(stored_intent())}}, {});
}

void check_every_state(Store& store) {
    const auto publisher = std::make_shared<RecordingPublisher>();
    Journal fired;
    Instance app{store.connect()};
    app.box.add_route("r", publisher);
    app.box.add_route("paused", publisher);
    app.box.add_route("new", publisher, {.topics = {"unrouted"}});
    DeadlineManager{app.box}.on("order", fired.handler());
    app.box.start();
    const auto sent = [&](const Strings& expected) {
        return arrives(*publisher, expected.size()) && std::ranges::is_permutation(publisher->payloads(), expected);
    };
    Strings expected{"retrying", "behind retrying", "parked", "unrouted", "in a gap", "", "scheduled"};
    CHECK(sent(expected));
    CHECK(std::ranges::count(publisher->deliveries(), awkward(), &RecordingPublisher::Delivery::message) == 1);
    CHECK(fired.await(1) == Strings{"7"});
    CHECK(app.box.dead_letters().list().at(0).reason == "no good");
    store.commit({{.topic = "t", .payload = "a repeat", .dedup_key = "d"}});
    app.box.dead_letters().replay({});
    app.box.routes().resume("paused");
    expected.insert(expected.end(), {"dead", "behind dead", "paused"});
    CHECK(sent(expected));
    CHECK(store.change([](auto& transaction) { transaction.cancel_all("far", Scope{"order", "1"}); }) == 1);

    const auto backend = store.connect();
    const auto lease = backend->renew_leases({"next", 1h, {}, {1}}, {}).at(0);
    CHECK(detail::decode_intent(backend->load(lease, {}).value().checkpoint.intent) == stored_intent());
}

struct FormatStores {
    explicit FormatStores(const std::vector<std::string>& redis_settings) : server{"redis", redis_settings} {
        postgres.options.schema = redis.options.prefix = "outbox";
    }

    Database database;
    PostgresStore postgres{database.url, false};
    Server server;
    RedisStore redis{{.url = redis_url(server.port())}};
    std::shared_ptr<Handlers> handlers = std::make_shared<Handlers>();
    RedisStreamConsumer consumer{
        redis.options, {.streams = {"s"}, .group = "g", .consumer = "c", .claim_interval = 50ms}, handlers};
};

}  // namespace

TEST_CASE("formats: what release 0.1.0 stored opens whole, and what is pending arrives") {
    const std::string folder = OUTBOX_SOURCE_DIR "/tests/formats/1";
    FormatStores stores{{"appendonly no"}};
    run({"psql", "--quiet", "--set=ON_ERROR_STOP=1", "--file", folder + "/postgres.sql", stores.database.url});
    check_every_state(stores.postgres);
    CHECK(stores.database("SELECT @.receive('handler', 'id')") == "f");

    stores.server.stop();
    std::filesystem::copy_file(folder + "/redis.rdb", stores.server.folder() / "dump.rdb");
    stores.server.start();
    RedisSession{stores.server.port()}({"CONFIG", "SET", "appendonly", "yes"});
    check_every_state(stores.redis);
    const auto poison = stores.consumer.poison().at(0);
    CHECK(poison.message == awkward());
    CHECK(poison.reason == "no good");
    Journal handled;
    stores.handlers->on("*", handled.handler());
    stores.consumer.start();
    CHECK(handled.await(1) == Strings{"unread"});
}

TEST_CASE("formats: write those of this release", "[.]") {
    const auto folder = variable("OUTBOX_FORMATS_TO");
    FormatStores stores{{}};
    stores.postgres.connect()->prepare({});
    write_every_state(stores.postgres);
    stores.database("SELECT @.receive('handler', 'id'); DELETE FROM @.candidates");
    run({"pg_dump", "--no-owner", "--file", folder + "/postgres.sql", stores.database.url});

    write_every_state(stores.redis);
    const RedisStreamPublisher publisher{stores.redis.options, {.streams = {{"t", "s"}}}};
    publisher.add(awkward());
    stores.handlers->on("*", [](const Event&) { throw Reject{"no good"}; });
    stores.consumer.start();
    REQUIRE(eventually([&] { return stores.consumer.counts().poisoned == 1; }));
    stores.consumer.stop();
    publisher.add({"t", "k", "unread"});
    RedisSession redis{stores.server.port()};
    // These name the machine.
    redis({"EVAL",
           "for _, f in ipairs(redis.call('HKEYS', KEYS[1])) do if f:find('candidate:') then redis.call('HDEL', "
           "KEYS[1], f) end end",
           "1", "{outbox}:state"});
    redis({"SAVE"});
    std::filesystem::copy_file(stores.server.folder() / "dump.rdb", folder + "/redis.rdb");
}
