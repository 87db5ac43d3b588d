#include "consuming.hpp"

#include "patience.hpp"
#include "report.hpp"
#include "support/kafka.hpp"
#include "support/postgres.hpp"
#include "support/redis.hpp"
#include "support/server.hpp"

#include <outbox/admin/snapshot.hpp>

#include <csignal>
#include <fstream>
#include <future>
#include <iostream>
#include <random>

namespace chaos {
namespace {

/// A process that is started again whenever it ends. Only the main thread may use it.
struct Supervised {
    std::vector<std::string> command;
    support::Environment environment;
    std::unique_ptr<support::Process> process{};
    /// Until then it stays down, or frozen.
    steady_clock::time_point resume_at{};
    std::string log{};

    void supervise() {
        if (steady_clock::now() < resume_at) return;
        if (process && process->running()) return process->signal(SIGCONT);
        if (process) {
            // Status 2 is a start while a server was down.
            const int status = process->wait();
            log += cat("--- ", command.back(), " ended with status ", status, "\n", process->output());
            if (status > 2 && status != 128 + SIGKILL && status != 128 + SIGTERM)
                throw std::runtime_error{cat("a process crashed with status ", status, ": ", process->output())};
        }
        process = std::make_unique<support::Process>(command, environment);
        resume_at = steady_clock::now() + 1s;
    }
};

class ConsumingRun {
public:
    explicit ConsumingRun(unsigned seed) : random_{seed} {
        support::KafkaAdmin{brokers_}.create_topic({}, 6, "kafka");
        outbox::PostgresBackend{{.url = writer_url_}}.prepare({});
        in_writer("CREATE TABLE accounts AS SELECT generate_series(0, 99) AS account, 0 AS postings");
        in_consumer(ledger_tables);
        const auto file = kafka_.folder() / "outbox.json";
        std::ofstream{file} << R"({"http": {"listen": "off"}, "routes": {"kafka": {"topics": ["kafka"]},)"
                            << R"("stream": {"publisher": "streams", "topics": ["stream"]}}})";
        support::Environment environment{{"OUTBOX_CONFIG", file},
                                         {"OUTBOX_POSTGRES_URL", writer_url_},
                                         {"OUTBOX_KAFKA_BROKERS", brokers_},
                                         {"OUTBOX_STREAMS_URL", support::redis_url(redis_.port())}};
        processes_.push_back({{"outboxctl", "relay"}, environment});
        environment["OUTBOX_POSTGRES_URL"] = consumer_url_;
        for (const auto* name : {"one", "two", "three"})
            processes_.push_back(
                {{std::filesystem::read_symlink("/proc/self/exe"), "--be-consumer", name}, environment});
    }

    void run_faults(double minutes) {
        const std::jthread writer{[this, seed = random_()](const std::stop_token& stop) { write(seed, stop); }};
        auto next = steady_clock::now() + 5s;
        for (const auto end = steady_clock::now() + (1min * minutes); steady_clock::now() < end;) {
            supervise();
            if (steady_clock::now() < next) continue;
            start_fault();
            next = steady_clock::now() + (1ms * (random_() % 8000));
        }
        if (server_fault_.valid()) server_fault_.get();
    }

    /// Waits for as long as effects keep coming.
    void settle() {
        const auto owed = std::to_string(2 * std::stoll(in_writer("SELECT sum(postings) FROM accounts")));
        outbox::PostgresBackend store{{.url = consumer_url_}};
        std::string effects;
        for (auto progress_at = steady_clock::now(); steady_clock::now() < progress_at + 2min;) {
            for (int i = 0; i < 10; ++i) supervise();
            const auto now = in_consumer("SELECT count(*) FROM ledger");
            if (std::exchange(effects, now) != now) progress_at = steady_clock::now();
            const auto snapshot = outbox::take_snapshot(store, 1h);
            const auto idle = [](const auto& route) { return route.backlog == 0 && route.held_lanes == 0; };
            // Repeats need time to show.
            if (effects == owed && snapshot.store.scheduled == 0 && std::ranges::all_of(snapshot.routes, idle) &&
                steady_clock::now() > progress_at + 5s)
                return;
        }
    }

    /// Prints the summary. False if a guarantee was broken.
    bool check(unsigned seed) {
        in_consumer(
            "CREATE TABLE owed AS SELECT topic, account, generate_series(0, postings - 1) AS number FROM (VALUES " +
            in_writer("SELECT string_agg(format('(%s, %s)', account, postings), ',') FROM accounts") +
            ") AS accounts (account, postings), unnest('{kafka,stream}'::text[]) AS topic");
        const auto count = [&](const std::string& rows) {
            return in_consumer("SELECT count(*) FROM (" + rows + ") AS rows");
        };
        const std::string effects = "SELECT topic, account, number FROM ledger";
        // Several consumers of a stream keep no order.
        const std::vector<std::pair<std::string, std::string>> faults{
            {"lost", "TABLE owed EXCEPT " + effects},
            {"phantom", effects + " EXCEPT TABLE owed"},
            {"repeated", effects + " GROUP BY 1, 2, 3 HAVING count(*) > 1"},
            {"reordered",
             "SELECT FROM (SELECT number < lag(number) OVER (PARTITION BY account ORDER BY turn) AS wrong FROM ledger "
             "WHERE topic = 'kafka') AS pairs WHERE wrong"},
            {"deadlines early", "SELECT FROM timers WHERE fired_at < due_at"},
            {"fired after a cancel", "SELECT FROM timers WHERE cancelled AND fired > 0"},
            {"not fired just once", "SELECT FROM timers WHERE NOT cancelled AND fired <> 1"}};
        auto summary =
            cat("consuming, seed ", seed, ": ", fault_count_, " faults, ", count("TABLE owed"), " committed, ",
                count("TABLE timers"), " deadlines, ", count("SELECT FROM timers WHERE cancelled"), " cancelled");
        bool clean = count("TABLE timers") != "0";
        for (const auto& [name, rows] : faults) {
            const auto found = count(rows);
            summary += cat(", ", found, " ", name);
            clean = clean && found == "0";
        }
        if (!clean) keep_logs();
        std::cout << summary << '\n';
        return clean;
    }

private:
    std::string in_writer(const std::string& sql) const { return support::Sql{writer_url_, "outbox"}(sql); }
    std::string in_consumer(const std::string& sql) const { return support::Sql{consumer_url_, "outbox"}(sql); }

    /// The writer's database has no faults, so its accounts say what was committed.
    void write(std::mt19937::result_type seed, const std::stop_token& stop) const {
        support::Sql sql{writer_url_, "outbox"};
        for (std::mt19937 random{seed}; !stop.stop_requested(); std::this_thread::sleep_for(10ms)) {
            const auto account = std::to_string(random() % (random() % 2 == 0 ? 5 : 100));
            const auto number = sql("BEGIN; UPDATE accounts SET postings = postings + 1 WHERE account = " + account +
                                    " RETURNING postings - 1");
            for (const auto* topic : {"kafka", "stream"}) sql.enqueue(topic, account, number);
            sql(random() % 10 == 0 ? "ROLLBACK" : "COMMIT");
        }
    }

    void supervise() {
        std::this_thread::sleep_for(100ms);
        for (auto& one : processes_) one.supervise();
    }

    /// A consumer that is frozen for over ten seconds loses its place in the group, and wakes up without knowing.
    void start_fault() {
        const auto roll = random_() % 10;
        if (roll >= 8) return disturb_a_server();
        auto& one = processes_.at(random_() % processes_.size());
        if (steady_clock::now() < one.resume_at) return;
        const auto [number, verb] = roll < 3   ? std::pair{SIGKILL, "kill "}
                                    : roll < 6 ? std::pair{SIGSTOP, "freeze "}
                                               : std::pair{SIGTERM, "stop "};
        note(verb + one.command.back());
        one.process->signal(number);
        one.resume_at = steady_clock::now() + (1ms * (random_() % 18'000));
    }

    void disturb_a_server() {
        if (server_fault_.valid() && server_fault_.wait_for(0s) != std::future_status::ready) return;
        if (server_fault_.valid()) server_fault_.get();
        const bool broker = random_() % 4 == 0;
        const std::string verb = random_() % 2 == 0 ? "kill" : "stop";
        note(verb + (broker ? " the broker" : " the consumers' store"));
        server_fault_ = std::async(std::launch::async,
                                   [&server = broker ? kafka_ : consumer_, verb, pause = 1ms * (random_() % 5000)] {
                                       server.tell(verb);
                                       std::this_thread::sleep_for(pause);
                                       server.start();
                                   });
    }

    void note(const std::string& fault) {
        ++fault_count_;
        report_.note(fault);
    }

    void keep_logs() const {
        const auto file = std::filesystem::temp_directory_path() / (support::unique_name("outbox-chaos") + ".log");
        std::ofstream out{file};
        out << report_.events();
        for (const auto& one : processes_)
            out << one.log << "--- " << one.command.back() << '\n' << one.process->output();
        std::cout << "The faults and every process's log are in " << file.string() << '\n';
    }

    std::mt19937 random_;
    Report report_{std::cout};
    support::Server writer_{"postgres"};
    support::Server consumer_{"postgres"};
    support::Server kafka_{"kafka", {"1"}};
    support::Server redis_{"redis"};
    const std::string writer_url_ = support::postgres_url(writer_.port());
    const std::string consumer_url_ = support::postgres_url(consumer_.port());
    const std::string brokers_ = support::loopback(kafka_.port("1/port"));
    std::vector<Supervised> processes_;
    int fault_count_ = 0;
    std::future<void> server_fault_;
};

}  // namespace

int run_consuming(double minutes, unsigned seed) {
    std::cout << "seed " << seed << '\n';
    ConsumingRun run{seed};
    run.run_faults(minutes);
    run.settle();
    return run.check(seed) ? 0 : 1;
}

}  // namespace chaos
