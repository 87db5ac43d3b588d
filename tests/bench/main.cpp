#include "benchmarks.hpp"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <iostream>

int main(int argc, char** argv) try {
    using Run = void (*)(const bench::Settings&);
    const std::vector<std::pair<std::string, Run>> benchmarks{
        {"drain", bench::drain},
        {"memory", bench::drain},
        {"hot-key", bench::hot_key},
        {"old-snapshot", bench::old_snapshot},
        {"big-backlog", bench::big_backlog},
        {"big-status", bench::big_status},
        {"scrape", bench::scrape},
        {"latency", bench::latency},
        {"latency-p50", bench::latency},
        {"latency-p99", bench::latency},
        {"enqueue", bench::enqueue},
        {"enqueue-batch", bench::enqueue_batch},
        {"purge", bench::purge},
        {"exactly-once", bench::exactly_once},
        {"fenced-drain", bench::fenced_drain},
        {"bad-share", bench::bad_share},
        {"redis-drain", bench::redis_drain},
        {"redis-enqueue", bench::redis_enqueue},
        {"consume", bench::consume},
        {"stream-consume", bench::stream_consume},
        {"kafka-consume", bench::kafka_consume},
        {"inbox", bench::inbox},
        {"deadlines", bench::deadlines},
        {"held-drain", bench::held_drain},
        {"idle", bench::idle},
        {"shapes", bench::shapes},
        {"soak", bench::soak},
    };
    bench::Settings settings;
    std::vector<std::string> chosen;
    CLI::App app{"Measures outbox against its references. docs/performance.md has the method."};
    app.add_option("name", chosen, "What to measure; all but the soak if none")->check(CLI::IsMember(benchmarks));
    app.add_flag("--json", settings.json, "One JSON object a line");
    app.add_option("--chart", settings.chart, "An SVG file for the figures of drain");
    app.add_option("--rounds", settings.rounds, "Rounds for each median")->check(CLI::Range(1, 99));
    app.add_option("--scale", settings.scale, "Multiplies the sizes")->check(CLI::Range(0.001, 100.0));
    CLI11_PARSE(app, argc, argv);

    bench::warm_up(settings);
    std::set<Run> done;
    for (const auto& [name, run] : benchmarks) {
        const bool wanted = chosen.empty() ? name != "soak" : std::ranges::count(chosen, name) > 0;
        if (wanted && done.insert(run).second) run(settings);
    }
} catch (const std::exception& error) {
    std::cerr << "bench: " << error.what() << '\n';
    return 1;
}
