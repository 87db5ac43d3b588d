#pragma once

#include <outbox/message/message.hpp>
#include <outbox/message/uuid.hpp>

namespace outbox {

/// The attributes of a CloudEvent 1.0. Those that are empty or absent are left out.
struct CloudEvent {
    std::string type{};
    std::string source{};
    /// If empty, a new UUID.
    std::string id{};
    std::string subject{};
    std::string data_schema{};
    std::string content_type = "application/json";
    std::optional<std::chrono::system_clock::time_point> time{};
    /// Names are lower-case letters and digits.
    std::vector<std::pair<std::string, std::string>> extensions{};
};

/// Makes the message that event, in Kafka's binary mode: the payload is the data, and the attributes are headers.
/// Handlers see the event's type too. Throws `InvalidMessage`.
inline Message as_cloud_event(Message message, const CloudEvent& event) {
    if (event.type.empty() || event.source.empty())
        spi::refuse_message(message, "a CloudEvent needs a type and a source");
    auto& headers = message.headers;
    const auto add = [&](const std::string& name, const std::string& value) {
        if (value.empty()) return;
        if (std::ranges::count(headers, name, &Header::name) > 0) {
            spi::refuse_message(message, "the header ", util::quote(name), " is given twice");
        }
        headers.push_back({name, value});
    };
    add("ce_specversion", "1.0");
    add("ce_id", event.id.empty() ? Uuid::generate().text() : event.id);
    add("ce_source", event.source);
    add("ce_type", event.type);
    add("ce_subject", event.subject);
    add("ce_dataschema", event.data_schema);
    if (event.time) add("ce_time", to_text(std::chrono::floor<Duration>(*event.time)));
    add("content-type", event.content_type);
    for (const auto& [name, value] : event.extensions) {
        if (name.empty() || name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789") != std::string::npos) {
            spi::refuse_message(message, "the CloudEvent extension ", util::quote(name),
                                " must be lower-case letters and digits");
        }
        add("ce_" + name, value);
    }
    return message;
}

}  // namespace outbox
