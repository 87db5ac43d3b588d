#include "client.hpp"
#include "server_checks.hpp"

#include <outbox/redis/writer.hpp>
#include <outbox/spi/durability.hpp>

#include <spdlog/fmt/fmt.h>

#include <algorithm>

namespace outbox {
namespace {

RedisReply copy(const redis::Value& value) {
    using enum RedisReply::Type;
    if (value.is_nil()) return {};
    if (value.type() == REDIS_REPLY_INTEGER) return {integer, {}, value.number()};
    if (value.type() != REDIS_REPLY_ARRAY) return {value.is_error() ? error : text, value.text()};
    RedisReply reply{array};
    for (const auto item : value.items()) reply.elements.push_back(copy(item));
    return reply;
}

/// These would end the MULTI early, or change the connection for its next user.
void check_command(const RedisWords& command, bool queued) {
    std::string name = command.empty() ? "" : command.front();
    std::ranges::transform(name, name.begin(),
                           [](char c) { return c >= 'a' && c <= 'z' ? static_cast<char>(c - 32) : c; });
    for (const auto* refused : {"", "MULTI", "EXEC", "DISCARD", "RESET", "SELECT", "AUTH", "HELLO", "QUIT", "MONITOR",
                                "SUBSCRIBE", "PSUBSCRIBE", "SSUBSCRIBE", "CLIENT"}) {
        util::require(name != refused, "the command " + util::quote(name), "cannot be part of a transaction");
    }
    // Redis would refuse it and yet run the rest.
    util::require(!queued || name != "WATCH", "WATCH", "belongs in query(), before the MULTI");
}

struct Draft final : RedisTransaction {
    Draft(redis::Connection& open, const RedisCommands& maker) : connection{open}, builder{maker} {}

    RedisReply query(const RedisWords& command) override {
        check_command(command, false);
        return copy(connection.call(command, {}));
    }

    void add(RedisWords command) override {
        check_command(command, true);
        commands.push_back(std::move(command));
    }

    void enqueue(const Message& message) override { ours.push_back(builder.enqueue(message)); }
    Uuid schedule(const Deadline& deadline) override {
        return ours.emplace_back(builder.schedule(deadline)).ids.front();
    }
    void cancel(const Uuid& id) override { ours.push_back(builder.cancel(id)); }
    void cancel_all(const std::string& name, const std::optional<Scope>& scope) override {
        ours.push_back(builder.cancel_all(name, scope));
    }
    void reschedule(const Uuid& id, const Due& due) override { ours.push_back(builder.reschedule(id, due)); }

    redis::Connection& connection;
    const RedisCommands& builder;
    std::vector<RedisWords> commands{{"MULTI"}};
    std::vector<RedisCommand> ours;
};

}  // namespace

struct RedisWriter::Parts {
    Parts(RedisOptions chosen, RedisWriterOptions writing) : redis{std::move(chosen)}, options{std::move(writing)} {}

    /// `commands` starts with MULTI and has the caller's. Absent if a watched key changed.
    std::optional<RedisCommit> commit(redis::Connection& connection, std::vector<RedisWords> commands,
                                      std::span<const RedisCommand> ours) {
        const auto added = commands.size() - 1;
        for (const auto& command : ours) commands.push_back(command.words);
        const auto exec = commands.size();
        commands.push_back({"EXEC"});
        const auto replicas = std::to_string(options.wait_replicas);
        const auto limit = std::to_string(options.wait_timeout / std::chrono::milliseconds{1});
        if (options.wait_fsync) {
            commands.push_back({"WAITAOF", "1", replicas, limit});
        } else if (options.wait_replicas > 0) {
            commands.push_back({"WAIT", replicas, limit});
        }

        std::vector<redis::Reply> replies;
        try {
            replies = connection.run(commands, {});
        } catch (const redis::TryAgain&) {
            throw;
        } catch (const StoreError& error) {
            if (std::string_view{error.what()}.starts_with("Redis: CROSSSLOT")) throw;
            throw OutcomeUnknown{fmt::format("the write may or may not have been applied: {}", error.what())};
        }
        if (replies.front().is_error()) {
            throw OutcomeUnknown{"Redis refused MULTI, so the commands ran one by one: " +
                                 util::printable(replies.front().bytes())};
        }
        // An error while queueing makes Redis discard the whole transaction.
        for (std::size_t i = 0; i <= exec; ++i) replies[i].checked();
        const auto& results = replies[exec];
        if (results.is_nil()) return std::nullopt;
        try {
            client.confirm(connection, {});
        } catch (const redis::Unconfirmed& error) {
            throw OutcomeUnknown{fmt::format("the write was applied, but a failover may undo it: {}", error.what())};
        }

        RedisCommit done;
        for (std::size_t i = 0; i < added; ++i) done.replies.push_back(copy(results[i]));
        for (std::size_t i = 0; i < ours.size(); ++i) {
            const auto result = results[added + i];
            if (result.is_error()) continue;
            if (ours[i].ids.empty()) {
                done.reached.push_back(static_cast<std::size_t>(result.number()));
            } else {
                std::ranges::copy(ours[i].ids_from(result.bytes()), std::back_inserter(done.ids));
            }
        }
        for (std::size_t i = 0; i < results.size(); ++i) {
            if (!results[i].is_error()) continue;
            const auto why = util::printable(results[i].bytes());
            if (results.size() == 1) throw StoreError{"Redis: " + why};
            throw PartialCommit{fmt::format("Redis applied the transaction except for {} and any later failure: {}",
                                            i >= added ? "its messages" : fmt::format("command {}", i + 1), why),
                                done};
        }
        if (replies.size() > exec + 1) check_wait(replies.back());
        return done;
    }

    RedisCommit commit_alone(const RedisCommand& command) {
        return client.use_unconfirmed(
            {}, [&](auto& connection) { return commit(connection, {{"MULTI"}}, {&command, 1}).value(); });
    }

    void check_wait(const redis::Reply& reply) const {
        if (reply.is_error())
            throw OutcomeUnknown{"the write was applied, but not confirmed: " + util::printable(reply.bytes())};
        const bool confirmed = options.wait_fsync ? reply[0].number() >= 1 && reply[1].number() >= options.wait_replicas
                                                  : reply.number() >= options.wait_replicas;
        if (!confirmed)
            throw OutcomeUnknown{
                "the primary applied the write, but too few replicas or disks confirmed it within wait_timeout"};
    }

    const RedisOptions redis;
    const RedisWriterOptions options;
    const RedisCommands builder{redis.prefix, options.enqueue};
    const redis::Keys keys{redis.prefix};
    redis::Client client{redis, keys.state(), redis.pool_size};
};

RedisWriter::RedisWriter(RedisOptions redis, RedisWriterOptions options)
    : parts_{std::make_unique<Parts>(std::move(redis), std::move(options))} {
    const auto& chosen = parts_->options;
    util::require(chosen.wait_replicas >= 0, "wait_replicas", "must not be negative");
    util::require_duration(chosen.wait_timeout, "wait_timeout");
    util::require((!chosen.wait_fsync && chosen.wait_replicas == 0) || chosen.wait_timeout < parts_->redis.timeout,
                  "wait_timeout", "must be below timeout");
    const auto findings = parts_->client.use_unconfirmed({}, [&](redis::Connection& connection) {
        redis::check_compatibility(connection, parts_->keys, {});
        // A user who may not use MULTI would have commands run one by one.
        for (const auto* command : {"MULTI", "DISCARD"}) connection.call({command}, {});
        return redis::durability_findings(connection, {});
    });
    spi::refuse(spi::unwaived(findings, chosen.waive), "waive");
}

RedisWriter::RedisWriter(RedisWriter&&) noexcept = default;
RedisWriter& RedisWriter::operator=(RedisWriter&&) noexcept = default;
RedisWriter::~RedisWriter() = default;

std::vector<Uuid> RedisWriter::enqueue_many(std::span<const Message> messages) const {
    return messages.empty() ? std::vector<Uuid>{} : parts_->commit_alone(parts_->builder.enqueue_many(messages)).ids;
}

std::vector<Uuid> RedisWriter::schedule_many(std::span<const Deadline> deadlines) const {
    return deadlines.empty() ? std::vector<Uuid>{} : parts_->commit_alone(parts_->builder.schedule_many(deadlines)).ids;
}

bool RedisWriter::cancel(const Uuid& id) const {
    return parts_->commit_alone(parts_->builder.cancel(id)).reached.at(0) > 0;
}

std::size_t RedisWriter::cancel_all(const std::string& name, const std::optional<Scope>& scope) const {
    return parts_->commit_alone(parts_->builder.cancel_all(name, scope)).reached.at(0);
}

bool RedisWriter::reschedule(const Uuid& id, const Due& due) const {
    return parts_->commit_alone(parts_->builder.reschedule(id, due)).reached.at(0) > 0;
}

RedisCommit RedisWriter::transact(const std::function<void(RedisTransaction&)>& prepare) const {
    const auto deadline = std::chrono::steady_clock::now() + parts_->redis.timeout;
    for (int conflicts = 0;; ++conflicts) {
        auto done = parts_->client.use_unconfirmed({}, [&](redis::Connection& connection) {
            Draft draft{connection, parts_->builder};
            prepare(draft);
            return parts_->commit(connection, std::move(draft.commands), draft.ours);
        });
        if (done) return std::move(*done);
        if (std::chrono::steady_clock::now() >= deadline)
            throw StoreError{"Redis: watched keys kept changing, so nothing was written"};
        if (conflicts > 0) redis::pause(std::min(conflicts, 4), {});
    }
}

}  // namespace outbox
