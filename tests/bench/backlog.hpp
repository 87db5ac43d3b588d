#pragma once

#include <outbox/admin/routes.hpp>
#include "harness.hpp"
#include "support/stores.hpp"
#include "workload.hpp"

#include <algorithm>
#include <csignal>
#include <string>
#include <vector>

namespace bench {

/// A filled outbox, to be drained any number of times by `outboxctl relay` with its default options.
class Backlog {
public:
    explicit Backlog(const Workload& workload, std::unique_ptr<support::Store> store = support::make_store("postgres"))
        : store_{std::move(store)}, count_{workload.count} {
        const auto start = std::chrono::steady_clock::now();
        workload.in_batches(topic_, [&](const auto& batch) { store_->commit(batch); });
        fill_rate = static_cast<double>(count_) / seconds_since(start);
        if (const auto* postgres = dynamic_cast<support::PostgresStore*>(store_.get())) {
            postgres->sql("VACUUM ANALYZE @.log");
            postgres->sql("CHECKPOINT");
        }
    }

    /// Messages a second.
    double drain(const std::vector<std::string>& flags = {}, support::Environment environment = {}) {
        Sink sink{topic_, topic_config};
        std::vector<std::string> command{"outboxctl", "relay"};
        command.insert(command.end(), flags.begin(), flags.end());
        environment.merge(support::environment_of(*store_));
        support::Process relay{command, environment};
        sink.await(count_);
        peak_memory_ = std::max(peak_memory_, relay.peak_memory());
        relay.signal(SIGTERM);
        relay.wait();
        outbox::Routes{store_->connect()}.remove("kafka", outbox::Force::yes);
        return sink.check(count_);
    }

    [[nodiscard]] const std::string& topic() const { return topic_; }
    [[nodiscard]] support::Store& store() { return *store_; }

    /// For the topic of each drain.
    support::KafkaSettings topic_config;

    /// Messages a second, through the C++ writer.
    double fill_rate = 0;

    /// The relay's highest resident memory in any drain.
    [[nodiscard]] double peak_megabytes() const { return static_cast<double>(peak_memory_) / 1e6; }
    [[nodiscard]] support::PostgresStore& postgres() { return dynamic_cast<support::PostgresStore&>(*store_); }

private:
    std::unique_ptr<support::Store> store_;
    std::string topic_ = support::unique_name();
    std::size_t count_;
    std::size_t peak_memory_ = 0;
};

}  // namespace bench
