#pragma once

#include "connection.hpp"
#include "log_pages.hpp"
#include "memory_use.hpp"

#include <optional>

namespace outbox::redis {

/// Decides whether a session may add to a stream on a Redis that is full. It may if that server holds the outbox too:
/// only delivery lets the log be purged, so the server would otherwise stay full for good.
class MemoryAllowance {
public:
    explicit MemoryAllowance(Timeline store_timeline) : store_timeline_{store_timeline} {}

    /// True until the server has grown by a tenth of its limit, and again once the purger has freed that.
    bool grants(Connection& connection, const std::stop_token& stop) {
        const auto info = connection.call({"INFO", "memory", "replication"}, stop);
        if (!is_on_server(store_timeline_, info.info("master_replid"))) return false;
        const MemoryUse memory{info};
        if (!ceiling_) ceiling_ = memory.used + memory.limit / 10;
        return memory.used <= *ceiling_;
    }

    /// The server is below its limit again.
    void reset() { ceiling_.reset(); }

private:
    Timeline store_timeline_;
    std::optional<std::size_t> ceiling_;
};

}  // namespace outbox::redis
