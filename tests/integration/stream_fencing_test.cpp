// A late request must not add to a stream.

#include "support/fixtures.hpp"
#include "support/proxy.hpp"
#include "support/server.hpp"

using namespace support;

namespace {

/// A publisher's session for reader 7, driven as a relay would.
struct StreamSender {
    explicit StreamSender(Publisher& publisher)
        : session{publisher.open({.reader = {.id = 7}, .wake = [] {}, .holds_lease = [this] { return leased(); }})} {}

    Result send(const std::string& topic, std::string_view headers = {}) const {
        const Entry entry{.topic = topic, .payload = "x", .headers = headers};
        session->submit({&entry, 1});
        std::vector<Result> results;
        REQUIRE(eventually([&] { return !(results = session->poll()).empty(); }));
        return results.front();
    }

    std::function<bool()> leased = [] { return true; };
    std::unique_ptr<Session> session;
};

/// More headers than a Lua call takes arguments.
std::string thousands_of_headers() {
    std::string encoded;
    encode_headers(std::vector<Header>(5000, {"h", "v"}), encoded);
    return encoded;
}

}  // namespace

TEST_CASE("streams: a request that arrives late adds nothing, after a deploy or after a stall") {
    const bool deploy = GENERATE(true, false);
    const Server server{"redis"};
    RedisSession redis{server.port()};
    Proxy proxy{server.port()};
    const auto store = make_store("memory");
    const auto publisher = [&] {
        return std::make_shared<RedisStreamPublisher>(
            RedisOptions{.url = redis_url(proxy.port()), .timeout = deploy ? 30s : 2s});
    };
    const auto newest = [&] { return redis({"XREVRANGE", "t", "+", "-", "COUNT", "1"}); };
    const auto writes_seen = [&] {
        const auto stats = redis({"INFO", "commandstats"});
        std::string lines;
        for (const auto* name : {"cmdstat_evalsha:", "cmdstat_exec:"}) {
            if (const auto at = stats.find(name); at != std::string::npos)
                lines += stats.substr(at, stats.find(',', at) - at);
        }
        return lines;
    };
    std::optional<Instance> app{std::in_place, store->connect(), publisher(), RouteOptions{.max_attempts = 1}};
    store->commit(messages("t", "k", {"v0"}));
    REQUIRE(eventually([&] { return app->seen->delivered == 1; }));

    proxy.hold();
    store->commit(messages("t", "k", {"v1"}));
    REQUIRE(eventually([&] { return proxy.held() > 0; }));
    if (deploy) {
        app->box.stop(200ms);
        app.emplace(store->connect(), publisher(), RouteOptions{.max_attempts = 1});
    }
    store->commit(messages("t", "k", {"v2"}));
    REQUIRE(eventually([&] { return newest().ends_with("v2"); }, 60s));
    const auto before = writes_seen();
    proxy.release();
    REQUIRE(eventually([&] { return writes_seen() != before; }));
    CHECK(newest().ends_with("v2"));
    CHECK(app->seen->dead == 0);
}

TEST_CASE("streams: a session sends only under its lease, and takes a new token if it was fenced") {
    const auto store = RedisStore::shared(GENERATE("redis", "redis-cluster"));
    const auto headers = GENERATE(std::string{}, thousands_of_headers());
    const auto stream = unique_name();
    RedisStreamPublisher publisher{store->options, {.streams = {{"t", store->key(stream)}}}};
    const auto fences = [&] { return store->query({"HVALS", store->key(stream) + ":fences"}).elements; };
    const StreamSender owner{publisher};
    REQUIRE(owner.send("t", headers).outcome == Outcome::delivered);
    REQUIRE(fences().size() == 1);
    const auto token = fences()[0].text;

    StreamSender former{publisher};
    former.leased = [] { return false; };
    CHECK(former.send("t", headers).outcome == Outcome::unavailable);
    CHECK(fences()[0].text == token);
    // Now the lease ends while the request for a token is under way.
    former.leased = [&, asked = false]() mutable { return !std::exchange(asked, true); };
    CHECK(former.send("t", headers).outcome == Outcome::unavailable);
    const auto stolen = fences()[0].text;
    CHECK(stolen != token);

    CHECK(owner.send("t", headers).outcome == Outcome::delivered);
    CHECK(fences().size() == 1);
    CHECK(fences()[0].text != stolen);
    CHECK(store->query({"XLEN", store->key(stream)}).integer == 2);
}

TEST_CASE("streams: a stream's name may hold any braces, on a Cluster too") {
    const auto name = GENERATE("{a}", "{", "}", "{}", "{}{b}", "}{") + unique_name();
    RedisStreamPublisher publisher{RedisStore::shared("redis-cluster")->options, {.streams = {{"t", name}}}};
    const auto result = StreamSender{publisher}.send("t");
    CHECK(result.reason.empty());
    CHECK(result.outcome == Outcome::delivered);
}

TEST_CASE("streams: tokens of readers that are long gone are dropped, and a full Redis is an outage") {
    const Server server{"redis"};
    RedisSession redis{server.port()};
    RedisStreamPublisher publisher{{.url = redis_url(server.port())}};
    redis({"HSET", "{t}:fences", "1", "1000 old", "2", "99999999999 recent"});
    const StreamSender sender{publisher};
    CHECK(sender.send("t").outcome == Outcome::delivered);
    CHECK(redis({"HKEYS", "{t}:fences"}) == "2 7");
    CHECK(redis({"TTL", "{t}:fences"}) == "-1");
    redis({"CONFIG", "SET", "maxmemory", "1"});
    CHECK(sender.send("t").outcome == Outcome::unavailable);
    redis({"CONFIG", "SET", "maxmemory", "0"});
    CHECK(sender.send("t").outcome == Outcome::delivered);
    CHECK(redis({"XLEN", "t"}) == "2");
}

TEST_CASE("streams: a Redis that is full of undelivered messages drains into its own streams", "[slow]") {
    const std::string policy = GENERATE("noeviction", "volatile-lru");
    const Server server{"redis", {"maxmemory 12mb", "maxmemory-policy " + policy}};
    RedisSession redis{server.port()};
    RedisStore store{{.url = redis_url(server.port())}};
    const RedisWriter writer{store.options};
    const auto batch = messages("t", "k", Strings(10, std::string(1000, 'x')));
    int count = 0;
    const auto fill = [&] {
        for (; count < 20'000; count += 10) writer.enqueue_many(batch);
    };
    REQUIRE_THROWS_WITH(fill(), ContainsSubstring("OOM"));
    const Instance app{store.connect(), std::make_shared<RedisStreamPublisher>(store.options)};
    CHECK(eventually([&] { return std::stoi(redis({"XLEN", "t"})) >= count; }, 90s));
    const auto memory = redis({"INFO", "memory"});
    CHECK(std::stoi(memory.substr(memory.find("used_memory:") + 12)) < 18 << 20);
}

TEST_CASE("streams: a user who may not fence still delivers, and is told which rights it lacks") {
    const Server server{"redis"};
    RedisSession redis{server.port()};
    auto rules = GENERATE(RedisWords{"~t", "+ping", "+info", "+multi", "+exec", "+discard", "+xadd"},
                          RedisWords{"~t", "+@all"}, RedisWords{"allkeys", "+@all", "-hset"});
    rules.insert(rules.begin(), {"ACL", "SETUSER", "relay", "on", ">secret"});
    REQUIRE(redis(rules) == "OK");
    const RedisOptions options{.url = "redis://relay:secret@" + loopback(server.port())};
    const auto fencing = std::make_shared<RedisStreamPublisher>(options);
    const auto store = make_store("memory");
    const Instance app{store->connect(), fencing};
    store->commit(messages("t", "k", {"v"}));
    REQUIRE(eventually([&] { return app.seen->delivered == 1; }));
    CHECK_THAT(app.seen->text(), ContainsSubstring("~{t}:fences") && ContainsSubstring("\"fencing\" in waive"));
    CHECK(std::ranges::count(fencing->examine(Strings{"t"}), "fencing", &Finding::check) == 1);

    RedisStreamPublisher waived{options, {.waive = {"fencing"}}};
    CHECK(StreamSender{waived}.send("t").outcome == Outcome::delivered);
    CHECK(std::ranges::none_of(waived.examine(Strings{"t"}), &Finding::certain));
    CHECK(redis({"XLEN", "t"}) == "2");
    redis({"ACL", "SETUSER", "relay", "-xadd"});
    CHECK(StreamSender{*fencing}.send("t").outcome == Outcome::topic_unavailable);
}
