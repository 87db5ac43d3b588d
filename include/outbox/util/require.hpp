#pragma once

#include <outbox/base/error.hpp>
#include <outbox/base/time.hpp>
#include <outbox/util/text.hpp>

#include <string_view>

namespace outbox::util {

[[gnu::noinline]] inline void require(bool holds, std::string_view field, std::string_view rule) {
    if (!holds) throw ConfigError{cat(field, " ", rule)};
}

/// The upper bound keeps sums of times far from overflow.
[[gnu::noinline]] inline void require_duration(Duration value, std::string_view field,
                                               Duration least = std::chrono::milliseconds{1}) {
    require(value >= least && value <= std::chrono::years{100}, field,
            cat("must be from ", least / std::chrono::milliseconds{1}, " ms to 100 years"));
}

}  // namespace outbox::util
