// Retention across instances, a store that loses its contents, and a store that is full.

#include "support/fixtures.hpp"
#include "support/server.hpp"

#include <catch2/matchers/catch_matchers_predicate.hpp>

#include <csignal>
#include <fstream>

using namespace support;

namespace {

OutboxOptions brisk_heartbeat() { return {.lease = {.ttl = 1500ms, .renew_margin = 1200ms}}; }

/// Waits until every reader has stored its progress up to `position`.
bool checkpointed(OutboxBackend& store, Position position) {
    return eventually([&] {
        return std::ranges::all_of(store.read_catalog({}).readers,
                                   [&](const ReaderState& state) { return state.cursor.high_water >= position; });
    });
}

std::vector<ReaderId> reader_ids(OutboxBackend& store) {
    std::vector<ReaderId> ids;
    for (const auto& state : store.read_catalog({}).readers) ids.push_back(state.reader.id);
    return ids;
}

/// A statement that locks whole tables can deadlock with a relay, and be the one to be cancelled.
void run_through_deadlocks(const PostgresStore& store, const std::string& statements) {
    std::string error;
    const bool done = eventually([&] {
        try {
            return store.sql(statements), true;
        } catch (const std::exception& failure) {
            return error = failure.what(), false;
        }
    });
    INFO(error);
    REQUIRE(done);
}

/// A store, and one of the ways in which it can come back empty.
struct WipedStoreFixture {
    WipedStoreFixture() {
        UNSCOPED_INFO(way);
        if (way == "drop" || way == "truncate") {
            store = std::make_unique<PostgresStore>();
        } else {
            store = std::make_unique<RedisStore>(RedisOptions{.url = redis_url(server.emplace("redis").port())});
        }
    }

    void wipe() {
        if (way == "flush") {
            RedisSession{server->port()}({"FLUSHALL"});
        } else if (way == "empty disk") {
            server->crash();
            std::filesystem::remove_all(server->folder() / "appendonlydir");
            server->start();
        } else {
            const auto* statement = way == "drop" ? "SET client_min_messages = error; DROP SCHEMA @ CASCADE"
                                                  : "TRUNCATE @.state, @.readers, @.log, @.held, @.lanes, @.candidates";
            run_through_deadlocks(dynamic_cast<PostgresStore&>(*store), statement);
            if (way == "drop") store->connect()->prepare({});
        }
    }

    std::string way = GENERATE("flush", "empty disk", "drop", "truncate");
    std::optional<Server> server;
    std::unique_ptr<Store> store;
};

struct FullRedisFixture {
    /// In small commands, since Redis keeps the buffers of a large one for seconds.
    void fill(std::span<const Message> all) const {
        const RedisWriter writer{store.options};
        const std::size_t batch = 50'000 / (size_of(all.front()) + 100);
        for (; !all.empty(); all = all.subspan(std::min(batch, all.size())))
            writer.enqueue_many(all.first(std::min(batch, all.size())));
    }

    /// The sum of the numbers that follow each `label` in the text.
    static std::size_t total(const std::string& text, const std::string& label) {
        std::size_t sum = 0;
        for (auto at = text.find(label); at != std::string::npos; at = text.find(label, at + 1))
            sum += std::stoul(text.substr(at + label.size()));
        return sum;
    }

    /// What counts towards the limit, by the text of `INFO memory`.
    static std::size_t used_in(const std::string& info) {
        return total(info, "used_memory:") - total(info, "mem_not_counted_for_evict:");
    }

    [[nodiscard]] std::size_t used() { return used_in(redis({"INFO", "memory"})); }

    /// Leaves out the clients' buffers. Redis frees those a little after a large command, and would then have room.
    void set_limit_to_what_is_used() {
        const auto replies = redis.pipeline({{"INFO", "memory"}, {"CLIENT", "LIST"}});
        limit = used_in(replies[0]) - total(replies[1], "tot-mem=");
        REQUIRE(redis({"CONFIG", "SET", "maxmemory", std::to_string(limit)}) == "OK");
    }

    Server server{"redis"};
    RedisSession redis{server.port()};
    RedisStore store{{.url = redis_url(server.port())}};
    std::shared_ptr<RecordingPublisher> publisher = std::make_shared<RecordingPublisher>();
    std::size_t limit = 0;
};

/// The output, after the exit code and a space.
std::string tool_says(Strings arguments, const Environment& environment) {
    arguments.insert(arguments.begin(), "outboxctl");
    Process process{arguments, environment};
    const auto code = process.wait();
    return util::cat(code, " ", process.output());
}

}  // namespace

TEST_CASE("retention: the longest that an instance has set holds while it is down, until an operator lowers it") {
    const auto store = each_real_store();
    const auto backend = store->connect();
    const OutboxOptions careful{.relay = {.enabled = false},
                                .purger = {.enabled = false, .retention = std::chrono::days{7}},
                                .retention = {.enabled = false, .dead_letters = 2h}};
    Instance{backend, careful}.box.start();

    const auto publisher = std::make_shared<RecordingPublisher>();
    publisher->script(failing("bad", Outcome::rejected));
    const Instance hasty{
        backend,
        publisher,
        {},
        {.purger = {.interval = 10ms, .retention = 0s}, .retention = {.interval = 10ms, .dead_letters = 1ms}}};
    store->commit(keyed("t", {"good", "bad"}));
    REQUIRE(checkpointed(*backend, 2));
    CHECK_FALSE(eventually([&] { return hasty.seen->purged > 0; }, 300ms));
    REQUIRE(hasty.box.dead_letters().count() == 1);

    const auto environment = environment_of(*store);
    CHECK_THAT(tool_says({"retention"}, environment), ContainsSubstring("7d") && ContainsSubstring("2h"));
    CHECK(tool_says({"retention", "--log", "soon"}, environment).starts_with("2 "));
    CHECK(tool_says({"retention", "--log", "0s", "--dead-letters", "none"}, environment).starts_with("0 "));
    CHECK(eventually([&] { return hasty.seen->purged == 2; }));
    CHECK(hasty.has_dead(0));
    CHECK(eventually([&] { return backend->read_catalog({}).retentions.dead_letters == 1ms; }));
    CHECK_THAT(tool_says({"route", "rewind", "r", "--to", "1h"}, environment), ContainsSubstring("purged"));
}

TEST_CASE("retention: the inbox remembers for the longest that an instance has set") {
    PostgresStore store;
    Instance{store.connect(), {.retention = {.inbox = std::chrono::days{90}}}}.box.start();
    store.sql(
        "INSERT INTO @.inbox VALUES (now() - interval '60 days', 'h', 'a'), (now() - interval '91 days', 'h', 'b')");
    Instance plain{store.connect(), {.retention = {.interval = 10ms}}};
    plain.box.start();
    REQUIRE(eventually([&] { return store.sql("SELECT count(*) FROM @.inbox") != "2"; }));
    CHECK(store.sql("SELECT count(*) FROM @.inbox") == "1");
}

TEST_CASE_METHOD(WipedStoreFixture, "wipe: routes resume by themselves and in order, and the loss is reported") {
    const auto all = std::make_shared<RecordingPublisher>();
    const auto late = std::make_shared<RecordingPublisher>();
    Instance app{store->connect(), brisk_heartbeat()};
    app.box.add_route("all", all);
    app.box.add_route("late", late, {.start_from = StartFrom::now});
    for (const auto* name : {"paused", "removed"}) app.box.add_route(name, std::make_shared<RecordingPublisher>());
    app.box.start();
    app.box.routes().pause("paused");
    app.box.routes().remove("removed");
    REQUIRE(app.complains_of("was removed"));
    store->commit(messages("t", "k", numbers(0, 5)));
    REQUIRE((arrives(*all, 5) && arrives(*late, 5)));
    const auto before = store->connect()->read_catalog({});
    const auto ids = reader_ids(*store->connect());

    wipe();
    store->commit(messages("t", "k", numbers(5, 20)));
    for (const auto& publisher : {all, late}) {
        REQUIRE(eventually([&] { return std::ranges::count(publisher->payloads(), "5") > 0; }, 15s));
        REQUIRE(arrives(*publisher, 20));
        CHECK(publisher->payloads() == numbers(0, 20));
    }
    const auto backend = store->connect();
    CHECK(backend->read_catalog({}).timeline != before.timeline);
    CHECK(reader_ids(*backend) == ids);
    CHECK(app.complains_of("route paused is paused"));
    CHECK(app.complains_of("the store lost"));
    CHECK(app.seen->logged("the store lost"));
    CHECK(eventually(
        [&] { return util::join(app.box.snapshot().health.reasons).find("the store lost") != std::string::npos; }));
}

TEST_CASE("wipe: after a restore from before a route existed, it skips only what it had passed") {
    PostgresStore store;
    const auto late = std::make_shared<RecordingPublisher>();
    const Instance first{store.connect(), std::make_shared<RecordingPublisher>()};
    store.commit(messages("t", "k", {"before the route"}));
    store.sql("UPDATE @.log SET enqueued_at = now() - interval '1 hour'");
    store.sql("CREATE TABLE @.backup AS SELECT * FROM @.readers");
    Instance second{store.connect(), brisk_heartbeat()};
    second.box.add_route("late", late, {.start_from = StartFrom::now});
    second.box.start();
    store.commit(messages("t", "k", {"1", "2"}));
    REQUIRE(arrives(*late, 2));
    REQUIRE(checkpointed(*store.connect(), 3));
    // The instance learns of that cursor at a heartbeat.
    std::this_thread::sleep_for(3 * brisk_heartbeat().lease.heartbeat_interval());

    run_through_deadlocks(store,
                          "TRUNCATE @.readers; INSERT INTO @.readers SELECT * FROM @.backup;"
                          "DELETE FROM @.log WHERE position > 1;"
                          "INSERT INTO @.log (position, id, topic, payload) VALUES (2, gen_random_uuid(), 't', '3')");
    REQUIRE(arrives(*late, 3));
    CHECK(late->payloads() == Strings{"1", "2", "3"});
}

TEST_CASE("wipe: a route that is removed just before a restart does not come back") {
    Server server{"redis"};
    RedisStore store{{.url = redis_url(server.port())}};
    const Process relay{{"outboxctl", "relay"}, store.environment()};
    REQUIRE(says(relay, "started"));
    relay.signal(SIGSTOP);
    Routes{store.connect()}.remove("kafka");
    server.stop();
    server.start();
    relay.signal(SIGCONT);
    REQUIRE(says(relay, "lost its lease"));
    CHECK(reader_ids(*store.connect()).empty());
}

TEST_CASE_METHOD(FullRedisFixture, "full: Redis stays near its limit while messages wait, and the rest go on") {
    const auto [count, size] = GENERATE(std::pair{300, 20'000U}, std::pair{15'000, 1U});
    const auto outcome = GENERATE(Outcome::topic_unavailable, Outcome::rejected);
    const bool parks = outcome == Outcome::topic_unavailable;
    std::vector<Message> backlog;
    for (int i = 0; i < count; ++i) {
        backlog.push_back({"t", std::to_string(parks ? i % 5000 : 0), std::to_string(i) + std::string(size, ' ')});
        if (i % 100 == 0) backlog.push_back({parks ? "other" : "t", "healthy"});
    }
    fill(backlog);
    set_limit_to_what_is_used();
    publisher->script([&](const Entry& entry) { return entry.payload ? Result{nullptr, outcome} : Result{}; });
    const Instance app{store.connect(), publisher, {}, {.purger = {.enabled = false}}};
    REQUIRE(arrives(*publisher, static_cast<std::size_t>(count / 100)));
    REQUIRE(checkpointed(*store.connect(), std::ssize(backlog)));
    REQUIRE(eventually([&] { return used() < limit + limit / 5; }, 5s));

    publisher->script({});
    app.box.dead_letters().replay({});
    REQUIRE(eventually([&] { return app.seen->delivered >= backlog.size(); }));
    std::map<std::string, std::vector<int>> lanes;
    for (const auto& [id, message] : publisher->deliveries()) {
        if (message.payload) lanes[message.key.value()].push_back(std::stoi(*message.payload));
    }
    CHECK(publisher->deliveries().size() == backlog.size());
    CHECK(std::ranges::all_of(lanes, [](const auto& lane) { return std::ranges::is_sorted(lane.second); }));
}

TEST_CASE_METHOD(FullRedisFixture, "full: finished messages are purged early, and that is reported") {
    const Instance app{store.connect(), publisher, {.topics = {"t"}}, brisk_heartbeat()};
    store.commit({{"nobody", "k", "unrouted"}});
    fill(messages("t", "k", Strings(200, std::string(20'000, 'x'))));
    REQUIRE(checkpointed(*store.connect(), 201));
    set_limit_to_what_is_used();
    REQUIRE(eventually([&] { return app.seen->purged == 200; }, 10s));
    CHECK(retained(*store.connect()) == Strings{"unrouted"});
    CHECK(app.seen->logged("before their retention"));
    CHECK(app.complains_of("before their retention"));
}

TEST_CASE_METHOD(FullRedisFixture, "full: one Redis that is both the store and the destination drains") {
    redis({"CONFIG", "SET", "maxmemory-policy", GENERATE("noeviction", "volatile-lru")});
    fill(messages("t", "k", Strings(600, std::string(10'000, 'x'))));
    set_limit_to_what_is_used();
    redis({"CONFIG", "SET", "maxmemory", "6000000"});
    auto options = brisk_heartbeat();
    options.relay.in_flight_bytes = 1'000'000;
    options.breaker.open_time = 100ms;
    options.purger.enabled = false;
    const Instance app{store.connect(), std::make_shared<RedisStreamPublisher>(store.options), {}, options};
    REQUIRE(app.complains_of("OOM"));
    CHECK(used() < limit + limit / 3);

    Instance purger{store.connect(), brisk_heartbeat()};
    purger.box.start();
    CHECK(eventually([&] { return redis({"XLEN", "t"}) == "600"; }));
}

TEST_CASE_METHOD(FullRedisFixture, "full: a Redis that is only a destination gets nothing more") {
    RedisStore elsewhere;
    elsewhere.commit(messages("t", "k", {"1"}));
    redis({"CONFIG", "SET", "maxmemory", "1"});
    const Instance app{elsewhere.connect(), std::make_shared<RedisStreamPublisher>(store.options)};
    CHECK(app.complains_of("OOM"));
    CHECK(redis({"DBSIZE"}) == "0");
}

TEST_CASE("outboxctl: config check refuses what the relay would") {
    const auto check = [](Environment environment, const Strings& flags = {}) {
        environment.try_emplace("OUTBOX_STREAMS_URL", variable("OUTBOX_REDIS_URL"));
        Strings arguments{"config", "check"};
        arguments.insert(arguments.end(), flags.begin(), flags.end());
        return tool_says(arguments, environment);
    };
    const auto refuses = [](const std::string& field) {
        return Catch::Matchers::Predicate<std::string>(
            [field](const std::string& said) {
                return said.starts_with("2 ") && said.find(field) != std::string::npos;
            },
            "refuses " + field);
    };
    const auto folder = variable("OUTBOX_SERVERS");
    const auto file = folder + '/' + unique_name("password");
    const std::pair<std::string, std::string> to_streams{"OUTBOX_ROUTES_KAFKA_PUBLISHER", "streams"};
    CHECK_THAT(check({{"OUTBOX_POSTGRES_PASSWORD_FILE", file}}), refuses("postgres.password_file"));
    CHECK_THAT(check({{"OUTBOX_POSTGRES_PASSWORD_FILE", folder}}), refuses("postgres.password_file"));
    CHECK_THAT(check({to_streams, {"OUTBOX_STREAMS_SENTINEL_PASSWORD_FILE", file}}),
               refuses("streams.sentinel_password_file"));
    CHECK_THAT(check({to_streams, {"OUTBOX_STREAMS_URL", "rediss://localhost"}, {"OUTBOX_STREAMS_TLS_CA_FILE", file}}),
               refuses("ca_file"));
    CHECK_THAT(check({{"OUTBOX_POSTGRES_URL", "postgresql://localhost/x?nonsense=1"}}), refuses("url"));
    CHECK_THAT(check({{"OUTBOX_HTTP_LISTEN", "[::1%none]:9464"}}), refuses("http.listen"));
    CHECK_THAT(check({to_streams}, {"--exactly-once"}), refuses("exactly_once"));
    CHECK_THAT(check({{"OUTBOX_ROUTES_KAFKA_PUBLISHER", "handlers"}, {"OUTBOX_ROUTES_KAFKA_EXACTLY_ONCE", "true"}}),
               refuses("exactly_once"));

    // The relay does not read the file of a store that it does not use.
    CHECK(check({{"OUTBOX_REDIS_PASSWORD_FILE", file}}).starts_with("0 "));
    std::ofstream{file} << "secret\n";
    CHECK(check({{"OUTBOX_POSTGRES_PASSWORD_FILE", file}, {"OUTBOX_HTTP_LISTEN", "0.0.0.0:9464"}}).starts_with("0 "));
}
