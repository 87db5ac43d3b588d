#include "benchmarks.hpp"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <iostream>

int main(int argc, char** argv) try {
    using Benchmark = std::pair<std::string, void (*)(const bench::Settings&)>;
    const std::vector<Benchmark> benchmarks{
        {"drain", bench::drain},
        {"hot-key", bench::hot_key},
        {"exactly-once", bench::exactly_once},
        {"old-snapshot", bench::old_snapshot},
        {"enqueue", bench::enqueue},
        {"redis-drain", bench::redis_drain},
        {"redis-enqueue", bench::redis_enqueue},
    };
    bench::Settings settings;
    std::vector<std::string> chosen;
    CLI::App app{"Measures outbox against its references. docs/performance.md has the method."};
    app.add_option("name", chosen, "What to measure; everything if none")->check(CLI::IsMember(benchmarks));
    app.add_flag("--json", settings.json, "One JSON object a line");
    app.add_option("--rounds", settings.rounds, "Rounds for each median")->check(CLI::Range(1, 99));
    app.add_option("--scale", settings.scale, "Multiplies the sizes")->check(CLI::Range(0.001, 100.0));
    CLI11_PARSE(app, argc, argv);

    bench::warm_up(settings);
    for (const auto& [name, run] : benchmarks) {
        if (chosen.empty() || std::ranges::count(chosen, name) > 0) run(settings);
    }
} catch (const std::exception& error) {
    std::cerr << "bench: " << error.what() << '\n';
    return 1;
}
