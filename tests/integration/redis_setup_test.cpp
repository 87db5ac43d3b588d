// Rights, durability checks and addresses.

#include "support/fixtures.hpp"
#include "support/replicated.hpp"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <sstream>

using namespace support;

namespace {

/// The manual's `ACL SETUSER` commands. An indented line goes on with the one before.
std::vector<RedisWords> manuals_acl() {
    std::vector<RedisWords> commands;
    std::istringstream page{read_file(OUTBOX_SOURCE_DIR "/docs/redis.md")};
    bool inside = false;
    for (std::string line; std::getline(page, line);) {
        if (line.starts_with("ACL SETUSER ")) commands.emplace_back();
        inside = line.starts_with("ACL SETUSER ") || (inside && line.starts_with(' '));
        std::istringstream words{line};
        for (std::string word; inside && words >> word;) commands.back().push_back(word);
    }
    return commands;
}

/// Uses all that a writer, a store, a stream's publisher and its consumer can do, each as the manual's user.
void work_as_manuals_users(const RedisOptions& server) {
    const auto as = [&](const std::string& user) {
        auto options = server;
        options.credentials = [user] { return Credentials{user, "PASSWORD"}; };
        return options;
    };
    const RedisWriter writer{as("writer")};
    const auto streams = std::make_shared<RedisStreamPublisher>(as("publisher"));
    CHECK(streams->examine(Strings{"orders"}).empty());
    Journal journal;
    const auto handlers = std::make_shared<Handlers>();
    handlers->on("*", [&](const Event& event) {
        if (event.payload == "bad") throw Reject{"no"};
        journal.note(event.payload.value_or(""));
    });
    const Instance app{std::make_shared<RedisBackend>(as("store")), streams, {}, {.purger = {.retention = 0s}}};
    RedisStreamConsumer consumer{as("consumer"),
                                 {.streams = {"orders"},
                                  .group = "g",
                                  .consumer = "c",
                                  .claim_interval = 100ms,
                                  .retention = 0s,
                                  .logger = witnessed(app.seen).logger},
                                 handlers};
    consumer.start();

    writer.transact([](RedisTransaction& transaction) {
        transaction.query({"WATCH", "{outbox}:orders"});
        transaction.enqueue({.topic = "orders", .payload = "bad", .dedup_key = "1"});
    });
    writer.enqueue({.topic = "orders", .headers = std::vector<Header>(5000, {"h", "v"})});
    CHECK(writer.cancel(writer.enqueue({.topic = "orders", .due = 1h, .expires = 1h})));
    CHECK(
        eventually([&] { return app.box.dead_letters().list().size() == 1 && app.box.snapshot().groups.size() == 1; }));
    CHECK(writer.reschedule(writer.enqueue({.topic = "orders", .due = 1h}), 0s));
    streams->add({.topic = "orders"});
    CHECK(journal.await(3).size() == 3);
    REQUIRE(eventually([&] { return consumer.poison().size() == 1; }));
    CHECK(consumer.discard("orders", consumer.poison()[0].entry));
    CHECK(eventually([&] { return consumer.counts().trimmed == 4; }));
    RedisBackend backend{as("store")};
    backend.repair({});
    backend.expire(10, {});
    backend.read_stats({});
    CHECK(app.recovers());
}

void grant_manuals_acl(int port) {
    const auto commands = manuals_acl();
    REQUIRE(commands.size() == 5);
    for (const auto& command : std::span{commands}.first(4)) {
        REQUIRE(RedisSession{port}(command) == "OK");
        // Needed only while a slot moves.
        CHECK(RedisSession{port}({"ACL", "DRYRUN", command.at(2), "ASKING"}) == "OK");
    }
}

void check_nothing_denied(int port) {
    const auto denied = RedisSession{port}({"ACL", "LOG"});
    INFO(denied);
    CHECK(denied.empty());
}

}  // namespace

TEST_CASE("redis: the manual's ACL is enough behind Sentinel") {
    Replicated redis{1};
    const int sentinel = redis.add_sentinel().port();
    grant_manuals_acl(redis.primary.port());
    REQUIRE(RedisSession{sentinel}(manuals_acl().back()) == "OK");
    work_as_manuals_users({.url = redis_url(sentinel) + "/1",
                           .sentinel_primary = "primary",
                           .sentinel_credentials = [] { return Credentials{"finder", "PASSWORD"}; }});
    for (const int port : {sentinel, redis.primary.port()}) check_nothing_denied(port);
}

TEST_CASE("redis: the manual's ACL is enough on a Cluster") {
    const Server cluster{"cluster", {"0"}};
    const std::array ports{cluster.port("1/port"), cluster.port("2/port"), cluster.port("3/port")};
    std::ranges::for_each(ports, grant_manuals_acl);
    work_as_manuals_users({.url = redis_url(ports[0])});
    for (const int port : ports) check_nothing_denied(port);
}

TEST_CASE("streams: a consumer that may not read the stored retention says so in its health until it may") {
    const Server server{"redis"};
    RedisSession redis{server.port()};
    REQUIRE(redis({"ACL", "SETUSER", "shop", "on", ">secret", "+@all", "~t", "~{t}:poison"}) == "OK");
    RedisStreamConsumer consumer{{.url = "redis://shop:secret@" + loopback(server.port())},
                                 {.streams = {"t"},
                                  .group = "g",
                                  .consumer = "c",
                                  .claim_interval = 100ms,
                                  .logger = witnessed(std::make_shared<Witness>()).logger},
                                 std::make_shared<Handlers>()};
    consumer.start();
    REQUIRE(eventually([&] { return consumer.health().status == Health::Status::degraded; }));
    CHECK_THAT(consumer.health().reasons.at(0), ContainsSubstring("{t}:retention"));
    redis({"ACL", "SETUSER", "shop", "~{t}:retention"});
    CHECK(eventually([&] { return consumer.health().reasons.empty(); }));
}

TEST_CASE("redis: a server that stops flushing during a rewrite is refused unless that is waived") {
    const Server server{"redis", {"appendfsync always", "no-appendfsync-on-rewrite yes"}};
    const RedisOptions options{.url = redis_url(server.port())};
    CHECK_THROWS_WITH(RedisWriter{options}, ContainsSubstring("set no-appendfsync-on-rewrite no"));
    CHECK_NOTHROW(RedisWriter{options, {.waive = {"no-appendfsync-on-rewrite"}}});
}

TEST_CASE("redis: the refusal of a server with no append-only file says where a waiver is safe") {
    const Server server{"redis", {"appendonly no"}};
    CHECK_THROWS_WITH(RedisWriter{{.url = redis_url(server.port())}},
                      ContainsSubstring("MemoryDB") && ContainsSubstring("ElastiCache"));
}

TEST_CASE("redis: every address of a host name is tried, past one that refuses and one that is silent") {
    const int port = Server::shared("redis").port();
    // It accepts no connection, so the first is answered by the kernel alone, and later ones not at all.
    const std::unique_ptr<FILE, int (*)(FILE*)> silent{fdopen(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "r"),
                                                       fclose};
    const sockaddr_in address{AF_INET, htons(static_cast<std::uint16_t>(port)), {inet_addr("127.0.0.2")}, {}};
    REQUIRE(bind(fileno(silent.get()), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
    REQUIRE(listen(fileno(silent.get()), 0) == 0);
    const RedisOptions options{.url = "redis://several.test:" + std::to_string(port), .connect_timeout = 1s};
    for (int round = 0; round < 2; ++round) CHECK_NOTHROW(RedisWriter{options});
}
