// Real writers, relays and servers under random faults. docs/guarantees.md describes it.

#include "checker.hpp"
#include "stage.hpp"

#include <outbox/testing/eventually.hpp>

#include <CLI/CLI.hpp>

#include <map>
#include <thread>

namespace {

using namespace chaos;
using namespace std::chrono_literals;
using std::chrono::steady_clock;

/// Returns how many there were, with all of them healed.
int inflict_faults(Stage& stage, const Settings& settings) {
    std::mt19937 random{settings.seed};
    const auto faults = stage.faults();
    std::map<std::string, std::pair<steady_clock::time_point, const Fault*>> active;
    const auto start = steady_clock::now();
    const auto end = start + (1min * settings.minutes);
    auto next = start + 2s;
    int count = 0;
    for (; steady_clock::now() < end || !active.empty(); std::this_thread::sleep_for(100ms)) {
        std::erase_if(active, [](const auto& item) {
            const auto& [until, fault] = item.second;
            return steady_clock::now() >= until && (fault->heal(), true);
        });
        stage.revive();
        if (steady_clock::now() < next || steady_clock::now() >= end) continue;
        const auto& fault = faults[random() % faults.size()];
        const auto lasts = 1ms * (random() % (random() % 8 == 0 ? 20'000 : 6000));
        if (active.contains(fault.target)) continue;
        std::cout << (steady_clock::now() - start) / 1s << " s: " << fault.target << ": " << fault.name << '\n'
                  << std::flush;
        fault.cause();
        ++count;
        active[fault.target] = {steady_clock::now() + lasts, &fault};
        next = steady_clock::now() + (1ms * (random() % 7000));
    }
    return count;
}

int run(const Settings& settings) {
    Stage stage{settings};
    std::vector<std::jthread> writers;
    writers.reserve(6);
    for (unsigned i = 0; i < 6; ++i) {
        writers.emplace_back([&, seed = (settings.seed * 100) + i](const std::stop_token& stop) {
            for (std::mt19937 random{seed}; !stop.stop_requested();) {
                try {
                    stage.books->write(random, stop);
                } catch (const std::exception&) {
                    std::this_thread::sleep_for(200ms);
                }
            }
        });
    }
    const int faults = inflict_faults(stage, settings);
    writers.clear();

    stage.raise_size_limit(true);
    const auto committed = stage.books->committed();
    Checker checker{committed};
    std::deque<support::TopicReader> consumers;
    for (const auto& topic : stage.topics) consumers.emplace_back(topic, 12, stage.brokers);
    const auto complete = [&] {
        stage.revive();
        stage.books->replay_dead();
        for (auto& consumer : consumers) {
            consumer.poll([&](const rd_kafka_message_t& record) {
                checker.see({static_cast<const char*>(record.payload), std::min<std::size_t>(record.len, 64)});
            });
        }
        return checker.lost() == 0;
    };
    outbox::testing::eventually(complete, 3min);
    // Time for late duplicates and phantoms to show.
    outbox::testing::eventually([&] { return complete(), false; }, 5s);

    const bool kept = !committed.empty() && checker.lost() + checker.phantom + checker.reordered == 0 &&
                      (!settings.exactly_once || checker.duplicated == 0);
    if (!kept) stage.print_logs();
    std::cout << settings.backend << (settings.exactly_once ? ", exactly once" : ", at least once") << ", seed "
              << settings.seed << ": " << faults << " faults, " << committed.size() << " committed, " << checker.lost()
              << " lost, " << checker.phantom << " phantom, " << checker.reordered << " reordered, "
              << checker.duplicated << " duplicated\n";
    return kept ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) try {
    Settings settings{.seed = std::random_device{}() % 1'000'000};
    CLI::App app{"Writes and relays under random faults, then checks what arrived."};
    app.add_option("--minutes", settings.minutes, "How long the faults go on")->check(CLI::Range(0.1, 600.0));
    app.add_option("--seed", settings.seed, "Chooses the faults and the writes");
    app.add_option("--brokers", settings.brokers, "The size of the Kafka cluster")->check(CLI::IsMember({1, 3}));
    app.add_option("--backend", settings.backend, "The store")->check(CLI::IsMember({"postgres", "redis"}));
    app.add_flag("--exactly-once", settings.exactly_once, "Run the relays with it, and allow no duplicate");
    CLI11_PARSE(app, argc, argv);
    return run(settings);
} catch (const std::exception& error) {
    std::cerr << "chaos: " << error.what() << '\n';
    return 2;
}
