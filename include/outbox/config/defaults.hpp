#pragma once

// What a configuration means when it leaves a choice open. These names are part of the file format, so a file means
// the same to every program, whichever factories the program has. A new store or destination adds nothing here.

#include <array>

namespace outbox::config::defaults {

inline constexpr const char* backend = "postgres";

/// A file may choose one of these even if the program has no factory for it, and supplies its own backend.
inline constexpr std::array accepted_backends{backend, "redis"};

inline constexpr const char* publisher = "kafka";

/// The publisher whose server `outboxctl retention --stream` asks.
inline constexpr const char* stream_publisher = "streams";

/// The publisher `auto` is the first of these that is configured.
inline constexpr std::array auto_publishers{publisher, stream_publisher, "handlers"};

}  // namespace outbox::config::defaults
