#pragma once

#include <outbox/consume/event.hpp>

#include <nlohmann/json.hpp>

namespace outbox {

/// Turns values into payloads and back, through nlohmann_json. Another converter needs the same two members.
struct JsonConverter {
    /// Throws `InvalidMessage`.
    template <class Value>
    [[nodiscard]] std::string encode(const Value& value) const {
        try {
            return nlohmann::json(value).dump();
        } catch (const nlohmann::json::exception&) {
            throw InvalidMessage{"the payload cannot be written as JSON: a string is not valid UTF-8"};
        }
    }

    /// Throws `Reject`, which quotes nothing of the payload.
    template <class Value>
    [[nodiscard]] Value decode(std::string_view payload) const {
        try {
            const auto parsed = nlohmann::json::parse(payload);
            check_depth(parsed, 0);
            return parsed.get<Value>();
        } catch (const nlohmann::json::parse_error& error) {
            throw Reject{util::cat("the payload is not JSON, at byte ", error.byte)};
        } catch (const nlohmann::json::exception& error) {
            // A number that overflows is quoted. The others name only types, and keys of the value's own.
            throw Reject{util::cat("the payload does not fit its type: ",
                                   error.id == 406 ? "a number is too large" : error.what())};
        }
    }

private:
    /// Copying a value recurses, so one that is deep enough would overflow the stack.
    static void check_depth(const nlohmann::json& value, int depth) {
        if (!value.is_structured()) return;
        if (depth == 256) throw Reject{"the payload is nested over 256 levels deep"};
        for (const auto& part : value) check_depth(part, depth + 1);
    }
};

/// A handler that gives `handle(const Value&, const Event&)` the payload as a value, and rejects one that does not fit.
template <class Value, class Handle, class Converter = JsonConverter>
Handler typed(Handle handle, Converter converter = {}) {
    return [handle = std::move(handle), converter = std::move(converter)](const Event& event) {
        if (!event.payload) throw Reject{"the event has no payload"};
        handle(converter.template decode<Value>(*event.payload), event);
    };
}

}  // namespace outbox
