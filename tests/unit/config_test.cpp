#include "support/fixtures.hpp"

#include <outbox/config.hpp>
#include <outbox/config/kafka.hpp>
#include <outbox/config/postgres.hpp>
#include <outbox/config/redis.hpp>

#include <regex>

using namespace support;

namespace {

config::Configuration configured(const std::string& text, config::Parts parts = {}) {
    for (const auto* name : {"OUTBOX_POSTGRES_URL", "OUTBOX_REDIS_URL", "OUTBOX_KAFKA_BROKERS"})
        parts.environment.try_emplace(name);
    return {text, {{config::postgres(), config::redis()}, {config::kafka(), config::streams()}}, std::move(parts)};
}

}  // namespace

TEST_CASE("config: durations and sizes are read as people write them") {
    for (const auto& [text, value] : std::map<std::string, Duration>{
             {"250ms", 250ms}, {"7d", 168h}, {"1.5 s", 1500ms}, {"1h30m", 90min}, {" 1h 30min ", 90min}, {"0", 0s}}) {
        CHECK(config::parse_duration(text, "f") == value);
    }
    for (const auto& [text, value] :
         std::map<std::string, std::size_t>{{"1MiB", 1 << 20}, {"4096", 4096}, {"64 KB", 64'000}, {"0.5KiB", 512}})
        CHECK(config::parse_size(text, "f") == value);
    for (const auto* text : {"", "5", "s", "-1s", "1,5s", "1M", "1h30", "infs", "99999999999d"})
        CHECK_THROWS_WITH(config::parse_duration(text, "f"), ContainsSubstring("f must be a duration"));
    for (const auto* text : {"1 000", "1mb", "1,000", "nan"})
        CHECK_THROWS_AS(config::parse_size(text, "f"), ConfigError);
}

TEST_CASE("config: the environment wins over the file, and the application over both") {
    const auto backend = std::make_shared<MemoryBackend>();
    const auto publisher = std::make_shared<RecordingPublisher>();
    const auto breaker = std::make_shared<CircuitBreaker>();
    auto configuration =
        configured(R"({"relay": {"batch_size": 5, "in_flight_bytes": "1MiB"}, /* unused */ "kafka": {"brokers": "b:1"},
                                        "routes": {"a-b": {"max_attempts": 2.0, "on_dead": "continue_lane"}}})",
                   {.backend = backend,
                    .publishers = {{"kafka:default", publisher}},
                    .breakers = {{"kafka", breaker}},
                    .environment = {{"OUTBOX_RELAY_BATCH_SIZE", "7"},
                                    {"OUTBOX_PURGER_RETENTION", "2h"},
                                    {"OUTBOX_ROUTES_A_B_TOPICS", "t, u"}}});
    CHECK(configuration.options.relay.batch_size == 7);
    CHECK(configuration.options.relay.in_flight_bytes == 1 << 20);
    CHECK(configuration.options.purger.retention == 2h);
    CHECK(configuration.routes.at(0).options.topics == Strings{"t", "u"});
    CHECK(configuration.routes.at(0).options.on_dead == OnDead::continue_lane);
    const auto box = configuration.make_outbox();
    CHECK(&box->breaker("a-b") == breaker.get());
    box->start();
    backend->enqueue({"t"});
    CHECK(arrives(*publisher, 1));
}

TEST_CASE("config: the default and the unnamed connection are one publisher with one breaker") {
    const auto box =
        configured(R"({"kafka": {"brokers": "127.0.0.1:1", "connections": {"eu": {"brokers": "127.0.0.1:2"}}},
        "routes": {"a": {}, "b": {"publisher": "kafka:default"}, "c": {"publisher": "auto"}, "d": {"publisher": "kafka:eu"}}})",
                   {.backend = std::make_shared<MemoryBackend>()})
            .make_outbox();
    CHECK(&box->breaker("a") == &box->breaker("b"));
    CHECK(&box->breaker("a") == &box->breaker("c"));
    CHECK(&box->breaker("a") != &box->breaker("d"));
}

TEST_CASE("config: auto takes the first publisher that is configured, and says which") {
    const auto seen = std::make_shared<Witness>();
    const config::Parts parts{.publishers = {{"handlers", std::make_shared<Handlers>()}},
                              .logger = witnessed(seen).logger};
    const auto choice = [&](const std::string& more) {
        return configured("{" + more + R"("routes": {"r": {"publisher": "auto"}}})", parts).routes.at(0).publisher;
    };
    CHECK(choice(R"("streams": {"url": "redis://127.0.0.1:1"}, "kafka": {"brokers": "127.0.0.1:1"},)") == "kafka");
    CHECK(choice(R"("streams": {"url": "redis://127.0.0.1:1"},)") == "streams");
    CHECK(choice("") == "handlers");
    CHECK(seen->logged("routes.r.publisher is auto, and takes streams"));
    CHECK(configured(R"({"routes": {"r": {}}})", parts).routes.at(0).publisher == "kafka");
}

TEST_CASE("config: a mistake is named by its path, and no secret is quoted") {
    const std::map<std::string, std::string> mistakes{
        {R"({"relay": {"batchsize": 1}})", "relay.batchsize is not an option; the nearest is relay.batch_size"},
        {R"({"routes": {"r": {"backoff": {"frist": "1s"}}}})", "the nearest is routes.r.backoff.first"},
        {R"({"postgress": {}})", "the nearest is postgres"},
        {R"({"relay": {"batch_size": "hunter2"}})", "relay.batch_size must be a whole number"},
        {R"({"relay": {"batch_size": 0}})", "relay.batch_size must be from 1"},
        {R"({"relay": []})", "relay must be an object"},
        {R"({"lease": {"ttl": 5}})", "lease.ttl must be a duration"},
        {R"({"routes": {"r": {"max_attempts": 0}}})", "routes.r.max_attempts must be at least 1"},
        {R"({"routes": {"r": {"on_dead": "continue"}}})", "the nearest is continue_lane"},
        {R"({"routes": {"r": {"publisher": "kafak"}}})", "routes.r.publisher names no publisher; the nearest is kafka"},
        {R"({"routes": {"r": {"publisher": "auto"}}})", "none of kafka, streams and handlers"},
        {R"({"purger": {"enabled": true, "enabled": false}})", "purger.enabled is given twice"},
        {"{\n\"postgres\": {\"password\": \"hunter2\xe9\"}}", "line 2, column"},
        {R"({"postgres": {"url": "hunter2", "pool_size": 1}})", "postgres.url is not a PostgreSQL URL"},
        {R"({"backend": "redis"})", "OUTBOX_REDIS_URL is not set, nor is redis.url"},
        {std::string(100'000, '['), "nested"},
        {std::string(2'000'000, ' '), "over 1 MiB"},
        {"", "line 1, column 1: it is empty"},
        {R"({"relay": {"batch_size": 2.5}})", "relay.batch_size must be a whole number"}};
    for (const auto& [text, why] : mistakes)
        CHECK_THROWS_WITH(configured(text).make_outbox(), ContainsSubstring(why) && !ContainsSubstring("hunter2"));
    CHECK_THROWS_WITH(configured("{}", {.environment = {{"OUTBOX_POLLER_ENABLED", "maybe"}}}),
                      "OUTBOX_POLLER_ENABLED must be true or false");
}

TEST_CASE("config: a file with a BOM, CRLF and accents gives the same result as a clean one") {
    const std::string clean = "// café\n{\n\"own\": {\"address\": \"é\", \"password\": \"naïve\"}\n}\n";
    for (const auto& text : {clean, "\xef\xbb\xbf" + std::regex_replace(clean, std::regex{"\n"}, "\r\n")}) {
        std::string password;
        const config::Factory<Publisher> own{"own", "address", [&](const config::Section& section) {
                                                 password = section.credentials()().password;
                                                 return nullptr;
                                             }};
        CHECK(config::Configuration{text, {{}, {own}}}.has_publisher("own"));
        CHECK(password == "naïve");
    }
}

TEST_CASE("config: the reference page lists exactly the options that are read") {
    auto read = configured(R"({"routes": {"NAME": {}}})").option_names();
    std::set<std::string> listed;
    const auto page = read_file(OUTBOX_SOURCE_DIR "/docs/configuration.md");
    const std::regex first_cell{R"(\n\| (`[^|]*`) \|)"};
    const std::regex name{"`([^`]*)`"};
    for (std::sregex_iterator row{page.begin(), page.end(), first_cell}; row != std::sregex_iterator{}; ++row) {
        const auto cell = row->str(1);
        for (std::sregex_iterator one{cell.begin(), cell.end(), name}; one != std::sregex_iterator{}; ++one) {
            const auto option = one->str(1);
            // Those of a Redis server are listed once.
            if (!option.starts_with("SERVER.")) {
                listed.insert(option);
            } else {
                listed.insert({"redis" + option.substr(6), "streams" + option.substr(6)});
            }
        }
    }
    CHECK(listed == read);
}
