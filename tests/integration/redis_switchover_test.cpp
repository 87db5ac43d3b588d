// Planned changes of primary, which may lose nothing that was acknowledged.

#include "support/fixtures.hpp"
#include "support/proxy.hpp"
#include "support/replicated.hpp"

#include <set>
#include <sstream>

using namespace support;

namespace {

using Numbers = std::set<std::string>;

/// Those of `some` that `all` lacks.
template <class All>
Strings missing_from(const All& all, const Numbers& some) {
    Strings missing;
    std::ranges::set_difference(some, Numbers(all.begin(), all.end()), std::back_inserter(missing));
    return missing;
}

Numbers words_in(const std::string& text) {
    std::istringstream in{text};
    return {std::istream_iterator<std::string>{in}, {}};
}

/// Every part of the library on one Redis: a writer, the store and its relay, streams, and their consumer.
struct Shop {
    explicit Shop(RedisOptions options) : store{std::move(options)} {
        const auto streams = std::make_shared<RedisStreamPublisher>(store.options);
        elsewhere_app.box.add_route("r", streams, {.max_attempts = 1});
        elsewhere_app.box.start();
        handlers->on("*", consumed.handler());
        consumer.start();
    }

    void sell() {
        const auto number = std::to_string(attempted.size());
        attempted.insert(number);
        elsewhere->commit(messages("sales", "k", {number}));
        try {
            writer.transact([&](RedisTransaction& transaction) {
                transaction.add({"SADD", store.key("sales"), number});
                transaction.enqueue({.topic = "t", .key = "k", .payload = number});
            });
            acknowledged.insert(number);
        } catch (const OutcomeUnknown&) {
            ++unknown;
        }
    }

    /// Goes on selling until the server whose port `promoted` gives has taken a few sales itself, and checks what it
    /// has.
    void sell_through(const std::function<std::optional<int>()>& promoted) {
        std::optional<int> port;
        REQUIRE(eventually(
            [&] {
                sell();
                port = promoted();
                return port &&
                       RedisSession{*port}({"SISMEMBER", store.key("sales"), std::to_string(attempted.size() - 1)}) ==
                           "1" &&
                       --sales_left == 0;
            },
            90s));
        RedisSession primary{*port};
        const auto kept = words_in(primary({"SMEMBERS", store.key("sales")}));
        CHECK(missing_from(kept, acknowledged).empty());
        CHECK(unknown <= 1);
        CHECK(eventually([&] { return missing_from(relayed->payloads(), kept).empty(); }));
        const auto payloads = relayed->payloads();
        CHECK(missing_from(kept, {payloads.begin(), payloads.end()}).empty());
        CHECK(eventually([&] {
            return missing_from(words_in(primary({"XRANGE", "sales", "-", "+"})), attempted).empty() &&
                   missing_from(consumed.lines(), attempted).empty();
        }));
        CHECK(app.seen->dead + app.seen->retried + elsewhere_app.seen->dead + elsewhere_app.seen->retried == 0);
    }

    RedisStore store;
    RedisWriter writer{store.options};
    std::shared_ptr<RecordingPublisher> relayed = std::make_shared<RecordingPublisher>();
    Instance app{store.connect(), relayed, {.max_attempts = 1}};
    std::unique_ptr<Store> elsewhere = make_store("memory");
    Instance elsewhere_app{elsewhere->connect()};
    Journal consumed;
    std::shared_ptr<Handlers> handlers = std::make_shared<Handlers>();
    RedisStreamConsumer consumer{
        store.options,
        {.streams = {"sales"}, .group = "g", .consumer = "c", .logger = witnessed(app.seen).logger},
        handlers};
    Numbers attempted;
    Numbers acknowledged;
    int unknown = 0;
    int sales_left = 20;
};

/// What the primary sends takes 300 ms to reach the replica.
struct DistantReplica {
    DistantReplica() {
        REQUIRE(answers(primary.port(), {"INFO", "replication"}, "state=online"));
        link.delay(300ms);
    }

    Server primary{"redis"};
    Proxy link{primary.port()};
    Server replica{"redis", {"replicaof 127.0.0.1 " + std::to_string(link.port())}};
    RedisSession admin{primary.port()};
};

}  // namespace

TEST_CASE("redis: SENTINEL FAILOVER loses nothing that was acknowledged, and delivers nothing that is forgotten",
          "[slow]") {
    Replicated redis{GENERATE(1, 2)};
    const auto& asked = redis.add_sentinel();
    // The Sentinel that is told to fail over is one that the url does not name.
    const auto& told = redis.replicas.size() == 1 ? asked : redis.add_sentinel();
    Shop shop{{.url = redis_url(asked.port()), .sentinel_primary = "primary", .timeout = 20s}};
    for (int i = 0; i < 20; ++i) shop.sell();
    REQUIRE(RedisSession{told.port()}({"SENTINEL", "FAILOVER", "primary"}) == "OK");
    shop.sell_through([&] { return redis.promoted(); });
}

TEST_CASE("redis: a failover loses nothing if its Sentinel can be reached only as the url names it", "[slow]") {
    Replicated redis{1};
    const int first = redis.add_sentinel().port();
    const int told = redis.add_sentinel().port();
    const Proxy dead_end{told, 0, [](std::string_view) { return true; }};
    const auto announced = std::to_string(dead_end.port());
    REQUIRE(RedisSession{told}({"SENTINEL", "CONFIG", "SET", "announce-port", announced}) == "OK");
    REQUIRE(answers(first, {"SENTINEL", "SENTINELS", "primary"}, "port " + announced));
    RedisBackend half_blind{{.url = redis_url(first), .sentinel_primary = "primary"}};
    CHECK(std::ranges::count(half_blind.check_durability({}), "sentinel", &Finding::check) == 1);
    Shop shop{{.url = redis_url(first) + ',' + loopback(told), .sentinel_primary = "primary", .timeout = 20s}};
    for (int i = 0; i < 20; ++i) shop.sell();
    REQUIRE(RedisSession{told}({"SENTINEL", "FAILOVER", "primary"}) == "OK");
    shop.sell_through([&] { return redis.promoted(); });
}

TEST_CASE("redis: a Sentinel user who may only ask for the address loses nothing, and is told what it lacks",
          "[slow]") {
    Replicated redis{1};
    const int port = redis.add_sentinel().port();
    RedisSession sentinel{port};
    REQUIRE(sentinel({"ACL", "SETUSER", "finder", "on", ">secret", "+sentinel|get-master-addr-by-name"}) == "OK");
    Shop shop{{.url = redis_url(port),
               .sentinel_primary = "primary",
               .sentinel_credentials = [] { return Credentials{"finder", "secret"}; },
               .timeout = 20s}};
    CHECK_THAT(shop.app.seen->text(), ContainsSubstring("+sentinel|master +sentinel|sentinels"));
    for (int i = 0; i < 20; ++i) shop.sell();
    REQUIRE(sentinel({"SENTINEL", "FAILOVER", "primary"}) == "OK");
    shop.sell_through([&] { return redis.promoted(); });
}

TEST_CASE("redis: silent Sentinels cost one short wait together, and then none", "[slow]") {
    const Server primary{"redis"};
    const Server sentinel{"sentinel", {std::to_string(primary.port())}};
    Proxy one{sentinel.port()};
    Proxy other{sentinel.port()};
    one.black_hole(true);
    other.black_hole(true);
    const RedisOptions options{
        .url = redis_url(one.port()) + ',' + loopback(other.port()) + ',' + loopback(sentinel.port()),
        .sentinel_primary = "primary",
        .connect_timeout = 8s};
    std::optional<RedisWriter> writer;
    REQUIRE(timed([&] { writer.emplace(options); }) < 8s);
    RedisSession{primary.port()}({"CLIENT", "KILL", "TYPE", "normal"});
    CHECK(timed([&] { writer.value().enqueue({"t"}); }) < 2s);
}

TEST_CASE("redis: whatever sentinel_credentials throws after a commit, the outcome is unknown") {
    const Replicated redis{1};
    const Server sentinel{"sentinel", {std::to_string(redis.primary.port())}};
    bool broken = false;
    const RedisWriter writer{
        {.url = redis_url(sentinel.port()), .sentinel_primary = "primary", .sentinel_credentials = [&] {
             return broken ? throw std::range_error{"no"} : Credentials{};
         }}};
    const auto commit = [&](RedisTransaction& transaction) {
        broken = true;
        RedisSession{redis.primary.port()}({"CLIENT", "KILL", "TYPE", "replica"});
        transaction.enqueue({"t"});
    };
    CHECK_THROWS_AS(writer.transact(commit), OutcomeUnknown);
}

TEST_CASE("redis: FAILOVER loses nothing that was acknowledged") {
    const Replicated redis{1};
    Shop shop{{.url = redis_url(redis.primary.port()) + ',' + loopback(redis.replicas[0].port()), .timeout = 20s}};
    for (int i = 0; i < 20; ++i) shop.sell();
    REQUIRE(RedisSession{redis.primary.port()}({"FAILOVER"}) == "OK");
    shop.sell_through([&] { return redis.promoted(); });
}

TEST_CASE("redis: a replica that is frozen or down holds up one write, and is waited for again once it is back",
          "[slow]") {
    Replicated redis{1};
    auto& replica = redis.replicas[0];
    const RedisWriter writer{{.url = redis_url(redis.add_sentinel().port()), .sentinel_primary = "primary"}};
    const auto writing = [&](int count) {
        return timed([&] {
            for (int i = 0; i < count; ++i) writer.enqueue({"t"});
        });
    };
    writing(1);
    replica.freeze();
    CHECK(writing(1) >= 1s);
    CHECK(writing(50) < 20s);
    replica.thaw();
    // The writer has to see it level with the primary, which a Sentinel's own writes can spoil now and then.
    for (int i = 0; i < 5; ++i) {
        std::this_thread::sleep_for(30ms);
        REQUIRE(RedisSession{redis.primary.port()}.pipeline({{"INCR", "n"}, {"WAIT", "1", "30000"}}).back() == "1");
        writing(1);
    }
    replica.freeze();
    CHECK(writing(1) >= 1s);
    replica.crash();
    CHECK(writing(50) < 20s);
}

TEST_CASE("redis: the promotion of a replica that had lost its link is noticed before the old primary knows",
          "[slow]") {
    Replicated redis{1};
    const int sentinel = redis.add_sentinel().port();
    const RedisWriter writer{{.url = redis_url(sentinel), .sentinel_primary = "primary"}};
    RedisSession old{redis.primary.port()};
    old.pipeline({{"ACL", "SETUSER", "default", "-psync", "-sync"}, {"CLIENT", "KILL", "TYPE", "replica"}});
    writer.enqueue({"t"});
    REQUIRE(RedisSession{sentinel}({"SENTINEL", "FAILOVER", "primary"}) == "OK");
    REQUIRE(eventually([&] {
        best_effort([&] { writer.enqueue({"t"}); });
        return RedisSession{redis.replicas[0].port()}({"EXISTS", "{outbox}:log"}) == "1";
    }));
    CHECK(old({"ROLE"}).starts_with("master"));
}

TEST_CASE_METHOD(DistantReplica, "streams: an entry counts as added only once the replicas have it") {
    // With no right to WAIT, the replicas' own reports have to do.
    if (GENERATE(false, true)) admin({"ACL", "SETUSER", "default", "-wait"});
    RedisStreamPublisher{{.url = redis_url(primary.port()), .timeout = 2min}}.add({"t"});
    CHECK(RedisSession{replica.port()}({"XLEN", "t"}) == "1");
}

TEST_CASE_METHOD(DistantReplica, "redis: behind Sentinel, a relay reads a message only once the replicas have it") {
    const Server sentinel{"sentinel", {std::to_string(primary.port())}};
    // With no right to EVAL, there is no write for a WAIT to cover.
    admin({"ACL", "SETUSER", "store", "on", ">secret", "allkeys", "+@all", GENERATE("+eval", "-eval")});
    RedisBackend backend{
        {.url = "redis://store:secret@" + loopback(sentinel.port()), .sentinel_primary = "primary", .timeout = 2min}};
    CHECK(retained(backend).empty());
    admin(RedisCommands{}.enqueue({"t"}).words);
    CHECK(retained(backend).size() == 1);
    CHECK(RedisSession{replica.port()}({"ZCARD", "{outbox}:log"}) == "1");
    CHECK(admin({"HEXISTS", "{outbox}:state", "mark"}) == "0");
}

TEST_CASE_METHOD(DistantReplica, "streams: a replica that stays too far behind is not waited for again", "[slow]") {
    const RedisStreamPublisher publisher{{.url = redis_url(primary.port()), .timeout = 2500ms}};
    link.delay(800ms);
    int held_up = 0;
    Duration longest{};
    const auto offset = [&](const std::string& label) {
        const auto info = admin({"INFO", "replication"});
        return std::stoll(info.substr(info.find(label) + label.size()));
    };
    // Again and again the replica reaches where the primary was, which is not the same as catching up.
    for (int round = 0; round < 5; ++round) {
        admin({"INCR", "n"});
        const auto mark = offset("master_repl_offset:");
        REQUIRE(eventually([&] {
            // Other writes go on meanwhile, so the replica is never level.
            admin({"INCR", "n"});
            const auto time = timed([&] { publisher.add({"t"}); });
            held_up += time >= 500ms ? 1 : 0;
            longest = std::max(longest, time);
            return offset(",offset=") >= mark;
        }));
    }
    CHECK(longest >= 400ms);
    CHECK(held_up <= 2);
}
