// Upgrades from the last release, with that release's own outboxctl.

#include "kafka_fixture.hpp"

#include <csignal>
#include <future>
#include <set>

using namespace support;

namespace {

/// A schema that the release made for an owner who is no superuser, and a role for each job that the release granted.
struct ReleasedSchemaFixture {
    ReleasedSchemaFixture() {
        admin("CREATE SCHEMA @ AUTHORIZATION " + role("owner"));
        run({released, "migrate"}, as("owner"));
        admin(print(released, {"--from", "1", "--writer", role("writer"), "--relay", role("relay"), "--operator",
                               role("operator")}));
    }

    std::string role(const std::string& job) {
        auto name = store.options.schema + "_" + job;
        if (!urls.contains(job)) urls[job] = store.add_role(name);
        return name;
    }

    [[nodiscard]] Environment as(const std::string& job) const {
        return {{"OUTBOX_POSTGRES_URL", urls.at(job)}, {"OUTBOX_POSTGRES_SCHEMA", store.options.schema}};
    }

    [[nodiscard]] std::shared_ptr<OutboxBackend> connect(const std::string& job) const {
        return std::make_shared<PostgresBackend>(PostgresOptions{.url = urls.at(job), .schema = store.options.schema});
    }

    [[nodiscard]] std::string print(const std::string& tool, const Strings& arguments) const {
        Strings command{tool, "migrate", "--print"};
        command.insert(command.end(), arguments.begin(), arguments.end());
        return run(command, store.environment());
    }

    const std::string released = variable("OUTBOX_RELEASED_TOOL");
    PostgresStore store{variable("OUTBOX_POSTGRES_URL"), false};
    Sql admin = store.session();
    std::map<std::string, std::string> urls;
};

}  // namespace

TEST_CASE_METHOD(
    ReleasedSchemaFixture,
    "upgrade: the schema migrates under the release's writers and relay, which can then be rolled back to") {
    const auto topic = KafkaAdmin{}.create_topic();
    TopicReader reader{topic};
    std::optional<Process> relay;
    const auto deploy = [&](const std::string& tool) {
        if (relay) {
            relay->signal(SIGTERM);
            CHECK(relay->wait() == 0);
            CHECK_THAT(relay->output(), !ContainsSubstring("denied") && !ContainsSubstring("failed over"));
        }
        REQUIRE(starts(relay.emplace(Strings{tool, "relay"}, as("relay"))));
    };
    deploy(released);

    // Neither a backup nor a writer that stays open is waited for.
    auto backup = store.session();
    backup("BEGIN ISOLATION LEVEL REPEATABLE READ; LOCK @.state, @.log, @.readers, @.scheduled IN ACCESS SHARE MODE");
    Sql open{urls.at("writer"), store.options.schema};
    open("BEGIN ISOLATION LEVEL REPEATABLE READ");
    open.enqueue(topic, "open", "0");
    std::atomic<int> written = 0;
    const auto write = [&](const std::stop_token& stop, const std::string& key) {
        Sql writer{urls.at("writer"), store.options.schema};
        writer("SET lock_timeout = '500ms'");
        int count = 0;
        for (; !stop.stop_requested(); ++written) {
            writer.enqueue(topic, key, std::to_string(count++));
            writer("SELECT pg_sleep(0.002)");
        }
        return count;
    };
    std::map<std::string, std::future<int>> writers;
    // Declared after the writers, so that it stops them if a check throws.
    std::jthread stopper{[] {}};
    for (const auto* key : {"a", "b"})
        writers[key] = std::async(std::launch::async, write, stopper.get_stop_token(), key);
    const auto flows = [&] { return reader.reaches(static_cast<std::size_t>(written) + 50); };
    REQUIRE(flows());

    const auto timeline = admin("SELECT @.timeline()");
    run({"outboxctl", "migrate"}, as("owner"));
    CHECK(admin("SELECT version || ' ' || oldest_release::text FROM @.state") == "2 {0,1,0}");
    CHECK(admin("SELECT @.timeline()") == timeline);
    open.enqueue(topic, "open", "1");
    open("COMMIT");
    REQUIRE(flows());
    for (const auto& tool : {std::string{"outboxctl"}, released}) {
        deploy(tool);
        REQUIRE(flows());
    }

    stopper.request_stop();
    std::map<std::string, int> counts{{"open", 2}};
    for (auto& [key, writer] : writers) counts[key] = writer.get();
    REQUIRE(reader.reaches(static_cast<std::size_t>(written + 2)));
    for (const auto& [key, count] : counts) CHECK(reader.firsts(key) == numbers(0, count));
}

TEST_CASE_METHOD(ReleasedSchemaFixture, "upgrade: the printed migration narrows and extends the release's roles") {
    CHECK_THROWS_WITH(connect("relay")->prepare({}), ContainsSubstring("run `outboxctl migrate` as its owner"));
    run({"psql", "--quiet", "--single-transaction", "--set=ON_ERROR_STOP=1", "--file=-", store.options.url}, {},
        print("outboxctl", {"--from", "1"}));

    Sql writer{urls.at("writer"), store.options.schema};
    CHECK_THROWS_WITH(writer("INSERT INTO @.log (position, id, topic) VALUES (1000000, gen_random_uuid(), 't')"),
                      ContainsSubstring("permission denied"));
    CHECK_THROWS_WITH(writer("SELECT FROM @.retentions"), ContainsSubstring("permission denied"));
    writer(
        "SELECT @.enqueue_text('t', 'k', 'x', dedup_key => 'd'), @.enqueue_text('t', 'k', 'x', delay => '0'),"
        "@.receive('h', 'id')");
    for (const auto* job : {"relay", "operator", "owner"}) {
        INFO(job);
        const auto backend = connect(job);
        CHECK(backend->set_retentions(backend->read_catalog({}), {.log = 1h}, {}));
    }
    CHECK(connect("relay")->promote({}, {}).moved == 1);
    CHECK(
        admin("SELECT count(DISTINCT owner) FROM (SELECT relowner FROM pg_class WHERE relnamespace = '@'::regnamespace "
              "UNION SELECT proowner FROM pg_proc WHERE pronamespace = '@'::regnamespace) AS owners (owner)") == "1");
}

TEST_CASE_METHOD(ReleasedSchemaFixture, "upgrade: a migration that meets a lock gives way and tries again", "[slow]") {
    auto blocker = store.session();
    const auto pid = blocker("BEGIN; SELECT pg_backend_pid() FROM @.state FOR SHARE");
    auto migrated = std::async(std::launch::async, [&] { connect("owner")->prepare({}); });
    std::set<std::string> attempts;
    CHECK(eventually([&] {
        attempts.insert(
            admin("SELECT xact_start FROM pg_stat_activity WHERE " + pid + " = ANY (pg_blocking_pids(pid))"));
        attempts.erase("");
        return attempts.size() >= 2;
    }));
    CHECK_NOTHROW(admin("SET lock_timeout = '100ms'; SELECT @.enqueue_text('t', 'k', 'x')"));
    blocker("COMMIT");
    migrated.get();
    CHECK(admin("SELECT version FROM @.state") == "2");
}

TEST_CASE("postgres: retentions are stored only over the revision that was seen") {
    PostgresStore store;
    const auto backend = store.connect();
    const auto seen = backend->read_catalog({});
    const Retentions retentions{.log = 168h, .dead_letters = 0s};
    CHECK(seen.retentions == Retentions{});
    CHECK(backend->set_retentions(seen, retentions, {}));
    CHECK_FALSE(backend->set_retentions(seen, {}, {}));
    CHECK(backend->read_catalog({}).retentions == retentions);
    CHECK(backend->set_retentions(backend->read_catalog({}), {.inbox = 1us}, {}));
    CHECK(backend->read_catalog({}).retentions == Retentions{.inbox = 1us});
}
