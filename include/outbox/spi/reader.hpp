#pragma once

#include <outbox/message/patterns.hpp>
#include <outbox/spi/entry.hpp>
#include <outbox/util/text.hpp>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace outbox {

/// Random, so unique across stores, and across a route that is removed and added again.
using ReaderId = std::int64_t;

/// The kind of a route whose publisher is `Handlers`.
inline constexpr std::string_view handlers_kind = "handlers";

/// One partition of one generation of a route: what has a cursor, a lease and a held set.
struct Reader {
    ReaderId id = 0;
    std::string route{};
    /// Widening a route adds a generation.
    int generation = 1;
    int partition = 0;
    int partitions = 1;
    /// The kind of publisher that the route was created with.
    std::string kind{};
    std::vector<std::string> patterns{};
    /// The patterns of earlier generations, whose topics stay with them.
    std::vector<std::string> excluded{};

    friend bool operator==(const Reader&, const Reader&) = default;

    [[nodiscard]] bool takes(std::string_view topic) const {
        return matches_any(patterns, topic) && !matches_any(excluded, topic);
    }

    [[nodiscard]] bool owns_key_of(const Entry& entry) const {
        return partitions == 1 || partition_of(entry, partitions) == partition;
    }

    /// For people: `route kafka`, or `route kafka (generation 2, partition 3)`.
    [[nodiscard]] std::string label() const {
        if (generation == 1 && partitions == 1) return "route " + route;
        return util::cat("route ", route, " (generation ", generation, ", partition ", partition, ")");
    }
};

}  // namespace outbox
