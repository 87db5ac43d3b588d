#include "server_checks.hpp"
#include "stream_adder.hpp"
#include "stream_clients.hpp"
#include "stream_keys.hpp"
#include "stream_poison.hpp"

#include <outbox/redis/stream_publisher.hpp>
#include <outbox/spi/blocking_session.hpp>
#include <outbox/spi/durability.hpp>
#include <outbox/util/current_error.hpp>

#include <spdlog/fmt/fmt.h>

namespace outbox {

struct RedisStreamPublisher::Parts {
    Parts(RedisOptions redis, StreamPublisherOptions chosen) : clients{std::move(redis)}, options{std::move(chosen)} {
        options.fields.validate();
        for (const auto& [topic, stream] : options.streams) {
            util::require(spi::is_legal_name(topic), "streams: the topic " + util::quote(topic), spi::name_rule);
            util::require(!stream.empty(), "streams: the stream for " + topic, "must not be empty");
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
                spi::refuse(spi::unwaived(redis::durability_findings(connection, stop), options.waive), "waive");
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
    redis::StreamPoison poison{clients};
    const StreamPublisherOptions options;
};

RedisStreamPublisher::RedisStreamPublisher(RedisOptions redis, StreamPublisherOptions options)
    : parts_{std::make_shared<Parts>(std::move(redis), std::move(options))} {}

Uuid RedisStreamPublisher::add(const Message& message) const {
    validate(message);
    if (message.due || message.dedup_key || message.expires)
        spi::refuse_message(message, "a due time, an expiry or a dedup_key needs an outbox");
    std::string headers;
    encode_headers(message.headers, headers);
    const Entry entry{0, Uuid::generate(), {}, message.topic, message.key, message.payload, headers};
    if (const auto refusal = parts_->add(std::array{&entry}, nullptr, {}))
        throw StoreError{"Redis: " + util::printable(*refusal)};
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
    util::require(!stream.empty(), "the stream's name", "must not be empty");
    const auto finite = retention == forever ? std::nullopt : retention;
    if (finite) util::require_duration(*finite, "retention", Duration::zero());
    const auto key = redis::retention_key(stream);
    parts_->clients.call(
        stream, retention ? RedisWords{"SET", key, redis::retention_text(finite)} : RedisWords{"DEL", key}, {});
}

std::vector<Finding> RedisStreamPublisher::examine(std::span<const std::string> topics) const {
    try {
        auto& any = parts_->clients.of("outbox", {});
        auto findings =
            spi::unwaived(any.with_sentinel_findings(
                              any.use({}, [](auto& connection) { return redis::durability_findings(connection, {}); })),
                          parts_->options.waive);
        for (const auto& topic : topics) {
            const auto stream = parts_->stream_of(topic);
            const auto reply = parts_->clients.try_call(stream, {"TYPE", stream}, {});
            // Delivery needs no right to TYPE, but it does need one to the key.
            const auto type =
                reply.is_forbidden() && reply.bytes().ends_with("'type' command") ? "none" : reply.checked().text();
            if (type != "stream" && type != "none") {
                findings.push_back({"topic", fmt::format("the key {} is a {}: map topic {} to another stream",
                                                         util::quote(stream), type, topic)});
            } else if (parts_->fences()) {
                const auto refusal = parts_->clients.of(stream, {}).use({}, [&](auto& connection) {
                    return redis::examine_fencing(connection, parts_->scripts, stream, {});
                });
                if (refusal) findings.push_back({"fencing", *refusal});
            }
        }
        return findings;
    } catch (const StoreError&) {
        return {{"destination", util::current_error() + "; check its address and the login"}};
    }
}

std::shared_ptr<PoisonStore> RedisStreamPublisher::poison() const { return {parts_, &parts_->poison}; }

std::unique_ptr<Session> RedisStreamPublisher::open(const SessionContext& context) {
    const auto fence = std::make_shared<redis::FencedAdder>(parts_->scripts, context.reader.id, context.holds_lease,
                                                            context.timeline, context.logger);
    const auto send = [parts = parts_, fence](std::span<const Entry* const> batch, const std::stop_token& stop) {
        const auto refusal = parts->add(batch, parts->fences() ? fence.get() : nullptr, stop);
        return refusal ? Result{.outcome = Outcome::topic_unavailable, .reason = *refusal} : Result{};
    };
    return std::make_unique<spi::BlockingSession>(context, 2000, send);
}

}  // namespace outbox
