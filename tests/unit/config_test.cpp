#include "outboxctl/times.hpp"
#include "support/fixtures.hpp"

#include <outbox/config.hpp>
#include <outbox/config/kafka.hpp>
#include <outbox/config/postgres.hpp>
#include <outbox/config/redis.hpp>
#include <outbox/doctor.hpp>

#include <regex>

using namespace support;

namespace {

config::Configuration configured(const std::string& text, config::Parts parts = {}) {
    for (const auto* name : {"OUTBOX_POSTGRES_URL", "OUTBOX_REDIS_URL", "OUTBOX_KAFKA_BROKERS"})
        parts.environment.try_emplace(name);
    return {text, {{config::postgres(), config::redis()}, {config::kafka(), config::streams()}}, std::move(parts)};
}

/// A store that migrates in `prepare` whatever its options say.
struct EagerlyMigratingStore final : MemoryBackend {
    void prepare(const Stop& /*stop*/) override { ++migrations; }

    std::atomic<int> migrations = 0;
};

config::Factory<OutboxBackend> factory_named_own(const std::shared_ptr<OutboxBackend>& store) {
    const auto read = [store](const config::Section& /*section*/) { return [store] { return store; }; };
    return {.name = "own", .address_key = "address", .read = read};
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

TEST_CASE("config: a backend for inspection never migrates, even if its factory ignores the option") {
    const auto migration = GENERATE(config::Migration::as_configured, config::Migration::never);
    const bool supplied = GENERATE(false, true);
    const auto store = std::make_shared<EagerlyMigratingStore>();
    const auto publisher = std::make_shared<RecordingPublisher>();
    config::Configuration configuration{
        R"({"backend": "own", "own": {"address": "a"}, "routes": {"r": {"publisher": "recording"}}})",
        {.backends = {factory_named_own(store)}},
        {.backend = supplied ? store : nullptr, .publishers = {{"recording", publisher}}, .migration = migration}};
    configuration.backend()->prepare({});
    CHECK(diagnose(*configuration.backend()).empty());
    const auto box = configuration.make_outbox();
    box->start();
    store->enqueue({"t"});
    CHECK(arrives(*publisher, 1));
    CHECK(store->migrations == (migration == config::Migration::never ? 0 : 3));
}

TEST_CASE("config: a backend for inspection runs its factory's schema check in place of prepare") {
    const auto store = std::make_shared<EagerlyMigratingStore>();
    auto own = factory_named_own(store);
    own.read_operations = [](const config::Section& /*section*/) -> config::Operations<OutboxBackend> {
        return {.check_schema = [](const std::stop_token& /*stop*/) { throw ConfigError{"the schema is behind"}; }};
    };
    config::Configuration configuration{
        R"({"backend": "own", "own": {"address": "a"}})", {.backends = {own}}, {.migration = config::Migration::never}};
    CHECK_THROWS_WITH(configuration.backend()->prepare({}), "the schema is behind");
    CHECK(store->migrations == 0);
}

TEST_CASE("config: the program's choice overrides the option migrate of any store") {
    const auto migrate_as_read = [](config::Migration migration, const std::string& configured_value) {
        std::optional<bool> migrate;
        const auto read = [&](const config::Section& section) {
            section.read("migrate", migrate);
            return nullptr;
        };
        std::ignore =
            config::Configuration{"{}",
                                  {.backends = {{.name = "own", .address_key = "address", .read = read}}},
                                  {.environment = {{"OUTBOX_OWN_MIGRATE", configured_value}}, .migration = migration}};
        return migrate.value();
    };
    CHECK(migrate_as_read(config::Migration::as_configured, "true"));
    CHECK_FALSE(migrate_as_read(config::Migration::as_configured, "false"));
    CHECK(migrate_as_read(config::Migration::always, "false"));
    CHECK_FALSE(migrate_as_read(config::Migration::never, "true"));
}

TEST_CASE("config: a component that was left out is named when it is used, and its section is accepted") {
    const config::Factories factories{
        .backends = {{.name = "own", .why_unavailable = "built without own"}},
        .publishers = {{.name = "kafka", .why_unavailable = "built without kafka"}, config::streams()}};
    const auto with_route = [&](const std::string& publisher) {
        return config::Configuration{R"({"backend": "own", "own": {"any": {"key": 1}},
            "kafka": {"brokers": "127.0.0.1:1", "connections": {"eu": {"brokers": "127.0.0.1:2"}}},
            "streams": {"url": "redis://127.0.0.1:1"}, "routes": {"r": {"publisher": ")" +
                                         publisher + "\"}}}",
                                     factories};
    };
    auto configuration = with_route("kafka:eu");
    CHECK_THROWS_WITH(configuration.backend(), "own cannot be used: built without own");
    CHECK_THROWS_WITH(configuration.publisher("kafka:eu"), "kafka:eu cannot be used: built without kafka");
    CHECK(configuration.publisher("streams")->kind() == "streams");
    CHECK_THROWS_WITH(with_route("auto"), ContainsSubstring("is auto, which tries kafka, but built without kafka"));
}

TEST_CASE("outboxctl: a time is a date in UTC, or an RFC 3339 time with its zone") {
    const Timestamp day = std::chrono::sys_days{std::chrono::year{2028} / 2 / 29};
    for (const auto& [text, offset] : std::map<std::string, Duration>{{"2028-02-29", 0s},
                                                                      {"2028-2-29", 0s},
                                                                      {"2028-02-29T12:30:01Z", 12h + 30min + 1s},
                                                                      {"2028-02-29 00:00:00+01:30", -90min},
                                                                      {"2028-02-29T00:00:00-0800", 8h},
                                                                      {"2028-02-29T00:00:00.25Z", 250ms},
                                                                      {"2028-02-29T00:00:00.000001999Z", 1us},
                                                                      {"2028-02-29T23:59:60Z", 24h}}) {
        CAPTURE(text);
        CHECK((tool::parse_timestamp(text, "--to") == day + offset));
    }
    for (const auto* text : {"2027-02-29", "2027-04-31", "1969-12-31", "27-01-31", "2027-01-31T12:00:00",
                             "2027-01-31T12:00Z", "2027-01-31T24:00:00Z", "2027-01-31T12:00:00Z ", "2027-01-31x"})
        CHECK_THROWS_WITH(tool::parse_timestamp(text, "--to"), ContainsSubstring("--to must look like"));
    for (const auto* text : {"2h", "", "2027-13-01"}) CHECK_FALSE(tool::parse_timestamp(text, "--to").has_value());
}

TEST_CASE("config: a misspelt variable is refused, and those of Kubernetes and of the application pass") {
    const auto with = [](const std::string& name, const std::string& value) {
        return configured(R"({"routes": {"eu": {}}})", {.environment = {{name, value}}});
    };
    CHECK_THROWS_WITH(with("OUTBOX_PURGER_RETENSION", "30d"),
                      "OUTBOX_PURGER_RETENSION is not an option; the nearest is OUTBOX_PURGER_RETENTION");
    CHECK_THROWS_WITH(with("OUTBOX_ROUTES_EU_TOPIC", "t"), ContainsSubstring("OUTBOX_ROUTES_EU_TOPICS"));
    for (const auto* name : {"OUTBOX_SERVICE_HOST", "OUTBOX_REDIS_PORT", "OUTBOX_PORT_9464_TCP_ADDR", "OUTBOX_TOPIC",
                             "OUTBOX_ROUTES_US_TOPICS"})
        CHECK_NOTHROW(with(name, "tcp://10.0.0.1:9464"));
    CHECK_THROWS_WITH(configured("{}", {.environment = {{"OUTBOX_REDIS_URL", "redis://h"}}}).backend(),
                      ContainsSubstring("set OUTBOX_BACKEND=redis"));
}

TEST_CASE("config: the values in force say where they come from, and hold no secret") {
    const auto values = configured(R"({"relay": {"batch_size": 7}, "kafka": {"brokers": "b", "password": "hunter2",
                                       "settings": {"sasl.password": "hunter2", "ssl.key.pem": "hunter2", "acks": "all"}}})",
                                   {.environment = {{"OUTBOX_LEASE_TTL", "0.1m"}}})
                            .values();
    const auto shown = [&](const std::string& path) {
        return values.at(path).value.value_or("-") + " from " + values.at(path).origin;
    };
    CHECK(shown("relay.batch_size") == "7 from file");
    CHECK(shown("lease.ttl") == "6s from OUTBOX_LEASE_TTL");
    CHECK(shown("log_level") == "info from default");
    CHECK(shown("purger.retention") == "- from default");
    CHECK(shown("kafka.password") == "(hidden) from file");
    CHECK(shown("kafka.settings") == "acks=all, sasl.password=(hidden), ssl.key.pem=(hidden) from file");
    CHECK_FALSE(values.contains("redis.timeout"));

    const auto url = [](const std::string& given) {
        return configured("{}", {.environment = {{"OUTBOX_POSTGRES_URL", given}}})
            .values()
            .at("postgres.url")
            .value.value();
    };
    CHECK(url("postgresql://shop:hunter2@db:5432/shop") == "postgresql://shop:(hidden)@db:5432/shop");
    for (const auto* given :
         {"host=db password = 'a@b hunter2'", "postgresql://db/x?password=a@hunter2", "redis://hunter2@db",
          "postgresql://u:a@b/hunter2password@db", "postgresql://u:x@db?sslpassword=hunter2", "u:hunter2@db",
          "host=db scram_client_key=hunter2", "postgresql://db?p%61ssword=hunter2"})
        CHECK_THAT(url(given), !ContainsSubstring("hunter2"));
}

TEST_CASE("config: the reference page lists exactly the options that are read") {
    auto read =
        configured(R"({"routes": {"NAME": {"source": "kafka", "topics": ["t"], "group": "g"}}})").option_names();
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
