// Real writers, relays and servers under random faults. docs/guarantees.md describes it.

#include "backlog.hpp"
#include "consumers.hpp"
#include "consuming.hpp"
#include "faults.hpp"

#include <outbox/admin/dead_letters.hpp>

#include <CLI/CLI.hpp>

#include <future>
#include <iostream>
#include <list>
#include <thread>

namespace {

using namespace chaos;

Posting random_posting(std::mt19937& random) {
    Posting posting;
    posting.accounts.assign(1 + (random() % 4), random() % busy_accounts);
    posting.oversized = random() % 2000 == 0;
    posting.stays_open = 1ms * (random() % 500 == 0 ? 3000 : random() % 100);
    posting.rolls_back = random() % 10 == 0;
    posting.asynchronous = random() % 4 == 0;
    return posting;
}

void keep_writing(Stage& stage, unsigned seed, const std::stop_token& stop) {
    for (std::mt19937 random{seed}; !stop.stop_requested();) {
        try {
            for (const auto post = stage.books->connect(stage.journal); !stop.stop_requested();)
                post(random_posting(random));
        } catch (const std::exception&) {
            std::this_thread::sleep_for(200ms);
        }
    }
}

/// Runs faults side by side. They are dealt from a shuffled deck, so each has its turn before any has another.
class FaultRunner {
public:
    explicit FaultRunner(Stage& stage) : stage_{stage}, all_{faults(stage)}, random_{stage.settings.seed} {}
    FaultRunner(const FaultRunner&) = delete;
    FaultRunner& operator=(const FaultRunner&) = delete;
    ~FaultRunner() { time_up_.request_stop(); }

    /// Returns how many there were, with all of them healed.
    int run() {
        const auto end = steady_clock::now() + (1min * stage_.settings.minutes);
        int count = 0;
        for (auto next = steady_clock::now() + 2s; !time_up_.stop_requested() || !active_.empty();) {
            std::this_thread::sleep_for(100ms);
            stage_.instances.supervise();
            active_.remove_if([this](Active& one) { return ended(one); });
            if (steady_clock::now() >= end) {
                time_up_.request_stop();
            } else if (steady_clock::now() >= next && start_one()) {
                ++count;
                next = steady_clock::now() + (1ms * (random_() % 4000));
            }
        }
        return count;
    }

private:
    struct Active {
        const Fault* fault;
        std::future<void> done;
    };

    bool ended(Active& one) {
        if (one.done.wait_for(0s) != std::future_status::ready) return false;
        one.done.get();
        stage_.report.note("    " + one.fault->name + " is over");
        return true;
    }

    /// A fault that has to wait keeps later ones off its targets, or one that needs many would never start.
    bool start_one() {
        if (deck_.empty()) {
            for (const auto& fault : all_) deck_.push_back(&fault);
            std::ranges::shuffle(deck_, random_);
        }
        std::set<std::string> taken;
        const auto blocked = [&](const Fault* fault) {
            const auto expected = taken.size() + fault->targets.size();
            taken.insert(fault->targets.begin(), fault->targets.end());
            return taken.size() < expected;
        };
        for (const auto& one : active_) blocked(one.fault);
        const auto chosen = std::ranges::find_if_not(deck_, blocked);
        if (chosen == deck_.end()) return false;
        const auto* fault = *chosen;
        deck_.erase(chosen);
        stage_.report.note(fault->name);
        auto run = [fault, turn = Turn{std::mt19937{random_()}, time_up_.get_token()}]() mutable { fault->run(turn); };
        active_.push_back({fault, std::async(std::launch::async, std::move(run))});
        return true;
    }

    Stage& stage_;
    std::vector<Fault> all_;
    std::vector<const Fault*> deck_;
    std::mt19937 random_;
    std::stop_source time_up_;
    std::list<Active> active_;
};

/// The keeper goes first: until it has stored its retention, a shorter one is rightly the longest.
void start_instances(Stage& stage) {
    for (std::size_t i = 0; i < Instances::count; ++i) {
        stage.instances.want(i, true);
        for (const auto deadline = steady_clock::now() + 2min; !stage.instances.started(i);) {
            if (steady_clock::now() >= deadline) throw std::runtime_error{cat("instance ", i, " did not start")};
            stage.instances.supervise();
            std::this_thread::sleep_for(50ms);
        }
    }
}

/// Reads until the store has nothing left to send and all is well, or until nothing has come for a long time.
void drain(Stage& stage, Checker& checker) {
    for (const auto& topic : std::span{topics}.first(kafka_topics)) stage.kafka.raise_size_limit(topic.name, true);
    const auto store = stage.books->backend();
    const auto sent_all = [&] {
        outbox::DeadLetters{store}.replay({});
        return backlog(*store, false).empty();
    };
    Consumers consumers{stage, checker};
    const auto deadline = steady_clock::now() + 10min;
    auto last_record = steady_clock::now();
    std::string trouble;
    while (steady_clock::now() < std::min(deadline, last_record + 90s)) {
        stage.instances.supervise();
        trouble = wait_for(sent_all, 0s);
        if (consumers.poll()) last_record = steady_clock::now();
        // Late duplicates and phantoms need time to show.
        if (trouble.empty() && checker.complete() && steady_clock::now() > last_record + 4s) return;
        std::this_thread::sleep_for(500ms);
    }
    if (!trouble.empty()) stage.report.add(Violation::stuck, "the store was not drained at the end: " + trouble);
}

/// Returns the summary.
std::string run(Stage& stage) {
    const auto& settings = stage.settings;
    FaultRunner runner{stage};
    await("the store's replica", [&] { return stage.store().recovered(); });
    start_instances(stage);
    std::vector<std::jthread> writers(4);
    for (auto seed = settings.seed * 100; auto& writer : writers)
        writer = std::jthread{[&stage, own = ++seed](const std::stop_token& stop) { keep_writing(stage, own, stop); }};
    const int faults = runner.run();
    writers.clear();

    stage.report.note("checking");
    insist("the books", [&] { stage.journal.found_in_books(stage.books->lines()); });
    Checker checker{stage.journal.lines(), settings.exactly_once, stage.report};
    drain(stage, checker);
    checker.conclude();
    if (checker.committed == 0) stage.report.add(Violation::stuck, "no writer could commit");

    using enum Violation;
    const auto count = [&](Violation kind) { return stage.report.count(kind); };
    return cat(settings.backend, settings.exactly_once ? ", exactly once" : ", at least once", ", seed ", settings.seed,
               ": ", faults, " faults, ", checker.committed, " committed, ", count(lost), " lost, ", count(phantom),
               " phantom, ", count(reordered), " reordered, ", count(stale), " stale, ", checker.repeated_in_kafka,
               " duplicated in Kafka and ", checker.repeated_in_stream, " in the stream, ", checker.forgotten,
               " forgotten, ", count(stuck), " stuck, ", count(purged_early), " purged early");
}

/// The servers' folders go with the run, so the file is not among them.
void explain_failure(const Stage& stage, const std::string& summary) {
    const auto file = std::filesystem::temp_directory_path() / (support::unique_name("outbox-chaos") + ".log");
    std::ofstream{file} << summary << "\n--- violations\n"
                        << stage.report.violations(1000) << "--- faults\n"
                        << stage.report.events() << stage.instances.logs();
    std::cout << stage.report.violations(5) << "The violations, the faults and every relay's log are in "
              << file.string() << '\n';
}

int run_and_report(const Settings& settings) {
    std::cout << "seed " << settings.seed << '\n';
    Report report{std::cout};
    Stage stage{settings, report};
    try {
        const auto summary = run(stage);
        if (!report.clean()) explain_failure(stage, summary);
        std::cout << summary << '\n';
        return report.clean() ? 0 : 1;
    } catch (const std::exception& error) {
        explain_failure(stage, error.what());
        throw;
    }
}

}  // namespace

int main(int argc, char** argv) try {
    Settings settings{.seed = std::random_device{}() % 1'000'000};
    CLI::App app{"Writes and relays under random faults, then checks what arrived."};
    app.add_option("--minutes", settings.minutes, "How long the faults go on")->check(CLI::Range(0.1, 600.0));
    app.add_option("--seed", settings.seed, "Chooses the faults and the writes");
    app.add_option("--brokers", settings.brokers, "The size of the Kafka cluster")->check(CLI::IsMember({1, 3}));
    app.add_option("--backend", settings.backend, "The store")->check(CLI::IsMember({"postgres", "redis"}));
    app.add_flag("--exactly-once", settings.exactly_once, "Run the Kafka route with it, and allow no duplicate there");
    app.add_option("--only", settings.only, "Only the faults whose name contains one of these, such as late or wipe")
        ->delimiter(',');
    const auto* consume = app.add_flag("--consume", "Check the effects of consumers instead, on PostgreSQL");
    std::string consumer;
    app.add_option("--be-consumer", consumer)->group("");
    CLI11_PARSE(app, argc, argv);
    if (!consumer.empty()) return run_consumer(consumer);
    // Plain hiredis raises this when a server has died. If it were ignored, the relays would inherit that.
    std::signal(SIGPIPE, [](int) {});
    return *consume ? run_consuming(settings.minutes, settings.seed) : run_and_report(settings);
} catch (const std::exception& error) {
    std::cerr << "chaos: " << error.what() << '\n';
    return 2;
}
