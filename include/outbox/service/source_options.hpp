#pragma once

#include <outbox/service/route.hpp>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace outbox {

struct SourceOptions {
    /// The source's topics, or patterns in which `*` is any run of characters.
    std::vector<std::string> topics{};
    /// The instances of a group share the source's partitions, and must share one store. No other service may use it.
    std::string group{};
    /// Where the source starts, if the group has no place in it yet. `now` is the time of the route's first start.
    StartFrom start_from = StartFrom::oldest;
    /// Whether a UUID in a record's `id` header is the message's id. Turn it off if that header names an entity.
    bool use_id_header = true;
    /// A record is dropped if its topic had one with the same id within this time.
    Duration repeat_window = std::chrono::hours{1};
    /// Copying pauses while this many messages in the log wait for the route.
    std::size_t max_pending = 100'000;
    /// A larger record becomes dead, and only its id, key and place are stored.
    std::size_t max_record_bytes = std::size_t{8} << 20U;
    /// For retries, dead messages and partitions. Its `topics` and `start_from` stay unset.
    RouteOptions delivery{};

    void validate(const std::string& prefix) const {
        using util::require;
        require(!topics.empty(), prefix + "topics", "must name at least one of the source's topics");
        RouteOptions{.topics = topics}.validate(prefix);
        require(!group.empty() && group.size() <= 255 && util::printable(group) == group, prefix + "group",
                "must be set, to at most 255 printable ASCII characters");
        util::require_duration(repeat_window, prefix + "repeat_window");
        require(max_pending >= 1, prefix + "max_pending", "must be at least 1");
        require(max_record_bytes >= 1 && max_record_bytes <= std::size_t{64} << 20U, prefix + "max_record_bytes",
                "must be from 1 byte to 64 MiB");
        require(delivery.topics.empty() && !delivery.start_from, prefix + "delivery",
                "must not set topics or start_from: set the source's own");
        delivery.validate(prefix);
    }

    /// The name is part of a topic's name in the log.
    static void validate_name(const std::string& route) {
        util::require(spi::is_legal_name(route) && route.size() <= 100 && route.find('.') == std::string::npos,
                      "the name of the source " + util::quote(route), "must be 1 to 100 letters, digits, '_' or '-'");
    }
};

/// One instance's part in a source.
struct SourceStatus {
    std::string route{};
    /// The source's partitions that this instance copies.
    std::size_t partitions = 0;
    /// The records in those that are not copied yet.
    std::int64_t lag = 0;
    /// The messages in the log that the route has yet to pass, on all instances.
    std::int64_t pending = 0;
    bool paused = false;
    /// Why records are not being copied, or empty.
    std::string trouble{};
};

}  // namespace outbox
