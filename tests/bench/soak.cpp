// Half an hour at a steady rate with a short retention. Memory, table size and latency must stay flat.

#include "benchmarks.hpp"
#include "support/postgres.hpp"
#include "workload.hpp"

#include <outbox/testing/eventually.hpp>

#include <pqxx/connection>
#include <pqxx/transaction>

#include <future>
#include <mutex>

namespace bench {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

/// A writer of batches, the relay, and a consumer that checks the order and notes latencies.
class Plant {
public:
    /// Writes for that long at `rate`, or as fast as it can with 0, and returns the rate until all had arrived.
    double run(double rate, std::chrono::duration<double> time) {
        const auto start = steady_clock::now();
        const auto first = sent_;
        while (steady_clock::now() < start + time) {
            if (rate > 0)
                std::this_thread::sleep_until(start +
                                              std::chrono::duration<double>{static_cast<double>(sent_ - first) / rate});
            std::vector<outbox::Message> batch;
            const auto now = steady_clock::now().time_since_epoch().count();
            while (batch.size() < 500)
                std::memcpy(&batch.emplace_back(Workload{}.message(topic_, sent_++)).payload->at(8), &now, sizeof now);
            pqxx::work transaction{connection_};
            writer_.enqueue_many(transaction, batch);
            transaction.commit();
        }
        if (!outbox::testing::eventually([&] { return received_ >= sent_; }, 2min) || wrong_ || received_ != sent_) {
            throw std::runtime_error{"records are missing, repeated or out of order"};
        }
        return static_cast<double>(sent_ - first) / seconds_since(start);
    }

    /// The relay's peak MB, the table's MB, and the 99th percentile of milliseconds since the last call.
    std::array<double, 3> sample() {
        const std::scoped_lock lock{mutex_};
        auto all = std::exchange(latencies_, {});
        std::ranges::sort(all);
        return {static_cast<double>(relay_.peak_memory()) / 1e6,
                static_cast<double>(store_.connect()->read_stats({}).bytes) / 1e6, all.at((all.size() - 1) * 99 / 100)};
    }

private:
    void consume(const std::stop_token& stop) {
        support::TopicReader reader{topic_};
        std::unordered_map<std::string, std::uint64_t> latest;
        while (!stop.stop_requested()) {
            reader.poll([&](const rd_kafka_message_t& record) {
                const std::string_view payload{static_cast<const char*>(record.payload), record.len};
                if (std::exchange(latest[{static_cast<const char*>(record.key), record.key_len}],
                                  number_of(payload) + 1) > number_of(payload))
                    wrong_ = true;
                if (received_++ % 100 != 0) return;
                const steady_clock::time_point sent{steady_clock::duration{number_of(payload.substr(8))}};
                const std::scoped_lock lock{mutex_};
                latencies_.push_back(seconds_since(sent) * 1000);
            });
        }
    }

    [[nodiscard]] support::Environment environment() const {
        auto all = store_.environment();
        all.insert({{"OUTBOX_PURGER_RETENTION", "10s"}, {"OUTBOX_PURGER_INTERVAL", "5s"}});
        return all;
    }

    support::PostgresStore store_;
    std::string topic_ = support::KafkaAdmin{}.create_topic({{"retention.ms", "60000"}, {"segment.bytes", "16000000"}});
    support::Process relay_{{"outboxctl", "relay"}, environment()};
    pqxx::connection connection_{store_.options.url};
    outbox::PostgresWriter writer_{{.schema = store_.options.schema}};
    std::size_t sent_ = 0;
    std::atomic<std::size_t> received_ = 0;
    std::atomic<bool> wrong_ = false;
    std::mutex mutex_;
    std::vector<double> latencies_;
    std::jthread consumer_{[this](const std::stop_token& stop) { consume(stop); }};
};

}  // namespace

void soak(const Settings& settings) {
    const double highest = Plant{}.run(0, 45s * settings.scale);
    std::cerr << "  highest sustained rate: " << highest << " msg/s\n";
    Plant plant;
    std::array<std::vector<double>, 3> samples;
    for (int i = 1; i <= 30; ++i) {
        const double rate = plant.run(highest / 2, 1min * settings.scale);
        const auto now = plant.sample();
        for (std::size_t j = 0; j < now.size(); ++j) samples.at(j).push_back(now.at(j));
        std::cerr << "  " << i << ": " << rate << " msg/s, relay " << now[0] << " MB, table " << now[1] << " MB, p99 "
                  << now[2] << " ms\n";
    }
    const std::array<std::array<const char*, 2>, 3> labels{
        {{"soak-memory", "MB"}, {"soak-table", "MB"}, {"soak-p99", "ms"}}};
    for (std::size_t j = 0; j < labels.size(); ++j) {
        const auto& all = samples.at(j);
        report(settings, labels.at(j)[0], labels.at(j)[1], median({all.end() - 10, all.end()}), "minutes-6-to-15",
               median({all.begin() + 5, all.begin() + 15}), {1.25, true});
    }
}

}  // namespace bench
