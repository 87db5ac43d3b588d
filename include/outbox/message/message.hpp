#pragma once

#include <outbox/base/error.hpp>
#include <outbox/message/due.hpp>
#include <outbox/message/headers.hpp>
#include <outbox/util/text.hpp>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace outbox {

/// What a writer enqueues. Keys, payloads and header values are any bytes; absent is not empty.
struct Message {
    std::string topic{};
    /// Messages of one topic and key are delivered in order. Those with no key have no order.
    std::optional<std::string> key{};
    /// Absent is a tombstone in Kafka.
    std::optional<std::string> payload{};
    std::vector<Header> headers{};
    /// A repeat on the same topic inside the writer's window stores nothing and returns the first id.
    std::optional<std::string> dedup_key{};
    /// If set, it joins the log only then, and can be cancelled or rescheduled until then.
    std::optional<Due> due{};
    /// If set, it is given up instead of sent from then on. A delay counts from when it joins the log.
    std::optional<Due> expires{};

    friend bool operator==(const Message&, const Message&) = default;
};

/// What a default Kafka broker accepts (1,048,588 bytes), less the record's framing and our `id` header.
inline constexpr std::size_t default_max_message_bytes = 1'048'000;

/// Topics and header names that start with this belong to the library.
inline constexpr std::string_view reserved_prefix = "outbox.";

namespace spi {

constexpr bool is_name_character(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.' || c == '_' ||
           c == '-';
}

/// Kafka's rule for topics, which also suits every other destination.
constexpr bool is_legal_name(std::string_view name) {
    return !name.empty() && name.size() <= 249 && name != "." && name != ".." &&
           std::ranges::all_of(name, is_name_character);
}

inline constexpr std::string_view name_rule = "must be 1 to 249 letters, digits, '.', '_' or '-'";

}  // namespace spi

/// The size that limits apply to: key, payload, and each header with 8 bytes for its lengths.
inline std::size_t size_of(const Message& message) {
    const auto size = [](const std::optional<std::string>& bytes) { return bytes ? bytes->size() : 0; };
    std::size_t total = size(message.key) + size(message.payload);
    for (const auto& [name, value] : message.headers) total += 8 + name.size() + size(value);
    return total;
}

namespace spi {

template <class... Parts>
[[noreturn]] void refuse_message(const Message& message, const Parts&... why) {
    throw InvalidMessage{util::cat("message for topic ", util::quote(message.topic), " refused: ", why...)};
}

/// Leads the stored headers of a message that expires. Its value is the `Due::text` of the expiry.
inline constexpr std::string_view expiry_header = "outbox.expires";

/// Appends the stored form of the message's headers, with its expiry.
inline void append_stored_headers(const Message& message, std::string& out) {
    if (message.expires) append_header(out, expiry_header, message.expires->text());
    encode_headers(message.headers, out);
}

/// All but the topic.
inline void validate_content(const Message& message, std::size_t max_bytes) {
    const auto refuse = [&](const auto&... why) { refuse_message(message, why...); };
    if (const auto size = size_of(message); size > max_bytes) {
        refuse("its ", size, " bytes are over max_message_bytes (", max_bytes, ")");
    }
    for (const auto& header : message.headers) {
        if (header.name.empty() || header.name.find('\0') != std::string::npos) {
            refuse("a header name must not be empty or hold NUL");
        }
        if (header.name == "id" || header.name.starts_with(reserved_prefix)) {
            refuse("the header name ", util::quote(header.name), " is reserved; choose another");
        }
    }
    if (message.dedup_key && (message.dedup_key->empty() || message.dedup_key->size() > 1024)) {
        refuse("a dedup_key must be 1 to 1024 bytes");
    }
}

}  // namespace spi

/// Throws `InvalidMessage` for a message that no writer takes.
inline void validate(const Message& message, std::size_t max_bytes = default_max_message_bytes) {
    if (!spi::is_legal_name(message.topic)) spi::refuse_message(message, "a topic ", spi::name_rule);
    if (message.topic.starts_with(reserved_prefix)) {
        spi::refuse_message(message, "topics that start with \"outbox.\" are reserved");
    }
    spi::validate_content(message, max_bytes);
}

}  // namespace outbox
