#pragma once

#include <outbox/message/message.hpp>

namespace outbox {

/// What a deadline belongs to, such as a saga or an aggregate. The deadlines of one scope fire in order.
struct Scope {
    /// Chooses the handler. 1 to 200 letters, digits, '.', '_' or '-'.
    std::string type{};
    /// 1 to 1024 bytes.
    std::string id{};

    friend bool operator==(const Scope&, const Scope&) = default;
};

/// A scheduled message with a name and a scope, by which it can be cancelled. See `DeadlineManager`.
struct Deadline {
    /// 1 to 249 letters, digits, '.', '_' or '-'.
    std::string name{};
    Scope scope{};
    Due due = Duration::zero();
    std::optional<std::string> payload{};
    std::vector<Header> headers{};
};

/// A deadline travels on this topic followed by its scope's type, with the scope's id as its key.
inline constexpr std::string_view deadline_topic_prefix = "outbox.deadline.";

namespace spi {

/// These two lead a deadline's headers.
inline constexpr std::string_view deadline_format_header = "outbox.format";
inline constexpr std::string_view deadline_name_header = "outbox.name";
inline constexpr std::string_view deadline_format = "1";

constexpr bool is_legal_scope_type(std::string_view type) { return is_legal_name(type) && type.size() <= 200; }

inline constexpr std::string_view scope_type_rule = "must be 1 to 200 letters, digits, '.', '_' or '-'";

inline std::string topic_of(const Scope& scope) { return util::cat(deadline_topic_prefix, scope.type); }

/// Throws `InvalidMessage`.
inline void validate_deadline(std::string_view name, const std::optional<Scope>& scope) {
    const auto refuse = [&](const auto&... why) {
        throw InvalidMessage{util::cat("deadline ", util::quote(name), " refused: ", why...)};
    };
    if (!is_legal_name(name)) refuse("a name ", name_rule);
    if (!scope) return;
    if (!is_legal_scope_type(scope->type)) refuse("a scope's type ", scope_type_rule);
    if (scope->id.empty() || scope->id.size() > 1024) refuse("a scope's id must be 1 to 1024 bytes");
}

/// The name of the deadline that an accepted message carries, or empty.
inline std::string_view deadline_name_of(const Message& message) {
    if (!message.topic.starts_with(deadline_topic_prefix)) return {};
    const auto found = std::ranges::find(message.headers, deadline_name_header, &Header::name);
    if (found == message.headers.end() || !found->value) return {};
    return *found->value;
}

}  // namespace spi
}  // namespace outbox
