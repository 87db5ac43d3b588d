
#include "layout.hpp"

#include "scripts.hpp"

#include <outbox/redis/command.hpp>

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <ranges>

namespace outbox {
namespace {

namespace lua = redis::lua;

/// Where the deadlines of a name and scope start in the index of names. The length keeps one id from starting another.
std::string place_of(std::string_view name, std::string_view topic, std::string_view key) {
    return fmt::format("{} {} {}:{}", name, topic, key.size(), key);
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

RedisCommands::RedisCommands(const std::string& prefix, const RedisEnqueueOptions& options)
    : intake_{options.max_message_bytes, options.add_headers},
      keys_{redis::Keys{prefix}.all},
      plain_{"EVAL", redis::writer_script(lua::enqueue), "3", keys_[0], keys_[1], keys_[2]},
      // While a slot moves, a command is served only if all the keys that it names exist.
      deduplicating_{call(lua::admit, {std::to_string(options.dedup_window.count())}, 5)},
      scheduling_{call(lua::admit, {deduplicating_.back()})} {
    util::require_duration(options.dedup_window, "dedup_window");
}

RedisCommand RedisCommands::enqueue_many(std::span<const Message> messages) const {
    std::vector<Message> changed;
    return batch(intake_.accept(messages, changed));
}

RedisCommand RedisCommands::schedule_many(std::span<const Deadline> deadlines) const {
    return batch(intake_.accept(deadlines));
}

RedisCommand RedisCommands::cancel(const Uuid& id) const { return {call(lua::cancel, {redis::bytes_of(id)})}; }

RedisCommand RedisCommands::cancel_all(const std::string& name, const std::optional<Scope>& scope) const {
    spi::validate_deadline(name, scope);
    return {call(lua::cancel_all, {scope ? place_of(name, spi::topic_of(*scope), scope->id) : name})};
}

RedisCommand RedisCommands::reschedule(const Uuid& id, const Due& due) const {
    return {call(lua::reschedule, {redis::bytes_of(id), due.text()})};
}

RedisCommand RedisCommands::batch(std::span<const Message> messages) const {
    if (messages.size() > max_batch_messages)
        throw InvalidMessage{"a batch is over 10,000 messages: enqueue it in several calls"};
    const bool timed = std::ranges::any_of(messages, [](const auto& one) { return one.due.has_value(); });
    const bool plain =
        !timed && std::ranges::none_of(messages, [](const auto& one) { return one.dedup_key.has_value(); });
    RedisCommand command{plain ? plain_ : timed ? scheduling_ : deduplicating_, Uuid::generate(messages.size())};
    auto& words = command.words;
    if (std::ranges::any_of(messages, [](const auto& one) { return one.expires.has_value(); }))
        words[1].insert(words[1].find('\n') + 1, redis::compact(lua::require_format_2));
    for (std::size_t i = 0; i < messages.size(); ++i) {
        const auto& message = messages[i];
        if (!plain) {
            const auto name = spi::deadline_name_of(message);
            words.push_back(message.dedup_key ? message.topic + ' ' + *message.dedup_key : "");
            words.push_back(message.due ? message.due->text() : "");
            words.push_back(name.empty() ? "" : place_of(name, message.topic, message.key.value()) + ' ');
        }
        words.push_back(redis::encode_entry(command.ids[i], message));
    }
    return command;
}

RedisWords RedisCommands::call(std::string_view script, const RedisWords& arguments, std::size_t keys) const {
    const auto named = std::span{keys_}.first(std::min(keys, keys_.size()));
    RedisWords words{"EVAL", redis::writer_script(lua::base, script), std::to_string(named.size())};
    words.insert(words.end(), named.begin(), named.end());
    words.insert(words.end(), arguments.begin(), arguments.end());
    return words;
}

}  // namespace outbox
