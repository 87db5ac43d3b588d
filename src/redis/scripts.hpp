#pragma once

// Puts the Lua files together into scripts.

#include "embedded_lua.hpp"

#include <outbox/util/text.hpp>

#include <algorithm>
#include <ranges>

namespace outbox::redis {

/// Without comments and indentation, since the server hashes a writer's script on every call.
inline std::string compact(std::string_view script) {
    std::string out;
    for (const auto part : std::views::split(script, '\n')) {
        std::string_view line{part.begin(), part.end()};
        line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
        if (line == "@append@") {
            out += compact(lua::append);
        } else if (line == "@require_format_2@") {
            out += compact(lua::require_format_2);
        } else if (!line.empty() && !line.starts_with("--")) {
            (out += line) += '\n';
        }
    }
    return out;
}

/// With no flags, a full Redis refuses the whole MULTI that the script is in.
inline std::string writer_script(std::string_view start, std::string_view body = {}) {
    return util::cat("#!lua\n", compact(start), compact(body));
}

/// These must run when memory is full, or it would never empty.
inline std::string draining_script(std::string_view body) { return "#!lua flags=allow-oom\n" + compact(body); }

inline std::string backend_script(std::string_view body) {
    return draining_script(util::cat(lua::base, lua::without_body, lua::prelude, body));
}

}  // namespace outbox::redis
