// What the person on call sees: the alerts, the dashboard and the status, with a real Prometheus.

#include "tool_fixture.hpp"

#include <outbox/prometheus.hpp>

#include <regex>

using namespace support;

namespace {

constexpr auto alert_rules = OUTBOX_SOURCE_DIR "/examples/alerts.yml";

Strings all_matches(const std::string& text, const std::string& pattern) {
    const std::regex expression{pattern};
    return {std::sregex_token_iterator{text.begin(), text.end(), expression, 1}, std::sregex_token_iterator{}};
}

/// Scrapes one address, and runs the example's rules with their waiting times cut short.
class RealPrometheus {
public:
    explicit RealPrometheus(const std::string& target)
        : settings_{scratch_file(
              util::cat("global: {scrape_interval: 1s, evaluation_interval: 1s}\nrule_files: [", hasty_rules(),
                        "]\nscrape_configs: [{job_name: outbox, static_configs: [{targets: ['", target, "']}]}]"))} {
        REQUIRE(says(process_, "Server is ready"));
    }

    /// The labels of each series that the query gives now.
    [[nodiscard]] std::vector<nlohmann::json> query(const std::string& expression) const {
        std::vector<nlohmann::json> all;
        const auto answer = nlohmann::json::parse(
            run({"promtool", "query", "instant", "-o", "json", "http://" + address_, expression}));
        for (const auto& series : answer) all.push_back(series.at("metric"));
        return all;
    }

    /// Each alert's name, and its route if it has one.
    [[nodiscard]] std::set<std::string> firing() const {
        std::set<std::string> all;
        for (const auto& labels : query(R"(ALERTS{alertstate="firing"})"))
            all.insert(labels.value("alertname", "") + " " + labels.value("route", ""));
        return all;
    }

private:
    static std::string hasty_rules() {
        const auto rules = std::regex_replace(read_file(alert_rules), std::regex{"for: \\d+m"}, "for: 0m");
        return scratch_file(std::regex_replace(rules, std::regex{"> 60"}, "> 5"));
    }

    std::string settings_;
    Process process_{{"prometheus", "--config.file", settings_, "--web.listen-address", "127.0.0.1:0",
                      "--storage.tsdb.path", settings_ + ".data"}};
    std::string address_ = address_after(process_, "\"Listening on\"");
};

/// The paragraph of the status that has `text` in it.
std::string paragraph_with(const std::string& status, const std::string& text) {
    const auto at = status.find(text);
    if (at == std::string::npos) return "(no " + text + ")";
    const auto start = status.rfind("\n\n", at);
    return status.substr(start, status.find("\n\n", at) - start);
}

}  // namespace

TEST_CASE("on call: each alert rule has a test that passes, and a row in the runbook") {
    const std::string tests = OUTBOX_SOURCE_DIR "/tests/integration/alerts_test.yml";
    run({"promtool", "test", "rules", tests});
    const auto rules = read_file(alert_rules);
    const auto alerts = all_matches(rules, "alert: (\\w+)");
    const auto anchors = all_matches(rules, "runbook_url: docs/operations.md#(\\w+)");
    REQUIRE(alerts.size() > 10);
    REQUIRE(anchors.size() == alerts.size());
    CHECK(all_matches(read_file(tests), "- alertname: (\\w+)") == alerts);
    const auto runbook = read_file(OUTBOX_SOURCE_DIR "/docs/operations.md");
    for (std::size_t i = 0; i < alerts.size(); ++i)
        CHECK(runbook.find(util::cat("| <a id=\"", anchors[i], "\"></a>`", alerts[i], "` |")) != std::string::npos);
}

TEST_CASE("on call: each incident fires its alert, shows on the dashboard, and is explained by the status", "[slow]") {
    PostgresStore store;
    KafkaAdmin admin;
    const Server streams{"redis"};
    Proxy silent_broker{streams.port()};
    silent_broker.black_hole(true);
    const auto healthy = admin.create_topic();
    const auto small = admin.create_topic({{"max.message.bytes", "2000"}});
    const auto missing = unique_name();
    const auto topics = [](const std::string& topic) { return nlohmann::json::array({topic}); };
    const nlohmann::json settings{{"http", {{"listen", "0"}}},
                                  {"streams", {{"url", redis_url(streams.port())}}},
                                  {"kafka",
                                   {{"settings", {{"allow.auto.create.topics", false}}},
                                    {"connections", {{"down", {{"brokers", loopback(silent_broker.port())}}}}}}},
                                  {"routes",
                                   {{"healthy", {{"topics", topics(healthy)}}},
                                    {"down", {{"topics", topics("down")}, {"publisher", "kafka:down"}}},
                                    {"missing", {{"topics", topics(missing)}}},
                                    {"dead", {{"topics", topics(small)}}},
                                    {"stream", {{"topics", topics("stream")}, {"publisher", "streams"}}}}}};
    Tool tool{store};
    tool.environment["OUTBOX_CONFIG"] = scratch_file(settings.dump());
    const Process relay{{"outboxctl", "relay"}, tool.environment};
    const RealPrometheus prometheus{address_after(relay, "probes are at")};
    REQUIRE(starts(relay));

    const auto handlers = std::make_shared<Handlers>();
    handlers->on("failing", [](const Event&) { throw std::runtime_error{"the ledger is locked"}; });
    handlers->on("stream", [](const Event&) { throw Reject{"it has no amount"}; });
    const Instance service{store.connect(), handlers, {.topics = {"failing"}, .max_attempts = 1000}};
    RedisStreamConsumer consumer{
        {.url = redis_url(streams.port())},
        {.streams = {"stream"}, .group = "g", .consumer = "c", .logger = witnessed(service.seen).logger},
        handlers};
    consumer.start();
    {
        Instance gone{store.connect()};
        gone.box.add_route("unowned", handlers, {.topics = {"unowned"}});
        gone.box.start();
    }
    store.commit({{healthy, "k"}, {small, "k", std::string(5000, 'x')}, {"stream", "k"}});
    for (const auto& [topic, count] : std::map<std::string, int>{
             {"down", 2}, {missing, 3}, {small, 3}, {"failing", 5}, {"unowned", 6}, {"stray", 7}})
        store.commit(messages(topic, "k", numbers(0, count)));

    const std::set<std::string> expected{
        "OutboxBreakerOpen down",  "OutboxLagging down",      "OutboxTopicParked missing",  "OutboxLagging missing",
        "OutboxHeldLanes missing", "OutboxDeadMessages dead", "OutboxLagging dead",         "OutboxHeldLanes dead",
        "OutboxRetrying r",        "OutboxLagging r",         "OutboxHeldLanes r",          "OutboxUnowned unowned",
        "OutboxLagging unowned",   "OutboxUnrouted ",         "OutboxDeadMessages group:g", "OutboxLagging group:g",
        "OutboxDegraded "};
    std::set<std::string> firing;
    eventually(
        [&] {
            std::this_thread::sleep_for(500ms);
            return (firing = prometheus.firing()) == expected;
        },
        150s);
    CHECK(firing == expected);

    const auto status = tool({"status"});
    INFO(status);
    const auto explains = [&](const std::string& problem, const std::string& cause, int count,
                              const std::string& command) {
        CHECK_THAT(paragraph_with(status, problem),
                   ContainsSubstring(cause) &&
                       ContainsSubstring(util::cat("undelivered: ", count, ", the oldest since 2")) &&
                       ContainsSubstring("`outboxctl " + command));
    };
    explains("route down: ", "the destination", 2, "doctor");
    explains("route missing has parked topic", "Unknown topic", 3, "held list --route missing");
    explains("route dead has dead messages: 1", "too large", 4, "dead replay --route dead");
    explains("route r has held lanes", "the ledger is locked", 5, "held list --route r");
    explains("route unowned", "has no owner", 6, "relay");
    explains("no route takes", "\"stray\"", 7, "erase --unrouted --topic stray --force");
    explains("group g of stream", "it has no amount", 1, "dead replay --route group:g");

    for (const auto& metric : all_matches(read_file(alert_rules), "(outbox_\\w+)")) {
        CAPTURE(metric);
        CHECK_FALSE(prometheus.query(metric).empty());
    }
    const auto dashboard = nlohmann::json::parse(read_file(OUTBOX_SOURCE_DIR "/examples/dashboard.json"));
    REQUIRE(dashboard.at("panels").size() > 10);
    for (const auto& panel : dashboard.at("panels")) {
        for (const auto& target : panel.at("targets")) {
            auto query = std::regex_replace(target.at("expr").get<std::string>(), std::regex{"\\$job"}, "outbox");
            query = std::regex_replace(query, std::regex{"\\$__rate_interval"}, "1m");
            CAPTURE(query);
            CHECK_FALSE(prometheus.query(query).empty());
        }
    }
    CHECK(prometheus.query(util::cat("outbox_topic_backlog{route='missing', topic='", missing, "'} == 3")).size() == 1);
}

TEST_CASE("on call: Redis sends no bodies for a scrape or a listing") {
    const Server server{"redis"};
    RedisStore store{{.url = redis_url(server.port())}};
    const auto publisher = std::make_shared<RecordingPublisher>();
    publisher->script(
        [](const Entry& entry) { return entry.key == "dead" ? Result{nullptr, Outcome::rejected} : Result{}; });
    const Instance app{store.connect(), publisher};
    const Strings large(100, std::string(50'000, 'x'));
    store.commit(messages("t", "delivered", large));
    store.commit(messages("t", "dead", large));
    store.commit(std::vector<Message>(100, {.topic = "t", .payload = large[0], .due = 1h}));
    const auto is_settled = [&] { return app.box.snapshot().routes.at(0).waiting == 99; };
    REQUIRE(eventually(is_settled));
    app.box.routes().pause("r");
    REQUIRE(eventually([&] { return app.box.snapshot().routes.at(0).owners.empty(); }));
    store.commit(messages("t", "pending", large));

    const auto sent = [&] {
        return std::stoul(
            all_matches(RedisSession{server.port()}({"INFO", "stats"}), "total_net_output_bytes:(\\d+)").at(0));
    };
    const auto before = sent();
    CHECK_THAT(PrometheusMetrics{}.text(app.box), ContainsSubstring("outbox_backlog{route=\"r\"} 200"));
    CHECK(app.box.eraser().count({.topic = "t"}).undelivered == 300);
    CHECK(sent() - before < 500'000);
}
