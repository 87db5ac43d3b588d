#pragma once

#include "commands.hpp"

#include <outbox/message/message.hpp>

#include <nlohmann/json.hpp>

#include <functional>

namespace outbox::tool {

using Json = nlohmann::ordered_json;

/// Text if they are UTF-8, else `{"hex": ...}`. Null if absent.
Json json_of(const std::optional<std::string>& bytes);

/// Null if absent or never set.
Json json_of(const std::optional<Timestamp>& time);

inline double seconds(Duration time) { return std::round(std::chrono::duration<double>{time}.count() * 1000) / 1000; }

/// Standard output, for people or with `--json` for scripts. Either way it is ASCII, with control characters escaped.
class Output {
public:
    explicit Output(const Arguments& arguments) : json_{arguments.json} {}

    /// Objects with the same keys. People see `if_empty` if there are none.
    void table(const Json& rows, std::string_view if_empty) const;

    /// One object, a key to a line.
    void record(const Json& object) const;

    /// One object on one line.
    void line(const Json& object) const;

    void outcome(std::string_view text, const Json& object) const;

    /// For people only.
    void remark(std::string_view text) const;

    /// Reports a count to standard error, once a second at most.
    [[nodiscard]] static std::function<void(std::size_t)> progress();

private:
    bool json_;
};

}  // namespace outbox::tool
