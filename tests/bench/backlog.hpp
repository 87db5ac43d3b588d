#pragma once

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
        workload.in_batches(topic_, [&](const auto& batch) { store_->commit(batch); });
        if (const auto* postgres = dynamic_cast<support::PostgresStore*>(store_.get())) {
            postgres->sql("VACUUM ANALYZE @.log");
            postgres->sql("CHECKPOINT");
        }
    }

    /// Messages a second.
    double drain(const std::vector<std::string>& flags = {}) {
        Sink sink{topic_};
        std::vector<std::string> command{"outboxctl", "relay"};
        command.insert(command.end(), flags.begin(), flags.end());
        support::Process relay{command, support::environment_of(*store_)};
        sink.await(count_);
        peak_memory_ = std::max(peak_memory_, relay.peak_memory());
        relay.signal(SIGTERM);
        relay.wait();
        const auto backend = store_->connect();
        const auto catalog = backend->catalog({});
        backend->swap_readers(catalog, {}, std::array{catalog.readers.at(0).reader.id}, {});
        return sink.check(count_);
    }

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
