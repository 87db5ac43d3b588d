// Replicas, Sentinel, Cluster and TLS.

#include "kafka_fixture.hpp"

using namespace support;

namespace {

bool info_has(int port, const std::string& line) {
    return eventually([&] { return poll_redis(port, {"INFO", "replication"}).find(line) != std::string::npos; }, 90s);
}

/// A primary and a replica that is in step with it.
struct Pair {
    Pair() { REQUIRE(info_has(replica.port(), "master_link_status:up")); }

    Server primary{"redis"};
    Server replica{"redis", {"replicaof 127.0.0.1 " + std::to_string(primary.port())}};
    RedisStore store{{.url = redis_url(replica.port()) + ',' + loopback(primary.port())}};
};

/// Writes one numbered message after another through whatever happens, and checks that all arrive at no cost.
struct Traffic {
    explicit Traffic(const RedisOptions& options, RedisWriterOptions writing = {})
        : writer{options, std::move(writing)},
          app{std::make_shared<RedisBackend>(options), publisher, {.max_attempts = 1}} {}

    void write(int count) {
        for (const int end = sent + count; sent < end; ++sent) {
            const auto text = std::to_string(sent);
            REQUIRE(eventually(
                [&] {
                    try {
                        writer.enqueue({.topic = "t", .key = "k", .payload = text, .dedup_key = text});
                        return true;
                    } catch (const StoreError&) {
                        return false;
                    }
                },
                60s));
        }
    }

    void check() const {
        Strings firsts;
        REQUIRE(eventually([&] {
            firsts.clear();
            for (const auto& payload : publisher->payloads()) {
                if (std::ranges::count(firsts, payload) == 0) firsts.push_back(payload);
            }
            return std::ssize(firsts) >= sent;
        }));
        CHECK(firsts == numbers(0, sent));
        CHECK(app.seen->dead + app.seen->retried == 0);
        CHECK(app.recovers());
    }

    RedisWriter writer;
    std::shared_ptr<RecordingPublisher> publisher = std::make_shared<RecordingPublisher>();
    Instance app;
    int sent = 0;
};

struct Cluster {
    explicit Cluster(int replicas) : nodes{"cluster", {std::to_string(replicas)}} {}

    [[nodiscard]] int port(int node) const { return nodes.port(std::to_string(node) + "/port"); }

    /// Among the first three, which start as the primaries.
    [[nodiscard]] int owner() const {
        int node = 1;
        while (RedisSession{port(node)}({"HLEN", store.key("state")}).starts_with("MOVED")) ++node;
        return node;
    }

    Server nodes;
    RedisStore store{{.url = redis_url(port(1))}};
};

}  // namespace

TEST_CASE_METHOD(Pair, "redis: a primary that is demoted with sockets open is left for the new one") {
    Traffic traffic{store.options};
    traffic.write(50);
    REQUIRE(RedisSession{primary.port()}({"FAILOVER"}) == "OK");
    traffic.write(50);
    REQUIRE(info_has(replica.port(), "role:master"));
    traffic.write(50);
    traffic.check();
}

TEST_CASE_METHOD(Pair, "redis: a commit can wait for replicas and disks, and says when they do not confirm") {
    const bool fsync = GENERATE(false, true);
    store.options.timeout = 60s;
    RedisWriter{store.options, {.wait_replicas = 1, .wait_fsync = fsync, .wait_timeout = 30s}}.enqueue({"t"});
    CHECK(RedisSession{replica.port()}({"ZCARD", store.key("log")}) == "1");
    replica.freeze();
    const RedisWriter hasty{store.options, {.wait_replicas = 1, .wait_fsync = fsync, .wait_timeout = 200ms}};
    CHECK_THROWS_AS(hasty.enqueue({"t"}), OutcomeUnknown);
}

TEST_CASE_METHOD(Pair, "redis: after a failover that drops recent writes, all that the store still has arrives") {
    const auto topic = KafkaAdmin{}.create_topic();
    TopicReader reader{topic};
    const Instance app{store.connect(), kafka(), {.exactly_once = GENERATE(false, true)}};
    store.options.timeout = 60s;
    RedisWriter{store.options, {.wait_replicas = 1, .wait_timeout = 30s}}.enqueue_many(
        messages(topic, "k", numbers(0, 100)));
    REQUIRE(reader.reaches(100));

    RedisSession promoted{replica.port()};
    promoted({"REPLICAOF", "NO", "ONE"});
    auto old = store.options;
    old.url = redis_url(primary.port());
    RedisWriter{old}.enqueue_many(messages(topic, "forgotten", numbers(0, 500)));
    REQUIRE(reader.reaches(600));
    // The new primary issues the forgotten positions again.
    promoted(RedisCommands{store.options.prefix}.enqueue_many(messages(topic, "k", numbers(100, 200))).words);
    primary.crash();
    REQUIRE(reader.reaches(700));
    CHECK(reader.firsts("k") == numbers(0, 200));
}

TEST_CASE_METHOD(Pair, "redis: Sentinel leads writers and relays through a failover") {
    const Server sentinel{"sentinel", {std::to_string(primary.port())}};
    REQUIRE(eventually([&] {
        return RedisSession{sentinel.port()}({"SENTINEL", "REPLICAS", "primary"}).find("master-link-status ok") !=
               std::string::npos;
    }));
    Traffic traffic{{.url = redis_url(sentinel.port()), .sentinel_primary = "primary"}, {.wait_replicas = 1}};
    traffic.write(50);
    primary.crash();
    REQUIRE(info_has(replica.port(), "role:master"));
    primary.start();
    RedisSession{primary.port()}({"REPLICAOF", "127.0.0.1", std::to_string(replica.port())});
    traffic.write(50);
    traffic.check();
}

TEST_CASE("redis: a Cluster's failover costs no attempts, even if it takes the only seed") {
    Cluster cluster{1};
    const int owner = cluster.owner();
    cluster.store.options.url = redis_url(cluster.port(owner));
    REQUIRE(info_has(cluster.port(owner), "state=online"));
    Traffic traffic{cluster.store.options};
    traffic.write(50);
    REQUIRE(cluster.store.query({"SET", cluster.store.key("mark"), "x"}).text == "OK");
    REQUIRE(
        RedisSession{cluster.port(owner)}.pipeline({{"INCR", cluster.store.key("n")}, {"WAIT", "1", "10000"}}).back() ==
        "1");
    cluster.nodes.tell("kill", std::to_string(owner));
    traffic.write(50);
    traffic.check();
}

TEST_CASE("redis: CLUSTER FAILOVER loses nothing that was acknowledged") {
    const Cluster cluster{1};
    RedisSession owner{cluster.port(cluster.owner())};
    REQUIRE(info_has(cluster.port(cluster.owner()), "state=online"));
    const auto info = owner({"INFO", "replication"});
    const int replica = std::stoi(info.substr(info.find(",port=") + 6));
    Traffic traffic{cluster.store.options};
    traffic.write(20);
    REQUIRE(RedisSession{replica}({"CLUSTER", "FAILOVER"}) == "OK");
    REQUIRE(eventually([&] {
        traffic.write(5);
        return owner({"ROLE"}).starts_with("slave");
    }));
    traffic.write(20);
    traffic.check();
    CHECK(cluster.store.query({"HLEN", cluster.store.key("dedup")}).integer == traffic.sent);
}

TEST_CASE("redis: while its slot moves the outbox waits or follows, and loses nothing") {
    const Cluster cluster{0};
    Traffic traffic{cluster.store.options};
    traffic.app.box.breaker("r").force_open();
    traffic.write(50);
    RedisSession from{cluster.port(cluster.owner())};
    const int target = cluster.port((cluster.owner() % 3) + 1);
    RedisSession to{target};
    const auto slot = from({"CLUSTER", "KEYSLOT", cluster.store.key("")});
    const auto target_id = to({"CLUSTER", "MYID"});
    to({"CLUSTER", "SETSLOT", slot, "IMPORTING", from({"CLUSTER", "MYID"})});
    from({"CLUSTER", "SETSLOT", slot, "MIGRATING", target_id});
    const auto migrate = [&](const std::string& key) {
        return from({"MIGRATE", "127.0.0.1", std::to_string(target), key, "0", "5000"});
    };

    // With the index gone and the entries still there, the log must not look empty.
    REQUIRE(migrate(cluster.store.key("log")) == "OK");
    auto impatient = cluster.store.options;
    impatient.timeout = 3s;
    CHECK_THROWS_WITH(RedisBackend{impatient}.read({}, {}, {}), ContainsSubstring("TRYAGAIN"));
    traffic.app.box.breaker("r").release();
    for (std::string key; !(key = from({"CLUSTER", "GETKEYSINSLOT", slot, "1"})).empty();)
        REQUIRE(migrate(key) == "OK");
    // All the keys are at the target, which serves only those who ask.
    traffic.write(20);
    for (auto* node : {&to, &from}) (*node)({"CLUSTER", "SETSLOT", slot, "NODE", target_id});
    traffic.write(50);
    traffic.check();
}

TEST_CASE("redis: on a Cluster a business key in another slot is refused before any write") {
    const auto store = RedisStore::shared("redis-cluster");
    const RedisWriter writer{store->options};
    const auto write = [&](const std::string& key) {
        writer.transact([&](RedisTransaction& transaction) {
            transaction.add({"INCR", store->key("count")});
            transaction.add({"SET", key, "x"});
            transaction.enqueue({"t", "k", key});
        });
    };
    // Some of these are on the same node, and some are not.
    for (const auto& key : numbers(0, 12)) CHECK_THROWS_WITH(write(key), ContainsSubstring("CROSSSLOT"));
    write(store->key("order"));
    CHECK(store->query({"GET", store->key("count")}).text == "1");
    CHECK(retained(*store->connect()) == Strings{store->key("order")});
}

TEST_CASE("redis: one process relays several outboxes across a Cluster") {
    const auto publisher = std::make_shared<RecordingPublisher>();
    std::deque<Instance> apps;
    for (int i = 0; i < 6; ++i) {
        const auto store = RedisStore::shared("redis-cluster");
        apps.emplace_back(store->connect(), publisher);
        store->commit(messages("t", "k", {"x"}));
    }
    CHECK(arrives(*publisher, 6));
}

TEST_CASE("redis: TLS refuses a server with another name or an unknown issuer") {
    auto options = RedisStore::shared("redis-tls")->options;
    options.connect_timeout = 10s;
    options.tls.server_name = "localhost";
    CHECK_NOTHROW(RedisWriter{options});
    // A refusal is retried for this long.
    options.timeout = 100ms;
    options.tls.server_name = "other.invalid";
    CHECK_THROWS_WITH(RedisWriter{options}, ContainsSubstring("hostname mismatch"));
    options.tls = {};
    CHECK_THROWS_WITH(RedisWriter{options}, ContainsSubstring("self-signed"));
}
