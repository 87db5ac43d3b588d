// outboxctl, as the person on call uses it.

#include "tool_fixture.hpp"

#include <csignal>
#include <sstream>

using namespace support;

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
    CHECK_THAT(tool({"dead", "list"}),
               ContainsSubstring("too large: 51") && ContainsSubstring("max.message.bytes is 2000"));
    CHECK(says(relay, "route kafka has recovered"));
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
    CHECK(tool.shows({"route", "rewind", "r", "--to", "oldest", "--dry-run"},
                     "0 route r would be rewound: 1 to send again"));
    CHECK(tool({"route", "rewind", "r", "--to", "oldest"}) == "0 route r is rewound: 1 to send again\n");
    CHECK(arrives(*publisher, 2));
    CHECK(tool({"route", "pause", "r"}) == "0 route r is paused\n");
    CHECK(eventually([&] { return tool.json({"route", "list"})[0]["owner"].empty(); }));
    store->commit({{"t"}});
    CHECK_THAT(tool({"route", "remove", "r"}), ContainsSubstring("force it"));
    CHECK(tool({"route", "resume", "r"}) == "0 route r is resumed\n");
    CHECK(arrives(*publisher, 3));
    CHECK(tool.shows({"route", "remove", "r"}, "0 route r is removed"));
    CHECK(tool({"route", "list"}) == "0 there are no routes\n");

    Strings actions;
    for (const auto& record : tool.json({"history"})) actions.push_back(record["action"]);
    CHECK(actions == Strings{"removed", "rewound", "cancelled", "cancelled"});
    CHECK_THAT(tool({"show", ids[1].text()}), StartsWith("4 ") && ContainsSubstring("it was cancelled at"));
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
                                        {"dead", "reasons"},
                                        {"held", "list"},
                                        {"held", "show", id},
                                        {"search"},
                                        {"history"},
                                        {"erase", "--key", "k"},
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
    CHECK(checks() == std::set<std::string>{"old_transaction", "sequence_cache", "owner", "unrouted", "topic"});
    CHECK(KafkaAdmin{}.partitions(missing) == 0);
    store.sql("GRANT INSERT ON @.candidates TO " + role);
    CHECK(checks().contains("privileges"));

    const Server pooler{"pgbouncer", {std::to_string(Server::shared("postgres").port())}};
    tool.environment["OUTBOX_POSTGRES_URL"] = postgres_url(pooler.port());
    CHECK(checks().contains("pooler"));
    tool.environment["OUTBOX_POSTGRES_URL"] = postgres_url(Server::shared("postgres").port(), "nobody:hunter2");
    CHECK_THAT(tool({"doctor"}), ContainsSubstring("authentication failed") && !ContainsSubstring("hunter2"));
}

TEST_CASE("outboxctl: a daemon outlasts a store that is down at its start, and is ready from then on", "[slow]") {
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
    CHECK_THAT(http_get(http, "/readyz"), ContainsSubstring("503"));
    CHECK_THAT(http_get(http, "/metrics"), ContainsSubstring("outbox_store_up 0"));
    proxy.black_hole(false);
    const auto topic = unique_name();
    KafkaAdmin{}.create_topic({}, 12, "outbox.event." + topic);
    store.session().enqueue(topic, "k", "x");
    CHECK(TopicReader{"outbox.event." + topic}.reaches(1));

    CHECK_THAT(http_get(http, "/readyz"), ContainsSubstring("200 OK"));
    const auto page = http_get(http, "/metrics");
    run({"promtool", "check", "metrics"}, {}, page.substr(page.find("\r\n\r\n") + 4));

    proxy.black_hole(true);
    CHECK(eventually([&] { return http_get(http, "/readyz").find("cannot be reached") != std::string::npos; }));
    for (const auto* path : {"/healthz", "/readyz"}) CHECK_THAT(http_get(http, path), ContainsSubstring("200 OK"));
    proxy.black_hole(false);
    CHECK(says(relay, "the heartbeat has recovered"));
    relay.signal(SIGTERM);
    CHECK(relay.wait() == 0);
}

TEST_CASE("outboxctl: a relay that cannot log in, or lacks its grants, is not ready") {
    const PostgresStore store;
    const auto role = unique_name("role");
    auto environment = store.environment();
    const bool can_log_in = GENERATE(false, true);
    environment["OUTBOX_POSTGRES_URL"] =
        can_log_in ? store.add_role(role) : postgres_url(Server::shared("postgres").port(), "nobody:wrong");
    if (can_log_in) store.sql(postgres_grants_sql(PostgresRole::operator_, role, store.options.schema));
    environment["OUTBOX_HTTP_LISTEN"] = "0";
    const Process relay{{"outboxctl", "relay", "--json"}, environment};
    const auto http = address_after(relay, "probes are at");
    REQUIRE(says(relay, "cannot start yet"));
    CHECK_THAT(http_get(http, "/readyz"), ContainsSubstring("503"));
    CHECK_THAT(http_get(http, "/healthz"), ContainsSubstring("200 OK"));
    CHECK_THAT(relay.output(), !ContainsSubstring("\"started\""));
    if (!can_log_in) return;

    store.sql(postgres_grants_sql(PostgresRole::relay, role, store.options.schema));
    CHECK(eventually([&] { return http_get(http, "/readyz").find("200 OK") != std::string::npos; }));
    REQUIRE(says(relay, "\"started\""));
    std::istringstream log{relay.output()};
    std::set<std::string> levels;
    for (std::string line; std::getline(log, line);)
        levels.insert(nlohmann::json::parse(line).at("level").get<std::string>());
    CHECK((levels.contains("error") && levels.contains("info")));
}

TEST_CASE("outboxctl: a mistake is named, with the nearest right form") {
    const Database database;
    const PostgresStore store{database.url};
    Tool tool{store};
    CHECK_THAT(
        tool({"stauts"}),
        StartsWith("2 ") && ContainsSubstring("\"stauts\" is not a command of outboxctl; the nearest is status"));
    CHECK_THAT(tool({"dead", "lsit"}), StartsWith("2 ") && ContainsSubstring("the nearest is list"));
    CHECK_THAT(tool({"dead", "list", "--topci=t"}),
               StartsWith("2 ") && ContainsSubstring("--topci is not a flag of list; the nearest is --topic"));
    CHECK_THAT(tool({"help"}), StartsWith("0 ") && ContainsSubstring("status"));
    CHECK_THAT(tool({"help", "dead"}), StartsWith("0 ") && ContainsSubstring("replay"));
    CHECK_THAT(
        tool({"--schema", store.options.schema + "x", "status"}),
        ContainsSubstring("the nearest that has one is " + store.options.schema) && !ContainsSubstring("migrate"));
    tool.environment["OUTBOX_RETENTION"] = "30d";
    CHECK_THAT(tool({"config", "show"}),
               ContainsSubstring("OUTBOX_RETENTION") && ContainsSubstring("relay.batch_size"));
    tool.environment["OUTBOX_PURGER_RETENSION"] = "30d";
    CHECK_THAT(tool({"config", "check"}),
               StartsWith("2 ") && ContainsSubstring("the nearest is OUTBOX_PURGER_RETENTION"));
}

TEST_CASE("outboxctl: keys and reasons print as they are, and what is printed selects them") {
    const auto store = each_real_store();
    const Tool tool{*store};
    const auto handlers = std::make_shared<Handlers>();
    handlers->on("*", [](const Event& event) { throw Reject{util::cat("montant négatif: ", event.payload.value())}; });
    const Instance app{store->connect(), handlers};
    const auto ids = store->commit({{"pay.eu", "顧客1", "-5"},
                                    {"pay.eu", "\xff\x1b\xc2\x9b", "-7"},
                                    {"pay.us", "k", "\x07"},
                                    {"pay.eu", "顧客1", "1"}});
    REQUIRE(app.has_dead(3));
    CHECK(app.seen->logged("montant négatif"));
    CHECK_THAT(tool({"dead", "list", "--reason", "négatif"}), ContainsSubstring("顧客1") &&
                                                                  ContainsSubstring(R"(\xff\x1b\xc2\x9b)") &&
                                                                  ContainsSubstring(R"(négatif: \x07)"));
    CHECK_THAT(tool({"dead", "list", "--json"}), ContainsSubstring("顧客1"));
    CHECK(tool.json({"dead", "list", "--key", "顧客1"}).at(0)["id"] == ids[0].text());
    CHECK(tool.json({"dead", "list", "--key", R"(\xff\x1b\xc2\x9b)"}).at(0)["id"] == ids[1].text());
    CHECK(tool.json({"dead", "list", "--topic", "*.eu"}).size() == 2);

    const auto largest = tool.json({"dead", "reasons"}).at(0);
    CHECK(largest["count"] == 2);
    CHECK(largest["reason"] == "montant négatif: #");
    CHECK(tool.json({"dead", "list", "--reason", largest["reason"]}).size() == 2);
    CHECK(tool.shows({"held", "list", "--state", "waiting"}, "behind " + ids[0].text() + ", which is dead: montant"));
    CHECK(tool.json({"held", "show", ids[3].text()})["payload"] == "1");
    CHECK(tool.json({"search", "--topic", "pay.*", "--key", "顧客1"}).at(1)["states"].at(0) == "r:waiting");

    CHECK(tool({"dead", "discard", ids[2].text(), "--why", "a test card"}) == "0 1 discarded\n");
    CHECK_THAT(tool({"show", ids[2].text()}),
               ContainsSubstring("discarded at") && ContainsSubstring("(a test card): montant"));
    CHECK(tool({"held", "show", ids[2].text()}).starts_with("4 "));
    CHECK_THAT(tool({"erase", "--key", "顧客1"}), StartsWith("2 ") && ContainsSubstring("2 of the 2"));
    CHECK(tool({"erase", "--key", "顧客1", "--dry-run"}) == "0 2 would be erased, 2 of them undelivered\n");
    CHECK(tool({"erase", "--key", "顧客1", "--force"}) == "0 2 erased, 2 of them undelivered\n");
    CHECK(tool({"search", "--key", "顧客1"}) == "0 no message matches\n");
    CHECK_THAT(tool({"history"}), ContainsSubstring("erased") && !ContainsSubstring("顧客1"));
}

TEST_CASE("outboxctl: a reason that the database's encoding lacks is stored all the same") {
    const auto name = unique_name("d");
    const auto url = variable("OUTBOX_POSTGRES_URL");
    Sql{url, ""}("CREATE DATABASE " + name + " ENCODING LATIN1 LOCALE 'C' TEMPLATE template0");
    PostgresStore store{url.substr(0, url.rfind('/') + 1) + name};
    const auto handlers = std::make_shared<Handlers>();
    handlers->on("*", [](const Event&) { throw Reject{"顧客がいません"}; });
    const Instance app{store.connect(), handlers};
    store.commit({{"t"}});
    REQUIRE(app.has_dead(1));
    CHECK(app.box.dead_letters().count({.reason = "顧客"}) == 1);
}

TEST_CASE("outboxctl: a long call shows its progress on a terminal, in one line that it then clears") {
    PostgresStore store;
    store.commit(std::vector<Message>(9000, {"t"}));
    Proxy slow{Server::shared("postgres").port()};
    slow.delay(50ms);
    auto environment = store.environment();
    environment["OUTBOX_POSTGRES_URL"] = postgres_url(slow.port());
    const auto seen =
        run({"script", "--quiet", "--return", "--command", "outboxctl search --key k", "/dev/null"}, environment);
    CHECK_THAT(seen, ContainsSubstring("000 searched so far\r\x1b[Kno message matches"));
}

TEST_CASE("outboxctl: the doctor finds nothing on a sound outbox with no Kafka route, with the operator's role") {
    PostgresStore store;
    const Instance app{store.connect(), std::make_shared<RecordingPublisher>()};
    store.commit({{unique_name()}});
    Tool tool{store};
    const auto role = unique_name("role");
    tool.environment["OUTBOX_POSTGRES_URL"] = store.add_role(role);
    store.sql(postgres_grants_sql(PostgresRole::operator_, role, store.options.schema));
    if (GENERATE(false, true)) tool.environment["OUTBOX_KAFKA_BROKERS"] = "";
    CHECK(tool({"doctor"}) == "0 nothing is wrong\n");
    CHECK(tool({"erase", "--topic", "*", "--all", "--force"}).starts_with("0 1 erased"));
}

TEST_CASE("outboxctl: a stream's poison is seen and mended like any dead message") {
    const auto store = each_real_store();
    const Server server{"redis"};
    const RedisOptions redis{.url = redis_url(server.port())};
    Tool tool{*store};
    tool.environment["OUTBOX_STREAMS_URL"] = redis.url;
    const Instance app{store->connect(), std::make_shared<RedisStreamPublisher>(redis)};
    Journal journal;
    std::atomic<bool> mended = false;
    const auto handlers = std::make_shared<Handlers>();
    handlers->on("*",
                 [&](const Event& event) { mended ? journal.note(event.payload.value()) : throw Reject{"no good"}; });
    RedisStreamConsumer consumer{
        redis,
        {.streams = {"t"}, .group = "g", .consumer = "c", .claim_interval = 50ms, .logger = witnessed(app.seen).logger},
        handlers};
    consumer.start();
    const auto ids = store->commit(keyed("t", {"1", "2"}));

    REQUIRE(tool.shows({"status"}, "group g of stream \"t\" has dead messages: 2"));
    CHECK(app.box.dead_letters().count() == 2);
    CHECK_THAT(tool({"dead", "list"}),
               ContainsSubstring(ids[0].text()) && ContainsSubstring("group:g") && ContainsSubstring("no good"));
    CHECK(tool.json({"show", ids[0].text()})["routes"].back()["state"] == "dead");
    mended = true;
    CHECK(tool({"dead", "discard", ids[0].text()}) == "0 1 discarded\n");
    CHECK(tool({"dead", "replay", "--route", "group:g"}) == "0 1 replayed\n");
    CHECK(journal.await(1) == Strings{"2"});
    CHECK(tool.shows({"status"}, "0 health     up"));
    CHECK(tool.json({"history"}).size() == 2);
}
