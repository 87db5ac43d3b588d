#pragma once

#include "books.hpp"
#include "instances.hpp"
#include "purge_watch.hpp"
#include "services.hpp"

#include <fstream>
#include <memory>
#include <string>
#include <vector>

namespace chaos {

struct Settings {
    double minutes = 1;
    unsigned seed = 1;
    int brokers = 3;
    bool exactly_once = false;
    std::string backend = "postgres";
    /// If any are given, only the faults whose name contains one.
    std::vector<std::string> only{};
};

/// Everything that takes part in a run.
struct Stage {
    Stage(const Settings& chosen, Report& findings)
        : settings{chosen},
          report{findings},
          redis{chosen.backend == "redis" ? std::make_unique<SentinelPair>() : nullptr},
          postgres{redis ? nullptr : std::make_unique<PostgresPair>()},
          kafka{chosen.brokers},
          books{redis ? redis_books(redis->url()) : postgres_books(postgres->url(false))},
          instances{configure_instances(), report},
          purge_watch{books->backend(), Instances::longest_retention, report} {}

    [[nodiscard]] Pair& store() const { return redis ? static_cast<Pair&>(*redis) : *postgres; }

    const Settings settings;
    Report& report;
    /// The store is one of these two.
    std::unique_ptr<SentinelPair> redis;
    std::unique_ptr<PostgresPair> postgres;
    SentinelPair stream;
    KafkaCluster kafka;
    Journal journal;
    std::unique_ptr<Books> books;
    Instances instances;
    PurgeWatch purge_watch;

private:
    /// The addresses are in the environment, where they replace any that this process has inherited.
    [[nodiscard]] support::Environment configure_instances() const {
        const auto file = kafka.folder() / "outbox.json";
        std::ofstream{file} << R"({"http": {"listen": "off"}, "purger": {"interval": "3s"}, "routes": {)"
                            << R"("stream": {"publisher": "streams", "topics": [")" << topics[stream_topic].name
                            << R"("]}, "kafka": {"topics": [")" << topics[0].name << R"(", ")" << topics[1].name
                            << R"(", ")" << topics[2].name << R"("], "exactly_once": )" << std::boolalpha
                            << settings.exactly_once << "}}}";
        return {{"OUTBOX_CONFIG", file},
                {"OUTBOX_BACKEND", settings.backend},
                {"OUTBOX_POSTGRES_URL", postgres ? postgres->url(true) : ""},
                {"OUTBOX_REDIS_URL", redis ? redis->url() : ""},
                {"OUTBOX_REDIS_SENTINEL_PRIMARY", redis ? "primary" : ""},
                {"OUTBOX_STREAMS_URL", stream.url()},
                {"OUTBOX_STREAMS_SENTINEL_PRIMARY", "primary"},
                {"OUTBOX_KAFKA_BROKERS", kafka.addresses(true)}};
    }
};

}  // namespace chaos
