#include "kafka_fixture.hpp"
#include "simulation/faulty_backend.hpp"

#include <csignal>

using namespace support;

namespace {

/// The moments of a transaction at which a relay can die.
enum class Moment : std::uint8_t { before_intent, after_intent, before_apply, after_apply };

/// Fails the store call at that moment, which makes the relay drop its session as a crash would.
class Trap final : public simulation::FaultyBackend {
public:
    explicit Trap(std::shared_ptr<OutboxBackend> store)
        : FaultyBackend{*store, {[] {}, [](const auto&) { return false; }}}, store_{std::move(store)} {}

    bool commit(const Fence& fence, const Change& change, const Stop& stop) override {
        const bool intends = !change.checkpoint.intent.empty();
        const bool applies = std::exchange(intended_, intends) && !intends;
        if (intends || applies) spring(intends ? Moment::before_intent : Moment::before_apply);
        const bool committed = store_->commit(fence, change, stop);
        if (intends || applies) spring(intends ? Moment::after_intent : Moment::after_apply);
        return committed;
    }

    std::optional<Loaded> load(const Lease& lease, const Stop& stop) override {
        if (stays_down && sprung > 0) throw StoreError{"switched off"};
        intended_ = false;
        return store_->load(lease, stop);
    }

    std::atomic<std::optional<Moment>> armed;
    std::atomic<int> sprung = 0;
    bool stays_down = false;

private:
    void spring(Moment now) {
        if (armed.load() != now) return;
        armed = std::nullopt;
        ++sprung;
        throw StoreError{"crash"};
    }

    std::shared_ptr<OutboxBackend> store_;
    bool intended_ = false;
};

struct NumberedFixture : KafkaFixture {
    using KafkaFixture::KafkaFixture;

    void write(int count) {
        store->commit(messages(topic, "k", numbers(sent, sent + count)));
        sent += count;
    }

    /// A last message behind the rest shows that no repeat of them is still to come.
    void expect_each_once() {
        write(1);
        REQUIRE(reader.reaches(static_cast<std::size_t>(sent)));
        CHECK(reader.firsts() == numbers(0, sent));
        CHECK(reader.records().size() == static_cast<std::size_t>(sent));
    }

    RouteOptions once{.exactly_once = true};
    int sent = 0;
};

/// Reads a transactions topic of one partition to its end. Its last transaction must have committed.
std::size_t count_kept_tokens(KafkaAdmin& admin, const std::string& topic) {
    // The latest token is never compacted away, and only its commit marker can follow it.
    const auto latest_from = admin.size(topic) - 2;
    TopicReader reader{topic, 1};
    std::size_t count = 0;
    std::int64_t offset = -1;
    REQUIRE(eventually([&] {
        reader.poll([&](const rd_kafka_message_t& token) {
            ++count;
            offset = token.offset;
        });
        return offset >= latest_from;
    }));
    return count;
}

}  // namespace

TEST_CASE_METHOD(NumberedFixture, "exactly-once: a crash at any point of a transaction repeats nothing") {
    const auto trap = std::make_shared<Trap>(store->connect());
    const Instance app{trap, kafka(), once};
    for (const auto moment : {Moment::before_intent, Moment::after_intent, Moment::before_apply, Moment::after_apply}) {
        expect_each_once();
        REQUIRE(eventually([&] {
            return app.seen->delivered >= 1 &&
                   store->connect()->read_catalog({}).readers.at(0).cursor.high_water == sent;
        }));
        const int before = trap->sprung;
        trap->armed = moment;
        write(50);
        REQUIRE(eventually([&] { return trap->sprung > before; }));
    }
    expect_each_once();
}

TEST_CASE_METHOD(NumberedFixture, "exactly-once: a stored intent that names an erased message is still settled") {
    admin.configure(topic, "max.message.bytes", "2000");
    {
        const auto trap = std::make_shared<Trap>(store->connect());
        trap->stays_down = true;
        const Instance app{trap, kafka(), once};
        store->commit({{topic, "ann", std::string(5000, 'x')}, {topic, "bob", std::string(5000, 'x')}});
        REQUIRE(app.has_dead(2));
        trap->armed = Moment::before_apply;
        store->commit({{topic, "ann", "erased"}, {topic, "bob", "kept"}, {topic, "k", std::to_string(sent++)}});
        REQUIRE(eventually([&] { return trap->sprung > 0; }));
    }
    REQUIRE(list_held(*store->connect()).size() == 2);
    CHECK(Eraser{store->connect()}.erase({.key = "ann"}, Force::yes).undelivered == 2);
    const Instance app{store->connect(), kafka(), once};
    expect_each_once();
    CHECK(app.box.held().size() == 2);
    CHECK(app.box.held({.message = {.key = "bob"}}).size() == 2);
}

TEST_CASE_METHOD(NumberedFixture, "exactly-once: a token outlasts retention and compaction while its relay is off") {
    const KafkaOptions options{.brokers = brokers(),
                               .transactions_topic = admin.create_topic({{"cleanup.policy", "compact"},
                                                                         {"retention.ms", "1"},
                                                                         {"delete.retention.ms", "1"},
                                                                         {"segment.ms", "100"},
                                                                         {"min.cleanable.dirty.ratio", "0.01"}},
                                                                        1)};
    const auto publisher = std::make_shared<KafkaPublisher>(options);
    {
        const auto trap = std::make_shared<Trap>(store->connect());
        trap->stays_down = true;
        trap->armed = Moment::before_apply;
        write(50);
        const Instance app{trap, publisher, once};
        REQUIRE(eventually([&] { return trap->sprung > 0; }));
    }
    const auto neighbour_store = same_kind_as(*store);
    const Instance neighbour{neighbour_store->connect(), publisher, once};
    const auto other_topic = admin.create_topic();
    std::size_t tokens = 1;
    const auto compacted = [&] {
        neighbour_store->commit(messages(other_topic, "k", {"x"}));
        REQUIRE(eventually([&] { return neighbour.seen->delivered == tokens; }));
        ++tokens;
        return tokens > 10 && count_kept_tokens(admin, options.transactions_topic) < tokens / 2;
    };
    REQUIRE(eventually(compacted, 90s));
    const Instance app{store->connect(), publisher, once};
    expect_each_once();
}

TEST_CASE_METHOD(NumberedFixture, "exactly-once: a transactions topic that would forget is refused") {
    const KafkaOptions options{.brokers = brokers(), .transactions_topic = admin.create_topic()};
    const Instance app{store->connect(), std::make_shared<KafkaPublisher>(options), once};
    CHECK(app.complains_of("cleanup.policy=compact"));
    Outbox box{store->connect()};
    CHECK_THROWS_WITH(box.add_route("x", std::make_shared<RecordingPublisher>(), once),
                      ContainsSubstring("exactly_once"));
}

TEST_CASE_METHOD(NumberedFixture, "exactly-once: a commit that arrives during the next transaction repeats nothing",
                 "[proxied]") {
    constexpr char produce = 0;
    constexpr char end_transaction = 26;
    std::atomic<bool> armed = false;
    std::atomic<int> produces_left = 0;
    ProxiedBroker broker{[&](std::string_view bytes) {
        const auto asks = [&](char api) { return bytes.size() > 8 && bytes[4] == 0 && bytes[5] == api; };
        if (asks(produce) && --produces_left == 0) broker.proxy.release();
        return asks(end_transaction) && armed.exchange(false);
    }};
    // Small batches, so that the late commit falls between two of them.
    const Instance app{store->connect(), kafka({{"batch.num.messages", "10"}}, broker.address), once};
    expect_each_once();
    armed = true;
    expect_each_once();
    REQUIRE(broker.proxy.held() > 0);
    REQUIRE(eventually([&] { return app.seen->delivered == 2; }));
    produces_left = 5;
    write(3000);
    expect_each_once();
    CHECK(broker.proxy.held() == 0);
}

TEST_CASE_METHOD(NumberedFixture, "exactly-once: a transactions topic that is deleted is made again, compacted") {
    const KafkaOptions options{.brokers = brokers(), .transactions_topic = unique_name()};
    const Instance app{store->connect(), std::make_shared<KafkaPublisher>(options), once};
    expect_each_once();
    REQUIRE(eventually([&] { return app.seen->delivered == 1; }));
    CHECK(admin.setting(options.transactions_topic, "segment.bytes") == admin.setting(topic, "segment.bytes"));
    admin.delete_topic(options.transactions_topic);
    expect_each_once();
    CHECK(admin.setting(options.transactions_topic, "cleanup.policy") == "compact");

    // Other topics are still created on request.
    const auto fresh = unique_name();
    store->commit({{fresh, "k", "0"}});
    CHECK(eventually([&] { return app.seen->delivered == 3; }));
}

TEST_CASE_METHOD(NumberedFixture,
                 "exactly-once: the broker's reason for not creating the transactions topic is shown") {
    const auto name = unique_name();
    admin.create_topic({}, 1, name + ".x");
    const KafkaOptions options{.brokers = brokers(), .transactions_topic = name + "_x"};
    const Instance app{store->connect(), std::make_shared<KafkaPublisher>(options), once};
    CHECK(app.complains_of("collides"));
}

TEST_CASE("exactly-once: settings that its producer cannot have are refused before the start") {
    const auto publisher = kafka({{"socket.timeout.ms", "60000"}});
    CHECK_NOTHROW(Route{"r", publisher}.validate());
    CHECK_THROWS_WITH((Route{"r", publisher, {.exactly_once = true}}.validate()),
                      ContainsSubstring("socket.timeout.ms"));
}

TEST_CASE("exactly-once: dead messages, their replay, and bad topics repeat nothing") {
    NumberedFixture f{KafkaSettings{{"max.message.bytes", "50000"}}};
    const Strings bad{unique_name(), f.admin.create_topic()};
    f.admin.forbid(bad[1], RD_KAFKA_ACL_OPERATION_WRITE, true);
    f.write(500);
    for (const auto& each : bad) f.store->commit(messages(each, "k", numbers(0, 20)));
    const auto large = "500" + std::string(60'000, ' ');
    f.store->commit({{f.topic, "big", "before"}, {f.topic, "big", large}, {f.topic, "big", "after"}});
    f.write(500);
    const Instance app{f.store->connect(), kafka({{"allow.auto.create.topics", "false"}}), f.once};
    REQUIRE(f.reader.reaches(1001));
    REQUIRE(app.has_dead(1));

    f.admin.configure(f.topic, "max.message.bytes", "100000");
    f.admin.create_topic({}, 12, bad[0]);
    f.admin.forbid(bad[1], RD_KAFKA_ACL_OPERATION_WRITE, false);
    app.box.dead_letters().replay({});
    REQUIRE(app.recovers());
    REQUIRE(f.reader.reaches(1003));
    CHECK(f.reader.firsts("big") == Strings{"before", large, "after"});
    CHECK(f.reader.firsts("k") == numbers(0, 1000));
    CHECK(f.reader.records().size() == 1003);
    for (const auto& each : bad) {
        TopicReader late{each};
        REQUIRE(late.reaches(20));
        CHECK(late.firsts() == numbers(0, 20));
        CHECK(late.records().size() == 20);
    }
}

TEST_CASE_METHOD(NumberedFixture, "exactly-once: switching it on and off loses nothing, even with an intent pending") {
    for (const bool on : {false, true, false, true}) {
        write(200);
        const Instance app{store->connect(), kafka(), {.exactly_once = on}};
        write(200);
    }
    {
        const auto trap = std::make_shared<Trap>(store->connect());
        trap->stays_down = true;
        trap->armed = Moment::after_intent;
        write(200);
        const Instance app{trap, kafka({{"transaction.timeout.ms", "8000"}}), once};
        REQUIRE(eventually([&] { return trap->sprung > 0; }));
    }
    const Instance app{store->connect(), kafka()};
    REQUIRE(reader.reaches(static_cast<std::size_t>(sent)));
    CHECK(reader.firsts() == numbers(0, sent));
}

TEST_CASE_METHOD(NumberedFixture,
                 "kafka: a relay frozen past its lease wakes to find its writes refused, and stops sending", "[slow]") {
    const bool exactly_once = GENERATE(false, true);
    Strings command{"outboxctl", "relay"};
    if (exactly_once) command.emplace_back("--exactly-once");
    const Process frozen{command, environment_of(*store)};
    write(1);
    REQUIRE(reader.reaches(1));
    write(100'000);
    REQUIRE(eventually([&] { return admin.size(topic) > 100; }));
    frozen.signal(SIGSTOP);

    const Process successor{command, environment_of(*store)};
    // On a busy machine the first may have sent everything before it was frozen.
    REQUIRE(says(successor, "runs here"));
    const auto stored = [backend = store->connect()] { return backend->read_catalog({}).readers.at(0); };
    REQUIRE(eventually([&] { return stored().cursor == Cursor{sent}; }, 60s));
    const auto before = stored();
    const auto records_before = admin.size(topic);
    frozen.signal(SIGCONT);
    REQUIRE(eventually([&] { return frozen.output().find("lost its lease") != std::string::npos; }));
    CHECK(stored().cursor == before.cursor);
    CHECK(stored().owner == before.owner);
    // At most what it had already handed to its producer.
    CHECK(admin.size(topic) - records_before <= static_cast<std::int64_t>(RelayOptions{}.in_flight_bytes / 256));
    if (exactly_once) return expect_each_once();
    REQUIRE(reader.reaches(static_cast<std::size_t>(sent)));
    CHECK(reader.firsts() == numbers(0, sent));
}
