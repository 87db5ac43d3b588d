// outboxctl, as the person on call uses it.

#include "kafka_fixture.hpp"
#include "support/proxy.hpp"

#include <nlohmann/json.hpp>

#include <csignal>
#include <fstream>

using namespace support;

namespace {

struct Tool {
    explicit Tool(const Store& store) : environment{environment_of(store)} {}

    /// The output, after the exit code and a space.
    std::string operator()(Strings arguments) const {
        arguments.insert(arguments.begin(), "outboxctl");
        Process process{arguments, environment};
        const auto code = process.wait();
        return util::cat(code, " ", process.output());
    }

    [[nodiscard]] nlohmann::json json(Strings arguments) const {
        arguments.emplace_back("--json");
        return nlohmann::json::parse((*this)(arguments).substr(2));
    }

    [[nodiscard]] bool shows(const Strings& arguments, const std::string& text) const {
        std::string output;
        const bool shown =
            eventually([&] { return (output = (*this)(arguments)).find(text) != std::string::npos; }, 60s);
        if (!shown) UNSCOPED_INFO(output);
        return shown;
    }

    Environment environment;
};

std::string scratch_file(const std::string& text) {
    const auto path = std::filesystem::path{variable("OUTBOX_SERVERS")} / unique_name("file");
    std::ofstream{path} << text;
    return path;
}

/// The `host:port` that follows `words` in the output.
std::string address_after(const Process& process, const std::string& words) {
    REQUIRE(says(process, words));
    const auto output = process.output();
    const auto at = output.find("127.0.0.1:", output.find(words));
    return output.substr(at, output.find_first_not_of("0123456789", at + 10) - at);
}

std::string http_get(const std::string& address, const std::string& path) {
    const auto port = address.substr(address.find(':') + 1);
    return run({"bash", "-c", R"(exec 3<>"/dev/tcp/127.0.0.1/$0"; printf 'GET %s HTTP/1.0\r\n\r\n' "$1" >&3; cat <&3)",
                port, path});
}

}  // namespace

TEST_CASE("outboxctl: an incident is found and mended with the tool alone", "[alone]") {
    KafkaFixture f{{{"max.message.bytes", "2000"}}};
    auto broker = Server::shared("kafka");
    Proxy proxy{broker.port("1/inner_port"), broker.port("1/proxy_port")};
    Tool tool{*f.store};
    tool.environment["OUTBOX_KAFKA_BROKERS"] = loopback(proxy.port());
    tool.environment["OUTBOX_CONFIG"] =
        scratch_file(R"({"http": {"listen": "0"}, "breaker": {"stall_timeout": "1s", "open_time": "200ms"}})");
    Process relay{{"outboxctl", "relay"}, tool.environment};
    const auto http = address_after(relay, "probes are at");
    REQUIRE(starts(relay));
    f.store->commit(messages(f.topic, "k", {"1"}));
    REQUIRE(f.reader.reaches(1));
    CHECK(tool.shows({"status"}, "0 health     up"));

    proxy.black_hole(true);
    const auto ids = f.store->commit(
        {{f.topic, "k\x1b[2J", std::string(5000, 'x')}, {f.topic, "k\x1b[2J", "2"}, {f.topic, "k", "3"}});
    CHECK(tool.shows({"status"}, "route kafka: the destination"));
    const auto down = tool.json({"status"});
    CHECK(down["health"] == "degraded");
    CHECK(down["routes"][0]["backlog"] == 3);
    CHECK(down["routes"][0]["oldest_s"] > 0);
    CHECK_THAT(http_get(http, "/readyz"), ContainsSubstring("200 OK") && ContainsSubstring("degraded"));

    proxy.cut();
    proxy.black_hole(false);
    CHECK(tool.shows({"status"}, "has dead messages: 1"));
    CHECK_THAT(tool({"doctor"}), ContainsSubstring("3 CHECK") && ContainsSubstring("replay or discard"));
    CHECK_THAT(tool({"dead", "list", "--reason", "too large", "--since", "1h"}),
               ContainsSubstring(ids[0].text()) && ContainsSubstring("k\\x1b[2J") && !ContainsSubstring("\x1b"));
    CHECK(tool.json({"dead", "show", ids[0].text()})["payload"] == std::string(5000, 'x'));
    CHECK(tool.json({"show", ids[1].text()})["routes"][0]["state"] == "waiting");
    CHECK_THAT(http_get(http, "/healthz"), ContainsSubstring("200 OK"));
    CHECK_THAT(http_get(http, "/metrics"), ContainsSubstring("outbox_dead_messages{route=\"kafka\"} 1"));

    f.admin.configure(f.topic, "max.message.bytes", "100000");
    CHECK(tool({"dead", "replay"}).starts_with("2 "));
    CHECK(tool({"dead", "replay", "--until", "2020-01-01T00:00:00+01:00"}) == "0 0 replayed\n");
    CHECK(tool({"dead", "replay", "--topic", f.topic, "--dry-run"}) == "0 1 would be replayed\n");
    CHECK(tool({"dead", "replay", ids[0].text()}) == "0 1 replayed\n");
    REQUIRE(f.reader.reaches(4));
    CHECK(f.reader.firsts("k\x1b[2J") == Strings{std::string(5000, 'x'), "2"});
    CHECK(tool.shows({"status"}, "0 health     up"));
    CHECK(tool({"doctor"}) == "0 nothing is wrong\n");
    relay.signal(SIGTERM);
    CHECK(relay.wait() == 0);
}

TEST_CASE("outboxctl: routes, scheduled messages and the tail") {
    const auto store = each_real_store();
    const Tool tool{*store};
    const auto publisher = std::make_shared<RecordingPublisher>();
    const Instance app{store->connect(), publisher, {.topics = {"t"}}};
    const auto ids = store->commit({{"t", "\xff", "é\n"}, {.topic = "t", .due = 1h}});
    store->schedule({{"pay", {"order", "1"}, 2h}});
    CHECK(tool.json({"tail", "--count", "1"})["key"]["hex"] == "ff");
    CHECK(tool.json({"show", ids[0].text()})["payload"] == "é\n");
    CHECK(tool({"show", Uuid::generate().text()}).starts_with("4 "));
    CHECK(tool({"show", "nonsense"}).starts_with("2 "));

    CHECK(tool.json({"scheduled", "list"}).size() == 2);
    CHECK_THAT(tool({"scheduled", "list", "--limit", "1"}),
               ContainsSubstring(ids[1].text()) && ContainsSubstring("there are more"));
    CHECK(tool({"scheduled", "cancel", "--name", "pay", ""}).starts_with("2 "));
    CHECK(tool({"scheduled", "cancel", "--name", "pay", "--key", ""}) == "0 0 cancelled\n");
    CHECK(tool({"scheduled", "cancel", "--until", "90m", "--dry-run"}) == "0 1 would be cancelled\n");
    CHECK(tool({"scheduled", "cancel", "--name", "pay"}) == "0 1 cancelled\n");
    CHECK(tool({"scheduled", "cancel", ids[1].text()}) == "0 1 cancelled\n");
    CHECK(tool({"scheduled", "cancel", ids[1].text()}) == "4 0 cancelled\n");

    REQUIRE(arrives(*publisher, 1));
    for (const auto* time : {"2027-02-30", "27-01-31", "2027-01-31T12:00:00", ""})
        CHECK(tool({"route", "rewind", "r", "--to", time}).starts_with("2 "));
    CHECK(tool({"route", "rewind", "r", "--to", "oldest"}) == "0 route r is rewound\n");
    CHECK(arrives(*publisher, 2));
    CHECK(tool({"route", "pause", "r"}) == "0 route r is paused\n");
    CHECK(eventually([&] { return tool.json({"route", "list"})[0]["owner"].empty(); }));
    store->commit({{"t"}});
    CHECK_THAT(tool({"route", "remove", "r"}), ContainsSubstring("force it"));
    CHECK(tool({"route", "resume", "r"}) == "0 route r is resumed\n");
    CHECK(arrives(*publisher, 3));
    CHECK(tool.shows({"route", "remove", "r"}, "0 route r is removed"));
    CHECK(tool({"route", "list"}) == "0 there are no routes\n");
}

TEST_CASE("outboxctl: no command but migrate and relay creates the schema, whatever the option migrate says") {
    const PostgresStore store{variable("OUTBOX_POSTGRES_URL"), false};
    Tool tool{store};
    tool.environment["OUTBOX_POSTGRES_MIGRATE"] = "true";
    const auto tables = [&] {
        return std::stoi(store.sql("SELECT count(*) FROM pg_tables WHERE schemaname = '" + store.options.schema + "'"));
    };
    const auto id = Uuid::generate().text();
    const std::vector<Strings> commands{{"status"},
                                        {"doctor"},
                                        {"show", id},
                                        {"tail", "--count", "0"},
                                        {"retention", "--log", "1d"},
                                        {"dead", "list"},
                                        {"dead", "show", id},
                                        {"dead", "replay", id},
                                        {"dead", "discard", id},
                                        {"scheduled", "list"},
                                        {"scheduled", "cancel", id},
                                        {"route", "list"},
                                        {"route", "pause", "r"},
                                        {"route", "resume", "r"},
                                        {"route", "rewind", "r", "--to", "1h"},
                                        {"route", "remove", "r"}};
    for (const auto& command : commands) {
        CAPTURE(command);
        CHECK_THAT(tool(command), ContainsSubstring("is at version 0") && ContainsSubstring("run `outboxctl migrate`"));
    }
    CHECK(tool({"config", "check"}).starts_with("0 "));
    CHECK_THAT(tool({"migrate", "--print", "--schema", "elsewhere"}), ContainsSubstring("\"elsewhere\".state"));
    CHECK(tables() == 0);

    tool.environment["OUTBOX_POSTGRES_MIGRATE"] = "false";
    CHECK(tool({"migrate"}) == "0 the store is up to date\n");
    CHECK(tables() > 0);
}

TEST_CASE("outboxctl: the doctor finds each fault and changes nothing") {
    PostgresStore store{variable("OUTBOX_POSTGRES_URL"), false};
    Tool tool{store};
    CHECK_THAT(tool({"doctor"}), ContainsSubstring("outboxctl migrate"));
    CHECK(tool({"status"}).starts_with("2 "));
    REQUIRE(tool({"migrate"}) == "0 the store is up to date\n");
    const auto missing = unique_name();
    {
        Instance app{store.connect()};
        app.box.add_route("kafka", kafka(), {.topics = {missing}});
        app.box.start();
    }
    store.commit({{missing}, {"stray"}});
    const auto role = unique_name("role");
    store.sql("ALTER SEQUENCE @.positions CACHE 2; CREATE ROLE " + role +
              " LOGIN PASSWORD 'hunter2' IN ROLE pg_read_all_stats;" +
              postgres_grants_sql(PostgresRole::operator_, role, store.options.schema));
    auto open = store.session();
    open("BEGIN");
    tool.environment["OUTBOX_POSTGRES_URL"] = postgres_url(Server::shared("postgres").port(), role + ":hunter2");
    tool.environment["OUTBOX_POSTGRES_LONG_TRANSACTION"] = "1ms";
    const auto checks = [&] {
        std::set<std::string> found;
        for (const auto& finding : tool.json({"doctor"})) found.insert(finding["check"].get<std::string>());
        return found;
    };
    CHECK(checks() ==
          std::set<std::string>{"privileges", "old_transaction", "sequence_cache", "owner", "unrouted", "topic"});
    CHECK(KafkaAdmin{}.partitions(missing) == 0);

    const Server pooler{"pgbouncer", {std::to_string(Server::shared("postgres").port())}};
    tool.environment["OUTBOX_POSTGRES_URL"] = postgres_url(pooler.port());
    CHECK(checks().contains("pooler"));
    tool.environment["OUTBOX_POSTGRES_URL"] = postgres_url(Server::shared("postgres").port(), "nobody:hunter2");
    CHECK_THAT(tool({"doctor"}), ContainsSubstring("authentication failed") && !ContainsSubstring("hunter2"));
}

TEST_CASE("outboxctl: a daemon outlasts a store that is down at its start, and a real Prometheus scrapes it") {
    const PostgresStore store;
    Proxy proxy{Server::shared("postgres").port()};
    proxy.black_hole(true);
    auto environment = store.environment();
    environment["OUTBOX_POSTGRES_URL"] = postgres_url(proxy.port());
    const auto file = scratch_file(
        R"({"http": {"listen": "127.0.0.1:0"}, "postgres": {"connect_timeout": "3s"}, "kafka": {"topic_prefix": "outbox.event."}})");
    CHECK_THAT(run({"outboxctl", "config", "check", "--config", file}, {{"OUTBOX_ROUTES_KAFKA_TOPICS", "a.*,b"}}),
               ContainsSubstring("a.*,b") && ContainsSubstring("valid"));
    Process relay{{"outboxctl", "relay", "--config", file}, environment};
    const auto http = address_after(relay, "probes are at");
    REQUIRE(says(relay, "cannot start yet"));
    CHECK_THAT(http_get(http, "/healthz"), ContainsSubstring("200 OK"));
    CHECK_THAT(http_get(http, "/metrics"), ContainsSubstring("outbox_store_up 0"));
    proxy.black_hole(false);
    const auto topic = unique_name();
    KafkaAdmin{}.create_topic({}, 12, "outbox.event." + topic);
    store.session().enqueue(topic, "k", "x");
    CHECK(TopicReader{"outbox.event." + topic}.reaches(1));

    const std::string rules = OUTBOX_SOURCE_DIR "/examples/alerts.yml";
    run({"promtool", "check", "rules", rules});
    const auto settings = scratch_file(
        "global: {scrape_interval: 1s}\nscrape_configs: [{job_name: outbox, static_configs: [{targets: ['" + http +
        "']}]}]");
    const Process prometheus{{"prometheus", "--config.file", settings, "--web.listen-address", "127.0.0.1:0",
                              "--storage.tsdb.path", settings + ".data"}};
    const auto web = address_after(prometheus, "\"Listening on\"");
    REQUIRE(says(prometheus, "Server is ready"));
    CHECK(eventually([&] {
        return http_get(web, "/api/v1/query?query=outbox_delivery_seconds_count%3E0").find("\"route\":\"kafka\"") !=
               std::string::npos;
    }));

    const auto page = http_get(http, "/metrics");
    run({"promtool", "check", "metrics"}, {}, page.substr(page.find("\r\n\r\n") + 4));
    const auto text = read_file(rules);
    REQUIRE_THAT(text, ContainsSubstring("outbox_"));
    for (auto at = text.find("outbox_"); at != std::string::npos; at = text.find("outbox_", at + 1)) {
        CHECK_THAT(page, ContainsSubstring("\n" + text.substr(at, text.find_first_of(" [)", at) - at)));
    }
    relay.signal(SIGTERM);
    CHECK(relay.wait() == 0);
}
