#pragma once

#include "connection.hpp"

#include <outbox/spi/finding.hpp>
#include <outbox/util/guarded.hpp>
#include <outbox/util/per_process.hpp>

#include <functional>

namespace outbox::redis {

/// What Sentinels know of a primary.
struct SentinelView {
    Endpoint primary;
    /// Rises with each failover. Absent if the user may not ask, and then a promotion shows only once it is over.
    std::optional<std::int64_t> epoch;
    /// A replica may have been promoted, and `primary` does not name it yet.
    bool promoting = false;
    /// Also those that are down.
    std::size_t replicas = 0;
    /// The other Sentinels that are up, at the addresses that they announce. Absent if the user may not ask.
    std::optional<std::vector<Endpoint>> peers;
};

/// Throws `StoreError`.
SentinelView ask_sentinel(Connection& sentinel, const std::string& name, const std::stop_token& stop);

/// All the Sentinels of a primary. Only the one that leads a failover knows of it at first, so each is asked.
/// Thread-safe.
class Sentinels {
public:
    /// Called from several threads at once.
    using AskOne = std::function<SentinelView(const Endpoint&, const std::stop_token&)>;

    /// Once one has answered, the others have `grace`, and as long again as that one took.
    Sentinels(std::vector<Endpoint> seeds, Duration grace) : seeds_{std::move(seeds)}, grace_{grace} {}

    /// The newest view among the seeds and their peers, which are asked together. One that was silent lately is
    /// waited for only if no other answers. If none does, throws what `ask_one` threw: a `Refused`, if there was one.
    SentinelView ask(const AskOne& ask_one, const std::stop_token& stop);

    /// What could have hidden a failover from the last `ask`.
    [[nodiscard]] std::vector<Finding> findings() const { return findings_->get(); }

private:
    class Round;

    struct Silence {
        int times = 0;
        Cutoff awaited_from{};
    };
    /// By host and port.
    using Silences = std::map<std::string, Silence>;

    std::vector<Endpoint> seeds_;
    Duration grace_;
    util::PerProcess<util::Guarded<Silences>> silences_;
    util::PerProcess<util::Guarded<std::vector<Finding>>> findings_;
};

}  // namespace outbox::redis
