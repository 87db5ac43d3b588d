#pragma once

#include <outbox/message/deadline.hpp>
#include <outbox/util/require.hpp>

#include <functional>
#include <span>

namespace outbox {

/// Gives headers for a message that is being enqueued, such as W3C's `traceparent`. It runs on the enqueueing
/// thread. A header whose name the message already has is left out.
using HeaderHook = std::function<std::vector<Header>(const Message&)>;

namespace spi {

/// Adds headers to messages and validates them, for every writer. Calls throw `InvalidMessage`.
class Intake {
public:
    /// The most that one call takes, counting 64 bytes a message beside its size and topic.
    static constexpr std::size_t max_batch_bytes = std::size_t{256} << 20U;

    /// Throws `ConfigError`.
    explicit Intake(std::size_t max_bytes = default_max_message_bytes, HeaderHook hook = {})
        : max_bytes_{max_bytes}, hook_{std::move(hook)} {
        util::require(max_bytes >= 1 && max_bytes <= max_batch_bytes / 2, "max_message_bytes",
                      "must be from 1 byte to 128 MiB");
    }

    /// Returns `messages`, or their copies in `changed` if there is a hook.
    std::span<const Message> accept(std::span<const Message> messages, std::vector<Message>& changed) const {
        if (hook_) {
            changed.assign(messages.begin(), messages.end());
            for (auto& message : changed) add_headers(message);
            messages = changed;
        }
        for (const auto& message : messages) validate(message, max_bytes_);
        check_total(messages);
        return messages;
    }

    [[nodiscard]] std::vector<Message> accept(std::span<const Deadline> deadlines) const {
        std::vector<Message> messages;
        messages.reserve(deadlines.size());
        for (const auto& [name, scope, due, payload, headers] : deadlines) {
            validate_deadline(name, scope);
            Message message{topic_of(scope), scope.id, payload, headers, {}, due};
            if (hook_) add_headers(message);
            validate_content(message, max_bytes_);
            message.headers.insert(message.headers.begin(),
                                   {{std::string{deadline_format_header}, std::string{deadline_format}},
                                    {std::string{deadline_name_header}, name}});
            messages.push_back(std::move(message));
        }
        check_total(messages);
        return messages;
    }

    static std::size_t weigh(std::span<const Message> messages) {
        std::size_t total = 0;
        for (const auto& one : messages)
            total += 64 + size_of(one) + one.topic.size() + (one.dedup_key ? one.dedup_key->size() : 0);
        return total;
    }

private:
    void add_headers(Message& message) const {
        auto added = hook_(message);
        std::erase_if(
            added, [&](const Header& one) { return std::ranges::count(message.headers, one.name, &Header::name) > 0; });
        message.headers.insert(message.headers.end(), added.begin(), added.end());
    }

    static void check_total(std::span<const Message> messages) {
        if (weigh(messages) > max_batch_bytes)
            throw InvalidMessage{"a batch is over 256 MiB: enqueue it in several calls"};
    }

    std::size_t max_bytes_;
    HeaderHook hook_;
};

}  // namespace spi
}  // namespace outbox
