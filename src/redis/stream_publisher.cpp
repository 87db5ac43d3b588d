#include "server_checks.hpp"
#include "stream_clients.hpp"
#include "stream_entry.hpp"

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

    [[nodiscard]] std::vector<Finding> findings(redis::Connection& connection, const std::stop_token& stop) const {
        return detail::unwaived(redis::durability_findings(connection, stop), options.waive);
    }

    /// Adds the entries of one topic in one MULTI, so that whatever refuses one refuses them all, and none gets
    /// ahead of a failure. Returns that refusal if it concerns only this stream, and throws otherwise.
    std::optional<std::string> add(std::span<const Entry* const> entries, const std::stop_token& stop) {
        const auto stream = stream_of(entries.front()->topic);
        std::vector<RedisWords> commands{{"MULTI"}};
        for (const auto* entry : entries)
            redis::append_fields(commands.emplace_back(RedisWords{"XADD", stream, "*"}), *entry, stream,
                                 options.fields);
        commands.push_back({"EXEC"});
        return clients.of(stream, stop).use(stop, [&](redis::Connection& connection) -> std::optional<std::string> {
            if (!connection.vetted) {
                detail::refuse(findings(connection, stop), "waive");
                for (const auto* command : {"MULTI", "DISCARD"}) connection.call({command}, stop);
                connection.vetted = true;
            }
            const auto replies = connection.run(commands, stop);
            for (const auto& reply : replies) {
                if (reply.is_error() && reply.bytes().starts_with("NOPERM")) return reply.text();
                reply.checked();
            }
            for (const auto result : replies.back().items()) {
                if (result.is_error()) return result.text();
            }
            return std::nullopt;
        });
    }

    redis::StreamClients clients;
    const StreamPublisherOptions options;
};

/// Sends on a thread of its own, one batch at a time.
class RedisStreamPublisher::Adding final : public Session {
public:
    Adding(std::shared_ptr<Parts> parts, std::function<void()> wake)
        : parts_{std::move(parts)}, wake_{std::move(wake)} {}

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
            if (auto refusal = parts_->add(batch, stop))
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
    if (const auto refusal = parts_->add(std::array{&entry}, {}))
        throw StoreError{"Redis: " + detail::printable(*refusal)};
    return entry.id;
}

std::vector<Finding> RedisStreamPublisher::examine(std::span<const std::string> topics) const {
    try {
        auto findings = parts_->clients.of("outbox", {}).use({}, [&](auto& connection) {
            return parts_->findings(connection, {});
        });
        for (const auto& topic : topics) {
            const auto stream = parts_->stream_of(topic);
            const auto type = parts_->clients.call(stream, {"TYPE", stream}, {}).text();
            if (type == "stream" || type == "none") continue;
            findings.push_back({"topic", detail::cat("the key ", detail::quote(stream), " is a ", type, ": map topic ",
                                                     topic, " to another stream")});
        }
        return findings;
    } catch (const StoreError&) {
        return {{"destination", detail::current_error() + "; check its address and the login"}};
    }
}

std::unique_ptr<Session> RedisStreamPublisher::open(const SessionContext& context) {
    return std::make_unique<Adding>(parts_, context.wake);
}

}  // namespace outbox
