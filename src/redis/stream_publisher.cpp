#include "server_checks.hpp"
#include "stream_adding.hpp"
#include "stream_clients.hpp"
#include "stream_keys.hpp"

#include <outbox/detail/current_error.hpp>
#include <outbox/detail/durability.hpp>
#include <outbox/detail/worker.hpp>
#include <outbox/redis/stream_publisher.hpp>

#include <set>
#include <unordered_set>

namespace outbox {

struct RedisStreamPublisher::Parts {
    Parts(RedisOptions redis, StreamPublisherOptions chosen) : clients{std::move(redis)}, options{std::move(chosen)} {
        options.fields.validate();
        for (const auto& [topic, stream] : options.streams) {
            detail::require(detail::is_legal_name(topic), "streams: the topic " + detail::quote(topic),
                            detail::name_rule);
            detail::require(!stream.empty(), "streams: the stream for " + topic, "must not be empty");
        }
    }

    [[nodiscard]] std::string stream_of(std::string_view topic) const {
        const auto found = options.streams.find(std::string{topic});
        return found == options.streams.end() ? std::string{topic} : found->second;
    }

    [[nodiscard]] bool fences() const { return std::ranges::count(options.waive, "fencing") == 0; }

    /// Adds the entries of one topic, behind `fence` unless that is null, and waits for the replicas.
    redis::Refusal add(std::span<const Entry* const> entries, redis::FencedAdder* fence, const std::stop_token& stop) {
        const redis::StreamBatch batch{stream_of(entries.front()->topic), entries, options.fields};
        auto& client = clients.of(batch.stream, stop);
        return client.use_unconfirmed(stop, [&](redis::Connection& connection) {
            if (!connection.vetted) {
                detail::refuse(detail::unwaived(redis::durability_findings(connection, stop), options.waive), "waive");
                for (const auto* command : {"MULTI", "DISCARD"}) connection.call({command}, stop);
                connection.vetted = true;
            }
            auto refusal =
                fence != nullptr ? fence->add(connection, batch, stop) : redis::add_unfenced(connection, batch, stop);
            if (!refusal) client.await_replicas(connection, stop);
            return refusal;
        });
    }

    const redis::FenceScripts scripts;
    redis::StreamClients clients;
    const StreamPublisherOptions options;
};

/// Sends on a thread of its own, one batch at a time.
class RedisStreamPublisher::Adding final : public Session {
public:
    Adding(std::shared_ptr<Parts> parts, const SessionContext& context)
        : parts_{std::move(parts)},
          wake_{context.wake},
          fence_{parts_->scripts, context.reader.id, context.holds_lease, context.timeline, context.log} {}

    void submit(std::span<const Entry> entries) override {
        const std::scoped_lock lock{mutex_};
        for (const auto& entry : entries) queued_.push_back(&entry);
        submitted_.raise();
    }

    std::vector<Result> poll() override {
        const std::scoped_lock lock{mutex_};
        if (!failed_.empty()) {
            std::erase_if(queued_, [this](const Entry* entry) {
                if (!failed_.contains(entry->topic)) return false;
                results_.push_back({entry, Outcome::skipped});
                return true;
            });
            failed_.clear();
        }
        return std::exchange(results_, {});
    }

private:
    /// Takes what is queued for one topic at a time, so that a poll never meets a failure whose successors are under
    /// way.
    TimePoint send(const std::stop_token& stop) {
        std::unique_lock lock{mutex_};
        const auto first =
            std::ranges::find_if(queued_, [this](const Entry* entry) { return !failed_.contains(entry->topic); });
        if (first == queued_.end()) return never;
        const std::string topic{(*first)->topic};
        std::vector<const Entry*> batch;
        std::erase_if(queued_, [&](const Entry* entry) {
            if (batch.size() == 2000 || entry->topic != topic) return false;
            batch.push_back(entry);
            return true;
        });
        lock.unlock();
        Result verdict;
        try {
            if (auto refusal = parts_->add(batch, parts_->fences() ? &fence_ : nullptr, stop))
                verdict = {nullptr, Outcome::topic_unavailable, std::move(*refusal)};
        } catch (...) {
            verdict = {nullptr, Outcome::unavailable, detail::current_error()};
        }
        lock.lock();
        std::unordered_set<LaneId> stopped;
        for (const auto* entry : batch) {
            const bool behind = verdict.outcome != Outcome::delivered && !stopped.insert(entry->lane).second;
            results_.push_back({entry, behind ? Outcome::skipped : verdict.outcome, verdict.reason});
        }
        if (verdict.outcome != Outcome::delivered) failed_.insert(topic);
        // Each other topic would only wait out the same timeout.
        if (verdict.outcome == Outcome::unavailable) {
            for (const auto* entry : queued_) failed_.emplace(entry->topic);
        }
        wake_();
        return {};
    }

    std::shared_ptr<Parts> parts_;
    std::function<void()> wake_;
    redis::FencedAdder fence_;
    std::mutex mutex_;
    std::vector<const Entry*> queued_;
    std::vector<Result> results_;
    /// The topics with a failure that no poll has reported yet.
    std::set<std::string, std::less<>> failed_;
    Clock clock_;
    Signal submitted_;
    detail::Worker worker_{clock_, submitted_, [this](const auto& stop) { return send(stop); }};
};

RedisStreamPublisher::RedisStreamPublisher(RedisOptions redis, StreamPublisherOptions options)
    : parts_{std::make_shared<Parts>(std::move(redis), std::move(options))} {}

Uuid RedisStreamPublisher::add(const Message& message) const {
    validate(message);
    if (message.due || message.dedup_key) detail::refuse_message(message, "a due time or a dedup_key needs an outbox");
    std::string headers;
    encode_headers(message.headers, headers);
    const Entry entry{0, Uuid::generate(), {}, message.topic, message.key, message.payload, headers};
    if (const auto refusal = parts_->add(std::array{&entry}, nullptr, {}))
        throw StoreError{"Redis: " + detail::printable(*refusal)};
    return entry.id;
}

std::optional<Duration> RedisStreamPublisher::retention(const std::string& stream) const {
    const auto stored = parts_->clients.call(stream, {"GET", redis::retention_key(stream)}, {});
    if (stored.is_nil()) return std::nullopt;
    const auto milliseconds = redis::number_in<std::int64_t>(stored.bytes());
    if (!milliseconds || *milliseconds > forever / std::chrono::milliseconds{1}) return forever;
    return std::chrono::milliseconds{std::max<std::int64_t>(*milliseconds, 0)};
}

void RedisStreamPublisher::set_retention(const std::string& stream, std::optional<Duration> retention) const {
    detail::require(!stream.empty(), "the stream's name", "must not be empty");
    const auto finite = retention == forever ? std::nullopt : retention;
    if (finite) detail::require_duration(*finite, "retention", Duration::zero());
    const auto key = redis::retention_key(stream);
    parts_->clients.call(
        stream, retention ? RedisWords{"SET", key, redis::retention_text(finite)} : RedisWords{"DEL", key}, {});
}

std::vector<Finding> RedisStreamPublisher::examine(std::span<const std::string> topics) const {
    try {
        auto& any = parts_->clients.of("outbox", {});
        auto findings =
            detail::unwaived(any.with_sentinel_findings(any.use(
                                 {}, [](auto& connection) { return redis::durability_findings(connection, {}); })),
                             parts_->options.waive);
        for (const auto& topic : topics) {
            const auto stream = parts_->stream_of(topic);
            const auto reply = parts_->clients.try_call(stream, {"TYPE", stream}, {});
            // Delivery needs no right to TYPE, but it does need one to the key.
            const auto type =
                reply.is_forbidden() && reply.bytes().ends_with("'type' command") ? "none" : reply.checked().text();
            if (type != "stream" && type != "none") {
                findings.push_back({"topic", detail::cat("the key ", detail::quote(stream), " is a ", type,
                                                         ": map topic ", topic, " to another stream")});
            } else if (parts_->fences()) {
                const auto refusal = parts_->clients.of(stream, {}).use({}, [&](auto& connection) {
                    return redis::examine_fencing(connection, parts_->scripts, stream, {});
                });
                if (refusal) findings.push_back({"fencing", *refusal});
            }
        }
        return findings;
    } catch (const StoreError&) {
        return {{"destination", detail::current_error() + "; check its address and the login"}};
    }
}

std::unique_ptr<Session> RedisStreamPublisher::open(const SessionContext& context) {
    return std::make_unique<Adding>(parts_, context);
}

}  // namespace outbox
