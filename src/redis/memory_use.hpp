#pragma once

#include "reply.hpp"

#include <algorithm>
#include <cstddef>

namespace outbox::redis {

/// From the reply to `INFO memory`.
struct MemoryUse {
    explicit MemoryUse(const Value& info) {
        const auto bytes = [&](const char* field) { return number_in<std::size_t>(info.info(field)).value_or(0); };
        limit = bytes("maxmemory");
        used = bytes("used_memory") - std::min(bytes("used_memory"), bytes("mem_not_counted_for_evict"));
    }

    /// Zero if there is none.
    std::size_t limit;
    /// What counts towards the limit.
    std::size_t used;
};

}  // namespace outbox::redis
