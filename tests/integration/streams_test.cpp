#include "streams_fixture.hpp"
#include "support/proxy.hpp"

#include <outbox/redis.hpp>
#include <outbox/testing/manual_clock.hpp>

#include <future>

using namespace support;

namespace {

/// A consumer whose time stands still unless the test moves it.
struct StillStreamsFixture : StreamsFixture {
    StillStreamsFixture() {
        options.streams.push_back(markers);
        options.claim_interval = 1min;
        options.observer = seen;
        options.clock = clock;
        handlers->on(markers, [this](const Event&) { ++markers_handled; });
    }

    /// Returns once the consumer has done all that is due by its clock. The read that gets the first marker may have
    /// begun earlier, but the read of the second cannot have.
    void let_pass(Duration time) {
        clock->advance(time);
        for (int i = 0; i < 2; ++i) {
            const int before = markers_handled;
            redis({"XADD", markers, "*", "payload", ""});
            REQUIRE(eventually([&] { return markers_handled > before; }));
        }
    }

    /// The stream's length after the consumer's next trim.
    [[nodiscard]] std::string trimmed_length() {
        let_pass(options.claim_interval);
        return redis({"XLEN", stream});
    }

    std::string markers = unique_name();
    std::atomic<int> markers_handled = 0;
    std::shared_ptr<ManualClock> clock = std::make_shared<ManualClock>();
};

}  // namespace

TEST_CASE_METHOD(StreamsFixture,
                 "streams: messages pass from either store to handlers byte for byte, on any deployment") {
    const auto [kind, deployment] = GENERATE(std::pair{"postgres", "redis"}, std::pair{"redis", "redis-cluster"},
                                             std::pair{"memory", "redis-sentinel"}, std::pair{"memory", "redis-tls"});
    const auto store = make_store(kind);
    server = RedisStore::shared(deployment)->options;
    options.streams = {stream, stream + ":{a}", stream + ":b"};
    auto sent = awkward_messages(stream);
    sent.push_back({"mapped", "k", "x", {{"key", "1"}, {"type", "T"}, {"payload", std::nullopt}, {"payload", "2"}}});
    sent.push_back({"other", "k", "y"});
    std::mutex mutex;
    std::map<Uuid, Message> received;
    handlers->on("*", [&](const Event& event) {
        const std::scoped_lock lock{mutex};
        received.emplace(event.id, event.message());
        journal.note("");
    });
    const auto consumer = consume();
    const StreamPublisherOptions mapping{.streams = {{"mapped", options.streams[1]}, {"other", options.streams[2]}}};
    const Instance app{store->connect(), std::make_shared<RedisStreamPublisher>(server, mapping)};
    const auto ids = store->commit(sent);
    REQUIRE(journal.await(sent.size()).size() == sent.size());
    for (std::size_t i = 0; i < sent.size(); ++i) CHECK(received[ids[i]] == sent[i]);
}

TEST_CASE_METHOD(StreamsFixture,
                 "streams: a key of the wrong type parks its topic alone, and an outage costs no attempts") {
    Proxy proxy{Server::shared("redis").port()};
    const auto good = unique_name();
    redis({"SET", stream, "in the way"});
    const auto store = make_store("memory");
    const auto publisher = std::make_shared<RedisStreamPublisher>(
        RedisOptions{.url = redis_url(proxy.port()), .connect_timeout = 3s, .timeout = 3s});
    const Instance app{store->connect(), publisher, {.max_attempts = 1}};
    store->commit(messages(stream, "k", numbers(0, 50)));
    store->commit(messages(good, "k", {"1"}));
    CHECK(app.complains_of("WRONGTYPE"));
    CHECK(publisher->examine(std::array{stream, good}).size() == 1);
    CHECK(eventually([&] { return redis({"XLEN", good}) != "0"; }));
    proxy.black_hole(true);
    store->commit(messages(good, "k", {"2"}));
    CHECK(app.complains_of("unavailable"));
    redis({"DEL", stream});
    proxy.cut();
    proxy.black_hole(false);
    handlers->on(stream, journal.handler());
    const auto consumer = consume();
    auto firsts = journal.await(50);
    firsts.resize(50);
    CHECK(firsts == numbers(0, 50));
    CHECK(app.recovers());
    CHECK(app.seen->dead == 0);
}

TEST_CASE("streams: a server that could lose entries is refused unless that is waived") {
    const Server unsafe{"redis", {"appendonly no"}};
    const RedisOptions server{.url = redis_url(unsafe.port())};
    CHECK_THROWS_AS(RedisStreamPublisher{server}.add({"t"}), DurabilityError);
    CHECK_NOTHROW(RedisStreamPublisher{server, {.waive = {"appendonly"}}}.add({"t"}));
}

TEST_CASE_METHOD(StreamsFixture,
                 "streams: other programs' entries are read by the fields named, and a malformed one is poison alone") {
    options.fields = {.body = "data", .type = "event"};
    handlers->on("*", "Paid", [&](const Event& event) {
        journal.note(util::cat(event.payload.value(), event.header("id").value(), " ", event.id.text()));
    });
    redis({"XADD", stream, "1-1", "id", "7", "type", "theirs", "event", "Paid", "data", "a"});
    redis({"XADD", stream, "1-2", "data", "b", "data", "c"});
    redis({"XADD", stream, "1-3", "outbox.id", "not an id"});
    redis({"XADD", stream, "1-4", "id", "7", "event", "Paid", "data", "a"});
    const auto consumer = consume();
    auto lines = journal.await(2);
    REQUIRE(lines.size() == 2);
    CHECK(lines[0].starts_with("a7 "));
    CHECK(lines[0] != lines[1]);
    REQUIRE(eventually([&] { return consumer->poison().size() == 2; }));
    CHECK(consumer->poison()[0].reason == "it is malformed: it has the field \"data\" twice");
    CHECK(consumer->poison()[0].message.headers.size() == 2);

    options.group = "again";
    const auto other = consume();
    lines = journal.await(4);
    CHECK(std::set(lines.begin(), lines.end()).size() == 2);
}

TEST_CASE_METHOD(StreamsFixture,
                 "streams: a key keeps its order through retries, and poison can be listed, replayed and discarded") {
    options.max_attempts = 3;
    options.poison_consumer = "morgue";
    std::atomic<int> failures = 0;
    std::atomic<bool> mended = false;
    handlers->on("*", [&](const Event& event) {
        if (event.payload == "flaky" && ++failures < 3) throw std::runtime_error{"not yet"};
        if (event.payload == "bad" && !mended) throw std::runtime_error{"never \xff"};
        if (event.payload == "worse") throw Reject{"no"};
        journal.note(event.payload.value());
    });
    const auto consumer = consume();
    add("k", {"1", "flaky", "2", "bad", "3", "worse", "4"});
    CHECK(journal.await(5) == Strings{"1", "flaky", "2", "3", "4"});
    REQUIRE(eventually([&] { return consumer->poison().size() == 2; }));
    const auto poison = consumer->poison();
    CHECK(poison[0].message == Message{stream, "k", "bad"});
    CHECK(poison[0].attempts == 3);
    CHECK(poison[0].reason == "never \\xff");
    CHECK_THAT(redis({"XPENDING", stream, "g"}), ContainsSubstring("morgue 2"));
    CHECK(eventually([&] { return consumer->health().status == Health::Status::degraded; }));

    mended = true;
    CHECK(consumer->replay(stream, poison[0].entry));
    CHECK(consumer->discard(stream, poison[1].entry));
    CHECK_FALSE(consumer->discard(stream, poison[1].entry));
    CHECK(journal.await(6).back() == "bad");
    CHECK(nothing_pending());
    CHECK(eventually([&] { return consumer->health().status == Health::Status::up; }));
    CHECK(consumer->counts().retried == 4);
}

TEST_CASE_METHOD(StreamsFixture,
                 "streams: a dead consumer's entries are claimed, unless too old or delivered too often") {
    options.max_age = 1h;
    options.claim_after = 200ms;
    handlers->on("*", journal.handler());
    redis({"XADD", stream, "1-1", "payload", "ancient"});
    const auto worn = redis({"XADD", stream, "*", "payload", "worn"});
    add("k", {"1", "2"});
    redis({"XGROUP", "CREATE", stream, "g", "0"});
    redis({"XREADGROUP", "GROUP", "g", "dead", "STREAMS", stream, ">"});
    redis({"XCLAIM", stream, "g", "dead", "0", worn, "RETRYCOUNT", "11"});
    const auto consumer = consume();
    CHECK(journal.await(2) == Strings{"1", "2"});
    REQUIRE(eventually([&] { return consumer->poison().size() == 2; }));
    CHECK(consumer->replay(stream, "1-1"));
    CHECK(journal.await(3).back() == "ancient");
}

TEST_CASE_METHOD(StreamsFixture, "streams: a live consumer keeps a slow entry, and hands over the rest when it stops") {
    options.claim_interval = 100ms;
    options.claim_after = 5s;
    std::atomic<bool> blocked = true;
    handlers->on("*", [&](const Event& event) {
        journal.note(event.payload.value());
        eventually([&] { return !blocked; });
    });
    add("k", {"1", "2", "3"});
    const auto first = consume();
    REQUIRE(journal.await(1).size() == 1);
    const auto second = consume("two");
    CHECK(journal.await(2, 7s) == Strings{"1"});
    auto stopped = std::async(std::launch::async, [&] { return first->stop(1min); });
    CHECK(stopped.wait_for(300ms) == std::future_status::timeout);
    blocked = false;
    CHECK(stopped.get());
    CHECK(journal.await(3) == Strings{"1", "2", "3"});
    CHECK(nothing_pending());
}

TEST_CASE_METHOD(StreamsFixture, "streams: a deleted stream is rebuilt and trimmed entries are counted, with no spin") {
    // On a server of its own, every read is this consumer's.
    const Server own{"redis"};
    server.url = redis_url(own.port());
    redis = RedisSession{own.port()};
    handlers->on("*", [&](const Event& event) {
        if (event.payload == "held") throw Later{20ms};
        journal.note(event.payload.value());
    });
    const auto consumer = consume();
    // A stream that is made again within the millisecond gives out the same ids again, so these get older ones.
    redis({"XADD", stream, "1-1", "key", "k", "payload", "held"});
    redis({"XADD", stream, "1-2", "key", "k", "payload", "behind"});
    REQUIRE(eventually([&] { return redis({"XPENDING", stream, "g"}).starts_with("2"); }));
    const bool deleted = GENERATE(false, true);
    redis(deleted ? RedisWords{"DEL", stream} : RedisWords{"XTRIM", stream, "MAXLEN", "0"});
    add("k", {"after"});
    CHECK(journal.await(1) == Strings{"after"});
    CHECK(eventually([&] { return consumer->counts().lost >= 2; }));
    CHECK(consumer->counts().lost == 2);
    CHECK(consumer->counts().rebuilt == (deleted ? 1U : 0U));
    CHECK(nothing_pending());
    CHECK(eventually([&] { return consumer->health().status == Health::Status::up; }));
    CHECK(seen->logged("trimmed or deleted while pending"));

    CHECK(eventually([&] { return redis({"INFO", "clients"}).find("\nblocked_clients:1\r") != std::string::npos; }));
    const auto reads = [&] {
        const std::string label = "cmdstat_xreadgroup:calls=";
        const auto info = redis({"INFO", "commandstats"});
        return std::stoi(info.substr(info.find(label) + label.size()));
    };
    // A read blocks until the next claim, and may be followed by a short one or two.
    CHECK(timed([&] {
              const int before = reads();
              REQUIRE(eventually([&] { return reads() >= before + 20; }));
          }) >= 4 * options.claim_interval);
}

TEST_CASE_METHOD(StillStreamsFixture, "streams: trimming spares what is unread, unacknowledged or another program's") {
    options.retention = 0s;
    handlers->on(stream, journal.handler());
    redis({"XGROUP", "CREATE", stream, "slow", "0", "MKSTREAM"});
    redis({"XADD", stream, "*", "key", "k", "payload", "theirs"});
    add("k", numbers(0, 4));
    const auto consumer = consume();
    REQUIRE(journal.await(5).size() == 5);
    REQUIRE(nothing_pending());
    CHECK(trimmed_length() == "5");
    redis({"XREADGROUP", "GROUP", "slow", "c", "COUNT", "2", "NOACK", "STREAMS", stream, ">"});
    redis({"XREADGROUP", "GROUP", "slow", "c", "COUNT", "1", "STREAMS", stream, ">"});
    redis({"XREADGROUP", "GROUP", "slow", "c", "NOACK", "STREAMS", stream, ">"});
    CHECK(eventually([&] { return trimmed_length() == "2"; }));
    CHECK(trimmed_length() == "2");
    redis({"XGROUP", "DESTROY", stream, "slow"});
    CHECK(eventually([&] { return trimmed_length() == "1"; }));
    CHECK(trimmed_length() == "1");
    CHECK(eventually([&] { return consumer->counts().trimmed == 4; }));
}

TEST_CASE_METHOD(StillStreamsFixture,
                 "streams: the longest retention holds while its consumer is down, until it is lowered") {
    handlers->on(stream, journal.handler());
    const auto longest = GENERATE(std::optional<Duration>{1h}, std::optional<Duration>{});
    options.retention = longest;
    consume("keeper")->stop();
    add("k", {"1", "2"});
    options.retention = 0s;
    const auto hasty = consume();
    REQUIRE(journal.await(2).size() == 2);
    REQUIRE(nothing_pending());
    CHECK(trimmed_length() == "2");
    const RedisStreamPublisher publisher{server};
    CHECK(publisher.retention(stream) == longest.value_or(RedisStreamPublisher::forever));
    publisher.set_retention(stream, 0s);
    CHECK(eventually([&] { return trimmed_length() == "0"; }));
}

TEST_CASE_METHOD(StillStreamsFixture,
                 "streams: the default retention is not stored, and does not shorten one that is") {
    const RedisStreamPublisher publisher{server};
    consume()->stop();
    CHECK(publisher.retention(stream) == std::nullopt);

    publisher.set_retention(stream, RedisStreamPublisher::forever);
    handlers->on(stream, journal.handler());
    redis({"XADD", stream, "1-1", "outbox.id", Uuid::generate().text()});
    const auto consumer = consume();
    REQUIRE(journal.await(1).size() == 1);
    REQUIRE(nothing_pending());
    CHECK(trimmed_length() == "1");
    publisher.set_retention(stream, std::nullopt);
    CHECK(eventually([&] { return trimmed_length() == "0"; }));
    CHECK_THROWS_AS(publisher.set_retention(stream, -1s), ConfigError);

    CHECK(StreamConsumerOptions{.retention = 24h}.retention.is_explicit());
    CHECK(StreamConsumerOptions{.retention = std::nullopt}.retention == std::nullopt);
    CHECK(StreamConsumerOptions{.retention = {}}.retention == std::nullopt);
    options.retention.reset();
    CHECK(options.retention.is_explicit());
}

TEST_CASE_METHOD(StreamsFixture, "streams: outboxctl shows and sets a stream's retention") {
    const auto tool = [&](Strings arguments) {
        arguments.insert(arguments.begin(), {"outboxctl", "retention", "--stream", stream});
        return run(arguments, {{"OUTBOX_STREAMS_URL", server.url}});
    };
    options.retention = std::nullopt;
    consume()->stop();
    CHECK_THAT(tool({}), ContainsSubstring("forever"));
    CHECK_THAT(tool({"--set", "2h"}), ContainsSubstring("2h"));
    CHECK(RedisStreamPublisher{server}.retention(stream) == 2h);
    tool({"--set", "forever"});
    CHECK(RedisStreamPublisher{server}.retention(stream) == RedisStreamPublisher::forever);
    CHECK_THROWS_WITH(tool({"--set", "soon"}), ContainsSubstring("--set"));
    CHECK_THROWS_WITH(tool({"--publisher", "streams:other"}), ContainsSubstring("streams:other"));
    tool({"--set", "none"});
    CHECK(RedisStreamPublisher{server}.retention(stream) == std::nullopt);
}

TEST_CASE_METHOD(StreamsFixture, "streams: cut connections lose nothing and reorder nothing") {
    Proxy proxy{Server::shared("redis").port()};
    add("k", numbers(0, 200));
    server.url = redis_url(proxy.port());
    options.batch_size = 7;
    handlers->on("*", [&](const Event& event) {
        journal.note(event.payload.value());
        if (event.payload->ends_with("13")) proxy.cut();
        std::this_thread::sleep_for(1ms);
    });
    options.in_flight_bytes = 4096;
    const auto consumer = consume();
    CHECK(journal.await(200) == numbers(0, 200));
    CHECK(nothing_pending());
}

TEST_CASE_METHOD(StreamsFixture,
                 "streams: an entry that crashes its consumers becomes poison, and those beside it do not") {
    options.max_attempts = 4;
    add("k", {"before", "crashes", "after"});
    // A consumer that is cut off while its handler runs leaves Redis just as one that crashed does.
    Proxy proxy{Server::shared("redis").port()};
    server = {.url = redis_url(proxy.port()), .connect_timeout = 3s, .timeout = 3s};
    std::atomic<int> crashes = 0;
    handlers->on("*", [&](const Event& event) {
        if (event.payload != "crashes") return journal.note(event.payload.value());
        proxy.black_hole(true);
        proxy.cut();
        ++crashes;
        eventually([&] { return event.stop.stop_requested(); });
    });
    for (int round = 1; round <= 4; ++round) {
        const auto consumer = consume();
        REQUIRE(eventually([&] { return crashes == round; }));
        REQUIRE(eventually([&] { return consumer->stop(10ms); }));
        proxy.cut();
        proxy.black_hole(false);
    }
    const auto consumer = consume();
    CHECK(eventually([&] { return journal.lines().back() == "after"; }));
    REQUIRE(consumer->poison().size() == 1);
    CHECK(consumer->poison()[0].message.payload == "crashes");
}

TEST_CASE_METHOD(StreamsFixture,
                 "streams: a full Redis still drains, and a stream of the wrong type holds only itself") {
    const Server own{"redis"};
    server.url = redis_url(own.port());
    RedisSession admin{own.port()};
    options.streams.emplace_back("broken");
    handlers->on("*", journal.handler());
    consume()->stop();
    add("k", {"1"});
    admin({"CONFIG", "SET", "maxmemory", "1"});
    const auto consumer = consume();
    CHECK(journal.await(1) == Strings{"1"});
    admin({"CONFIG", "SET", "maxmemory", "0"});
    admin({"SET", "broken", "text"});
    CHECK(eventually([&] {
        return util::join(consumer->health().reasons).find("\"broken\": Redis: WRONGTYPE") != std::string::npos;
    }));
    add("k", {"2"});
    CHECK(journal.await(2) == Strings{"1", "2"});
}

TEST_CASE_METHOD(StillStreamsFixture, "streams: a back-off waits for the consumer's clock, and holds only its key") {
    options.backoff = {.first = 10s, .jitter = 0};
    std::atomic<int> tries = 0;
    handlers->on(stream, [&](const Event& event) {
        if (event.payload == "flaky" && ++tries < 3) throw std::runtime_error{"not yet"};
        journal.note(event.payload.value());
    });
    const auto consumer = consume();
    add("k", {"flaky", "behind"});
    add("other", {"free"});
    REQUIRE(journal.await(1) == Strings{"free"});
    for (const int failures : {1, 2}) {
        REQUIRE(eventually([&] { return std::cmp_equal(consumer->counts().retried, failures); }));
        // The failure is counted just before the back-off is timed.
        let_pass(0s);
        let_pass(failures * 10s - 1us);
        CHECK(tries == failures);
        CHECK(journal.lines() == Strings{"free"});
        clock->advance(1us);
    }
    CHECK(journal.await(3) == Strings{"free", "flaky", "behind"});
}

TEST_CASE_METHOD(StillStreamsFixture,
                 "streams: an outage of the handlers opens the breaker, costs no attempts and heals by itself") {
    options.max_attempts = 1;
    options.breaker = std::make_shared<CircuitBreaker>(BreakerOptions{.minimum = 3, .open_time = 1h});
    const auto sent = numbers(0, 20);
    std::atomic<bool> down = true;
    std::atomic<int> failures = 0;
    handlers->on(stream, [&](const Event& event) {
        if (!down) return journal.note(event.payload.value());
        ++failures;
        throw Unavailable{"the database is down"};
    });
    add("k", sent);
    const auto consumer = consume();
    REQUIRE(eventually([&] { return clock->advance(100ms), seen->opened == 1; }));
    CHECK(failures == 3);
    CHECK_THAT(util::join(consumer->health().reasons), ContainsSubstring("group g: breaker open"));
    CHECK(seen->logged("the database is down"));

    // Each claim shows that the consumer has had a chance to send.
    const auto claims_again = [&] {
        const auto id = redis({"XADD", markers, "*", "payload", ""});
        redis({"XREADGROUP", "GROUP", "g", "gone", "STREAMS", markers, ">"});
        redis({"XCLAIM", markers, "g", "gone", "0", id, "TIME", "1", "JUSTID"});
        clock->advance(options.claim_interval);
        return eventually([&] { return redis({"XPENDING", markers, "g", "-", "+", "1", "gone"}).empty(); });
    };
    REQUIRE((claims_again() && claims_again()));
    CHECK(failures == 3);
    CHECK(markers_handled == 0);
    clock->advance(1h);
    REQUIRE(eventually([&] { return seen->opened == 2; }));
    CHECK(failures == 4);

    down = false;
    clock->advance(1h);
    CHECK(journal.await(sent.size()) == sent);
    CHECK(eventually([&] { return options.breaker->state() == BreakerState::closed; }));
    CHECK(eventually([&] { return consumer->health().status == Health::Status::up; }));
    CHECK(nothing_pending());
    CHECK(consumer->counts().retried + consumer->counts().poisoned == 0);
    CHECK(seen->retried + seen->dead == 0);
}

TEST_CASE_METHOD(StreamsFixture,
                 "streams: the observer hears of deliveries, retries and poison under the group's name") {
    struct Listener final : Observer {
        void on_delivered(const Reader& reader, std::size_t count) override {
            if (reader.route == "g") delivered += count;
        }
        void on_latencies(const Reader&, std::span<const Duration> all) override {
            for (const auto latency : all) latencies.note(latency >= 1h ? "old" : "new");
        }
        void on_retry(const Reader& reader, const Entry& entry, std::string_view reason) override {
            failures.note(util::cat(reader.route, " retries ", entry.payload.value(), ": ", reason));
        }
        void on_dead(const Reader& reader, const Entry& entry, std::string_view reason) override {
            failures.note(util::cat(reader.route, " gives up ", entry.payload.value_or(entry.topic), ": ", reason));
        }

        std::atomic<std::size_t> delivered = 0;
        Journal latencies;
        Journal failures;
    };
    const auto heard = std::make_shared<Listener>();
    options.observer = heard;
    options.max_attempts = 2;
    handlers->on("*", [](const Event& event) {
        if (event.payload == "bad") throw std::runtime_error{"failed"};
        if (event.payload == "worse") throw Reject{"rejected"};
    });
    redis({"XADD", stream, "1-1", "key", "k", "payload", "from 1970"});
    redis({"XADD", stream, "1-2", "payload", "a", "payload", "b"});
    add("k", {"bad", "worse", "good"});
    const auto consumer = consume();
    REQUIRE(eventually([&] { return heard->delivered == 2; }));
    CHECK(heard->latencies.lines() == Strings{"old", "new"});
    CHECK(heard->failures.lines() ==
          Strings{"g gives up " + stream + ": it is malformed: it has the field \"payload\" twice",
                  "g retries bad: failed", "g gives up bad: failed", "g gives up worse: rejected"});
    CHECK(eventually([&] { return consumer->poison().size() == 3; }));
}

TEST_CASE_METHOD(StillStreamsFixture, "streams: a topic waits for its handler, whose first rejection is poison") {
    const auto consumer = consume();
    add("k", {"bad", "good"});
    REQUIRE(eventually([&] { return seen->parked == 1; }));
    handlers->on(stream, [&](const Event& event) {
        if (event.payload == "bad") throw Reject{"no"};
        journal.note(event.payload.value());
    });
    REQUIRE(eventually([&] { return clock->advance(1s), !journal.lines().empty(); }));
    CHECK(eventually([&] { return consumer->poison().size() == 1; }));
    CHECK(seen->retried == 0);
    CHECK(seen->parked == 0);
}

TEST_CASE_METHOD(StillStreamsFixture,
                 "streams: a breaker closes even if fewer entries are left than it wants as probes") {
    options.breaker = std::make_shared<CircuitBreaker>(BreakerOptions{.probes = 3});
    options.breaker->force_open();
    handlers->on(stream, journal.handler());
    const auto consumer = consume();
    add("k", {"only"});
    options.breaker->release();
    CHECK(eventually([&] { return clock->advance(100ms), options.breaker->state() == BreakerState::closed; }));
    CHECK(journal.lines() == Strings{"only"});
}
