#include "embedded_lua.hpp"
#include "layout.hpp"

#include <outbox/redis/command.hpp>

#include <algorithm>
#include <ranges>

namespace outbox {
namespace {

/// The server hashes the script on every call, so comments and indentation stay here.
std::string compact(std::string_view script) {
    std::string out;
    for (const auto part : std::views::split(script, '\n')) {
        std::string_view line{part.begin(), part.end()};
        line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
        if (!line.empty() && !line.starts_with("--")) (out += line) += '\n';
    }
    return out;
}

}  // namespace

std::vector<Uuid> RedisCommand::ids_from(std::string_view returned) const {
    auto stored = ids;
    if (returned.empty()) return stored;
    if (returned.size() != 16 * ids.size()) throw FormatError{"that is not what this command returns"};
    for (std::size_t i = 0; i < stored.size(); ++i)
        std::ranges::copy(returned.substr(16 * i, 16), stored[i].bytes.begin());
    return stored;
}

RedisCommands::RedisCommands(const std::string& prefix, const RedisEnqueueOptions& options) : options_{options} {
    detail::require(options.max_message_bytes >= 1 && options.max_message_bytes <= max_batch_bytes / 2,
                    "max_message_bytes", "must be from 1 byte to 128 MiB");
    detail::require_duration(options.dedup_window, "dedup_window");
    const auto keys = redis::Keys{prefix}.all;
    const auto script = compact(redis::lua::enqueue);
    plain_ = {"EVAL", script, "3", keys[0], keys[1], keys[2]};
    deduplicating_ = {
        "EVAL", script, "5", keys[0], keys[1], keys[2], keys[3], keys[4], std::to_string(options.dedup_window.count())};
}

RedisCommand RedisCommands::enqueue_many(std::span<const Message> messages) const {
    if (messages.size() > max_batch_messages)
        throw InvalidMessage{"a batch is over 10,000 messages: enqueue it in several calls"};
    std::size_t total = 0;
    for (const auto& message : messages) {
        validate(message, options_.max_message_bytes);
        total += size_of(message);
        if (total > max_batch_bytes) throw InvalidMessage{"a batch is over 256 MiB: enqueue it in several calls"};
    }
    const bool deduplicates = std::ranges::any_of(messages, [](const auto& one) { return one.dedup_key.has_value(); });
    RedisCommand command{deduplicates ? deduplicating_ : plain_, Uuid::generate(messages.size())};
    for (std::size_t i = 0; i < messages.size(); ++i) {
        const auto& message = messages[i];
        if (deduplicates) command.words.push_back(message.dedup_key ? message.topic + ' ' + *message.dedup_key : "");
        command.words.push_back(redis::encode_entry(command.ids[i], message));
    }
    return command;
}

}  // namespace outbox
