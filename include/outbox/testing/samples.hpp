#pragma once

// Messages for tests to send.

#include <outbox/message/message.hpp>
#include <outbox/spi/backend.hpp>

namespace outbox::testing {

using Strings = std::vector<std::string>;

/// The numbers from `first` up to but not including `end`, as text.
inline Strings numbers(int first, int end) {
    Strings all;
    for (int i = first; i < end; ++i) all.push_back(std::to_string(i));
    return all;
}

inline std::vector<Message> messages(const std::string& topic, const std::optional<std::string>& key,
                                     const Strings& payloads) {
    std::vector<Message> all;
    for (const auto& payload : payloads) all.push_back({topic, key, payload});
    return all;
}

/// One message for each payload, which is also its key.
inline std::vector<Message> keyed(const std::string& topic, const Strings& payloads) {
    std::vector<Message> all;
    for (const auto& payload : payloads) all.push_back({topic, payload, payload});
    return all;
}

inline std::string all_bytes() {
    std::string bytes;
    for (int i = 0; i < 256; ++i) bytes += static_cast<char>(i);
    return bytes;
}

/// Every pairing of absent, empty, NUL-holding and all bytes, as key and as payload and header value.
inline std::vector<Message> awkward_messages(const std::string& topic) {
    const std::vector<std::optional<std::string>> values{std::nullopt, "", std::string{"a\0b", 3}, all_bytes()};
    std::vector<Message> all;
    for (const auto& key : values) {
        for (const auto& value : values) all.push_back({topic, key, value, {{"h", value}, {"other", "x"}, {"h", key}}});
    }
    return all;
}

/// The payloads that the log still has.
inline Strings retained(OutboxBackend& backend) {
    const auto page = backend.read({}, {.messages = 100'000}, {});
    Strings all;
    for (const auto& entry : page.entries) all.emplace_back(entry.payload.value_or(""));
    return all;
}

}  // namespace outbox::testing
