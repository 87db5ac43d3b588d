#pragma once

#include "support/postgres.hpp"
#include "workload.hpp"

#include <algorithm>
#include <csignal>
#include <string>
#include <vector>

namespace bench {

/// A filled outbox, to be drained any number of times by `outboxctl relay` with its default options.
class Backlog {
public:
    explicit Backlog(const Workload& workload) : count_{workload.count} {
        workload.in_batches(topic_, [&](const auto& batch) { store_.commit(batch); });
        store_.sql("VACUUM ANALYZE @.log");
        store_.sql("CHECKPOINT");
    }

    /// Messages a second.
    double drain(const std::vector<std::string>& flags = {}) {
        store_.sql("DELETE FROM @.readers");
        Sink sink{topic_};
        std::vector<std::string> command{"outboxctl", "relay"};
        command.insert(command.end(), flags.begin(), flags.end());
        support::Process relay{command, store_.environment()};
        sink.await(count_);
        peak_memory_ = std::max(peak_memory_, relay.peak_memory());
        relay.signal(SIGTERM);
        relay.wait();
        return sink.check(count_);
    }

    /// The relay's highest resident memory in any drain.
    [[nodiscard]] double peak_megabytes() const { return static_cast<double>(peak_memory_) / 1e6; }
    [[nodiscard]] support::PostgresStore& store() { return store_; }

private:
    support::PostgresStore store_;
    std::string topic_ = support::unique_name();
    std::size_t count_;
    std::size_t peak_memory_ = 0;
};

}  // namespace bench
