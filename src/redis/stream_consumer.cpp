#include "stream_reader.hpp"

#include <outbox/delivery/breaker_watch.hpp>

#include <spdlog/fmt/fmt.h>

#include <list>

namespace outbox {

struct RedisStreamConsumer::Parts {
    Parts(RedisOptions redis, StreamConsumerOptions chosen, std::shared_ptr<Handlers> target)
        : group{std::move(redis), std::move(chosen)}, handlers{std::move(target)} {
        util::require(handlers != nullptr, "handlers", "must not be null");
    }

    redis::StreamGroup group;
    const StreamConsumerOptions& options = group.options;
    std::shared_ptr<Handlers> handlers;
    Logger logger{options.logger, options.clock};
    const spi::Reporting reporting{.clock = *options.clock, .logger = logger, .observer = *options.observer};
    const spi::BreakerWatch watch{options.breaker, reporting, "group", options.group};
    redis::StreamTally tally;
    /// Held for the whole of a start or a stop.
    std::mutex lifecycle;
    std::atomic<bool> running = false;
    /// Held to change `readers`, and to read it outside a start or a stop.
    mutable std::mutex mutex;
    std::list<redis::StreamReader> readers;
};

RedisStreamConsumer::RedisStreamConsumer(RedisOptions redis, StreamConsumerOptions options,
                                         std::shared_ptr<Handlers> handlers)
    : parts_{std::make_unique<Parts>(std::move(redis), std::move(options), std::move(handlers))} {}

RedisStreamConsumer::~RedisStreamConsumer() {
    RedisStreamConsumer::stop(std::chrono::steady_clock::now() + std::chrono::seconds{10});
}

void RedisStreamConsumer::start(const std::stop_token& cancelled) {
    auto& parts = *parts_;
    const std::scoped_lock starting{parts.lifecycle};
    if (parts.running) return;
    std::map<const redis::Client*, std::vector<std::string>> together;
    for (const auto& stream : parts.options.streams) {
        parts.group.create(stream, parts.options.start_from, cancelled);
        try {
            parts.group.store_retention(stream, cancelled);
        } catch (const StoreError& error) {
            parts.logger.error("group " + parts.options.group + " cannot store its retention yet", error.what());
        }
        together[&parts.group.clients.of(stream, cancelled)].push_back(stream);
    }
    const std::scoped_lock lock{parts.mutex};
    parts.readers.clear();
    for (auto& [client, streams] : together)
        parts.readers.emplace_back(parts.group, std::move(streams), *parts.handlers, parts.reporting, parts.tally);
    parts.running = true;
    parts.logger.info(fmt::format("consumer {} of group {} started", parts.options.consumer, parts.options.group));
}

bool RedisStreamConsumer::stop(Cutoff deadline) {
    const std::scoped_lock stopping{parts_->lifecycle};
    parts_->running = false;
    const auto left = std::chrono::duration_cast<Duration>(deadline - std::chrono::steady_clock::now());
    for (auto& reader : parts_->readers) reader.wind_down(parts_->options.clock->now() + left / 3 * 2);
    return std::ranges::all_of(parts_->readers, [&](const auto& reader) { return reader.wait_until(deadline); });
}

Health RedisStreamConsumer::health() const {
    if (!parts_->running) return {Health::Status::down, {"not running"}};
    Health health;
    const std::scoped_lock lock{parts_->mutex};
    for (const auto& reader : parts_->readers) {
        const auto part = reader.health();
        for (const auto& reason : part.reasons) health.report(part.status, reason);
    }
    if (parts_->options.breaker->state() == BreakerState::open)
        spi::degrade(health, "group ", parts_->options.group, ": breaker open");
    return health;
}

StreamCounts RedisStreamConsumer::counts() const { return parts_->tally.get(); }

std::vector<PoisonEntry> RedisStreamConsumer::poison(std::size_t limit) const {
    std::vector<PoisonEntry> all;
    for (const auto& stream : parts_->options.streams) {
        if (all.size() >= limit) break;
        auto& group = parts_->group;
        for (auto& one : group.poison.read(group.poison_place(stream), {}, limit - all.size(), {}))
            all.push_back({stream, std::move(one.place), std::move(one.message), one.attempts, std::move(one.reason)});
    }
    return all;
}

bool RedisStreamConsumer::replay(const std::string& stream, const std::string& entry, Force force) {
    if (force == Force::no) {
        const auto topic = parts_->group.poison.read_entry(parts_->group.poison_place(stream), entry, {}).message.topic;
        if (const auto horizon = parts_->handlers->inbox_horizon(topic))
            spi::check_horizon(redis::StreamId::parse(entry).time(), *horizon);
    }
    return parts_->group.settle(stream, entry, {"replay"}, {});
}

bool RedisStreamConsumer::discard(const std::string& stream, const std::string& entry) {
    return parts_->group.settle(stream, entry, {"discard"}, {});
}

}  // namespace outbox
