#pragma once

#include "commands.hpp"

#include <outbox/message/message.hpp>

#include <nlohmann/json.hpp>

#include <functional>

namespace outbox::tool {

using Json = nlohmann::ordered_json;

/// Text if the bytes are UTF-8, else `{"hex": ...}`. Null if absent.
Json json_of(const std::optional<std::string>& bytes);

/// Null if absent or never set.
Json json_of(const std::optional<Timestamp>& time);

inline Json json_unless_empty(const std::string& text) { return text.empty() ? Json() : Json(text); }

inline double seconds(Duration time) { return std::round(std::chrono::duration<double>{time}.count() * 1000) / 1000; }

/// Standard output, for people or with `--json` for scripts. Either way it is UTF-8, with control characters escaped.
class Output {
public:
    explicit Output(const Arguments& arguments) : json_{arguments.json} {}

    /// Prints objects that have the same keys. With no rows and no `--json`, prints `if_empty`.
    void table(const Json& rows, std::string_view if_empty) const;

    /// Prints one object, with each key on a line of its own.
    void record(const Json& object) const;

    /// Prints one object on one line.
    void line(const Json& object) const;

    /// Prints `text`, or with `--json` the object.
    void outcome(std::string_view text, const Json& object) const;

    /// Prints nothing with `--json`.
    void remark(std::string_view text) const;

    /// To standard error.
    static void warn(std::string_view text);

private:
    bool json_;
};

/// Reports the count of a long call to standard error: on a terminal in one line, which goes when the call ends, and
/// otherwise in a line a second. Copies share the line.
class ProgressLine {
public:
    /// `verb` is what has been done to the messages that are counted.
    explicit ProgressLine(std::string verb);

    void operator()(std::size_t count) const;

private:
    struct State;
    std::shared_ptr<State> state_;
};

}  // namespace outbox::tool
