// The writer, durability and repair on a single Redis.

#include "kafka_fixture.hpp"
#include "support/proxy.hpp"

#include <csignal>
#include <future>
#include <list>

using namespace support;

namespace {

/// A server of the test's own, so that it can be reconfigured.
struct OwnRedisFixture {
    [[nodiscard]] Strings stored() { return retained(*store.connect()); }

    Server server{"redis"};
    RedisSession redis{server.port()};
    RedisStore store{{.url = redis_url(server.port())}};
    RedisWriter writer{store.options};
    std::shared_ptr<RecordingPublisher> publisher = std::make_shared<RecordingPublisher>();
};

}  // namespace

TEST_CASE_METHOD(OwnRedisFixture, "redis: the ready command works in another client's MULTI, also after SCRIPT FLUSH") {
    const Instance app{store.connect(), publisher};
    const RedisCommands commands{store.options.prefix};
    std::vector<Uuid> ids;
    for (const auto& payload : numbers(0, 3)) {
        redis({"SCRIPT", "FLUSH"});
        const auto command = commands.enqueue({"t", "k", payload});
        CHECK(redis.pipeline({{"MULTI"}, {"SET", "order", payload}, command.words, {"EXEC"}}).back() == "OK ");
        ids.push_back(command.ids_from("").at(0));
        REQUIRE(arrives(*publisher, ids.size()));
        CHECK(publisher->deliveries().back().id == ids.back());
    }
    CHECK_FALSE(app.seen->logged("error"));
}

TEST_CASE_METHOD(OwnRedisFixture, "redis: watched read-modify-writes commit with their messages, in order") {
    const auto count_up = [&] {
        for (int i = 0; i < 50; ++i) {
            writer.transact([](RedisTransaction& transaction) {
                transaction.query({"WATCH", "counter"});
                const auto now = std::stoi('0' + transaction.query({"GET", "counter"}).text);
                transaction.add({"SET", "counter", std::to_string(now + 1)});
                transaction.enqueue({"t", "k", std::to_string(now)});
            });
        }
    };
    auto other = std::async(std::launch::async, count_up);
    count_up();
    other.get();
    CHECK(stored() == numbers(0, 100));
}

TEST_CASE_METHOD(OwnRedisFixture,
                 "redis: a transaction writes nothing unless Redis runs it, and says so if only part failed") {
    const auto with = [&](const RedisWords& command) {
        return writer.transact([&](RedisTransaction& transaction) {
            transaction.add({"INCR", "count"});
            CHECK_THROWS_AS(transaction.enqueue({"not a topic"}), InvalidMessage);
            transaction.enqueue({"t", "k", "x"});
            transaction.add(command);
        });
    };
    CHECK_THROWS_WITH(with({"NOSUCH", "secret"}), ContainsSubstring("unknown command") && !ContainsSubstring("secret"));
    CHECK_THROWS_WITH(writer.enqueue_many(std::vector<Message>(10'001, {"t"})), ContainsSubstring("10,000"));
    CHECK_THROWS_WITH(with({"exec"}), ContainsSubstring("cannot be part"));
    CHECK_THROWS_WITH(with({"WATCH", "count"}), ContainsSubstring("belongs in query()"));
    redis({"ACL", "SETUSER", "default", "-multi"});
    CHECK_THROWS_WITH(RedisWriter{store.options}, ContainsSubstring("NOPERM"));
    redis({"ACL", "SETUSER", "default", "+multi"});
    CHECK(redis({"EXISTS", "count"}) == "0");
    CHECK(stored().empty());

    CHECK(with({"GET", "count"}).replies.at(1).text == "1");
    try {
        with({"LPUSH", "count", "x"});
        FAIL("no exception");
    } catch (const PartialCommit& partial) {
        CHECK_THAT(partial.what(), ContainsSubstring("command 2") && ContainsSubstring("WRONGTYPE"));
        CHECK(partial.applied().replies.at(0).integer == 2);
        CHECK(partial.applied().ids.size() == 1);
    }
    CHECK(stored().size() == 2);
}

TEST_CASE_METHOD(OwnRedisFixture,
                 "redis: a socket that closes mid-write is an unknown outcome, and raises no SIGPIPE") {
    REQUIRE(std::signal(SIGPIPE, SIG_DFL) != SIG_ERR);
    Proxy proxy{server.port()};
    auto options = store.options;
    options.url = redis_url(proxy.port());
    const RedisWriter far{options};
    proxy.black_hole(true);
    const std::vector<Message> large(60, {"t", "k", std::string(1'000'000, 'x')});
    std::atomic<bool> connected = false;
    auto written = std::async(std::launch::async, [&] {
        far.transact([&](RedisTransaction& transaction) {
            for (const auto& message : large) transaction.enqueue(message);
            connected = true;
        });
    });
    REQUIRE(eventually([&] { return connected.load(); }));
    CHECK(written.wait_for(1s) == std::future_status::timeout);
    proxy.cut();
    CHECK_THROWS_AS(written.get(), OutcomeUnknown);
    proxy.black_hole(false);
    far.enqueue({"t", "k", "next"});
    CHECK(stored() == Strings{"next"});
}

TEST_CASE_METHOD(OwnRedisFixture,
                 "redis: an unsafe server is refused at start unless waived, and degrades health later") {
    Instance running{store.connect(), {.durability = {.interval = 20ms}}};
    running.box.start();
    for (const auto& [setting, unsafe, safe] :
         std::vector<std::array<std::string, 3>>{{"maxmemory-policy", "allkeys-lru", "volatile-lru"},
                                                 {"appendfsync", "no", "always"},
                                                 {"appendonly", "no", "yes"}}) {
        REQUIRE(redis({"CONFIG", "SET", setting, unsafe}) == "OK");
        const auto names_it = ContainsSubstring('"' + setting + "\" in ");
        CHECK_THROWS_WITH(Instance{store.connect()}.box.start(), names_it);
        CHECK_THROWS_WITH(RedisWriter{store.options}, names_it);
        CHECK_NOTHROW(Instance(store.connect(), {.durability = {.waive = {setting}}}).box.start());
        CHECK_NOTHROW(RedisWriter(store.options, {.waive = {setting}}));
        CHECK(running.complains_of(setting));
        redis({"CONFIG", "SET", setting, safe});
        REQUIRE(running.recovers());
    }
    CHECK(running.seen->violations >= 3);
}

TEST_CASE_METHOD(OwnRedisFixture,
                 "redis: a user, password and database are used, and a blocked CONFIG is reported as unknown") {
    redis({"ACL", "SETUSER", "app", "on", ">p@ss/secret", "~*", "&*", "+@all", "-config"});
    store.options.url = "redis://app:p%40ss/secret@" + loopback(server.port()) + "/3";
    util::Guarded<std::string> password;
    password.set("p@ss/secret");
    if (GENERATE(false, true)) store.options.credentials = [&] { return Credentials{"", password.get()}; };
    const Instance app{store.connect(), publisher};
    CHECK(app.seen->logged("durability of appendfsync unknown"));
    store.commit(messages("t", "k", {"1"}));
    REQUIRE(arrives(*publisher, 1));
    CHECK_THAT(redis({"INFO", "keyspace"}), ContainsSubstring("db3") && !ContainsSubstring("db0"));

    redis({"ACL", "SETUSER", "app", "resetpass", ">next-secret"});
    redis({"CLIENT", "KILL", "USER", "app"});
    CHECK(app.complains_of("WRONGPASS"));
    CHECK_FALSE(app.seen->logged("secret"));
    if (!store.options.credentials) return;
    password.set("next-secret");
    store.commit(messages("t", "k", {"2"}));
    CHECK(arrives(*publisher, 2));
}

TEST_CASE_METHOD(OwnRedisFixture,
                 "redis: when memory is full a transaction is refused whole, and the outbox still drains") {
    redis({"SET", "order", "kept"});
    const auto batch = messages("t", "k", Strings(200, std::string(20'000, 'x')));
    store.commit(batch);
    redis({"CONFIG", "SET", "maxmemory", "3mb"});
    const auto cancel_order = [&] {
        writer.transact([](RedisTransaction& transaction) {
            transaction.add({"DEL", "order"});
            transaction.enqueue({"t", "k", "cancelled"});
        });
    };
    CHECK_THROWS_WITH(cancel_order(), ContainsSubstring("OOM"));
    CHECK(redis({"GET", "order"}) == "kept");

    std::atomic<bool> failed = false;
    publisher->script([&](const Entry&) { return failed.exchange(true) ? Result{} : Result{nullptr, Outcome::retry}; });
    const Instance app{store.connect(), publisher, {}, {.purger = {.interval = 50ms, .retention = 0s}}};
    REQUIRE(arrives(*publisher, batch.size()));
    REQUIRE(eventually([&] { return app.seen->purged == batch.size(); }));
    REQUIRE(app.recovers());
    redis({"CONFIG", "SET", "maxmemory", "5mb"});
    CHECK_NOTHROW(cancel_order());
}

TEST_CASE_METHOD(OwnRedisFixture, "redis: very large positions stay exact, and past the last one enqueue fails") {
    const Position start = GENERATE(999'999'999'999'990, (Position{1} << 53) - 21);
    redis({"HSET", store.key("state"), "position", std::to_string(start)});
    publisher->script(failing("5", Outcome::rejected));
    Instance app{store.connect(), publisher, {}, {.purger = {.interval = 20ms, .retention = 0s}}};
    store.commit(messages("t", "k", numbers(0, 20)));
    REQUIRE(app.has_dead(1));
    publisher->script({});
    app.box.dead_letters().replay({});
    REQUIRE(arrives(*publisher, 20));
    CHECK(publisher->payloads() == numbers(0, 20));
    CHECK(eventually([&] { return app.seen->purged == 20; }));
    CHECK(store.connect()->read_catalog({}).high_water() == start + 20);
    // The repeat must fail too, and not be taken for a duplicate of a message that was never stored.
    for (int i = 0; i < 2 && start > 1'000'000'000'000'000; ++i) {
        CHECK_THROWS_WITH(writer.enqueue({.topic = "t", .dedup_key = "d"}), ContainsSubstring("used up"));
    }
}

TEST_CASE_METHOD(OwnRedisFixture, "redis: repair mends the index and counts it, and makes nothing pending again") {
    store.commit(messages("t", "k", numbers(1, 6)));
    const auto backend = store.connect();
    redis({"HDEL", store.key("entries"), "2"});
    redis({"ZREMRANGEBYSCORE", store.key("log"), "3", "3"});
    redis({"HSET", store.key("entries"), "4", "garbage"});
    const OutboxOptions no_repair{.repair = {.enabled = false}};
    {
        const Instance app{backend, publisher, {.topics = {"t"}}, no_repair};
        REQUIRE(arrives(*publisher, 3));
    }
    redis({"HSET", store.key("state"), "position", "1"});
    CHECK(backend->repair({}) == 4);
    CHECK(backend->repair({}) == 0);
    CHECK(redis({"ZCARD", store.key("log")}) == "3");
    CHECK(redis({"HGET", store.key("held"), "damaged:4"}) == "garbage");

    redis({"HDEL", store.key("state"), "position"});
    writer.enqueue({"t", "k", "6"});
    const Instance app{backend, publisher};
    REQUIRE(arrives(*publisher, 4));
    CHECK(publisher->payloads() == Strings{"1", "3", "5", "6"});
}

TEST_CASE_METHOD(OwnRedisFixture, "redis: when the listener is cut off, polling delivers, and listening resumes") {
    Proxy proxy{server.port()};
    auto options = store.options;
    options.url = redis_url(proxy.port());
    options.timeout = 4s;
    const Instance app{std::make_shared<RedisBackend>(options), publisher, {}, {.poller = {.enabled = false}}};
    REQUIRE(eventually([&] { return redis({"PUBSUB", "SHARDCHANNELS"}) == store.key("state"); }));
    SECTION("its packets are dropped") { proxy.silence(); }
    SECTION("it is killed") { redis({"CLIENT", "KILL", "TYPE", "pubsub"}); }
    writer.enqueue({"t", "k", "1"});
    CHECK(arrives(*publisher, 1));
    CHECK(eventually([&] { return app.seen->logged("notifications arrive again"); }));
    CHECK(app.recovers());
}

TEST_CASE_METHOD(OwnRedisFixture, "redis: 16 processes start at once, and one restarts during a backup") {
    const Strings command{"outboxctl", "relay"};
    std::list<Process> relays;
    for (int i = 0; i < 16; ++i) relays.emplace_back(command, store.environment());
    for (const auto& relay : relays) REQUIRE(starts(relay));
    CHECK(store.connect()->read_catalog({}).readers.size() == 1);
    redis({"CONFIG", "SET", "rdb-key-save-delay", "10000000"});
    redis({"BGSAVE"});
    for (auto& relay : relays) relay.signal(SIGTERM);
    for (auto& relay : relays) CHECK(relay.wait() == 0);
    CHECK(starts(Process{command, store.environment()}));
}

TEST_CASE("redis: bad options are refused by name, and a bad URL is not quoted") {
    for (const auto* url : {"", "http://127.0.0.1", "redis://", "redis://:hunter2@127.0.0.1:99999",
                            "redis://u:hunter2%z@127.0.0.1", "redis://:hunter2@127.0.0.1/x", "redis://u:hunter2"}) {
        CHECK_THROWS_WITH(RedisBackend({.url = url}), ContainsSubstring("url") && !ContainsSubstring("hunter2"));
    }
    CHECK_NOTHROW(RedisBackend({.url = "redis://[::1]:7000,localhost/", .prefix = "{shop}:outbox"}));
    CHECK_THROWS_WITH(RedisBackend({.url = "redis://localhost", .prefix = "{}"}), ContainsSubstring("prefix"));
    CHECK_THROWS_WITH(RedisBackend({.url = "redis://localhost", .tls = {.ca_file = "x"}}),
                      ContainsSubstring("rediss://"));
    CHECK_THROWS_WITH(RedisBackend({.url = "rediss://localhost", .tls = {.ca_file = "x"}}),
                      ContainsSubstring("tls.ca_file"));
}
