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

inline double seconds(Duration time) { return std::round(std::chrono::duration<double>{time}.count() * 1000) / 1000; }

/// Standard output, for people or with `--json` for scripts. Either way it is ASCII, with control characters escaped.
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

    /// Reports a count to standard error, once a second at most.
    [[nodiscard]] static std::function<void(std::size_t)> progress();

private:
    bool json_;
};

}  // namespace outbox::tool
