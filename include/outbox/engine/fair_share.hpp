#pragma once

#include <outbox/spi/catalog.hpp>
#include <outbox/spi/reader.hpp>

#include <algorithm>
#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace outbox::detail {

/// Which partitions of one generation `self` should run, so that they spread evenly over the candidates.
/// A partition moves only to even the spread, and only after its owner lets go.
inline std::vector<ReaderId> fair_share(std::span<const ReaderState> partitions, const std::string& self) {
    std::map<std::string, std::size_t> load{{self, 0}};
    for (const auto& candidate : partitions.front().candidates) load.try_emplace(candidate);
    std::vector<ReaderId> share;
    for (const auto& partition : partitions) {
        if (const auto owner = load.find(partition.owner); owner != load.end()) ++owner->second;
        if (partition.owner == self) share.push_back(partition.reader.id);
    }
    const auto least = partitions.size() / load.size();
    const bool another_is_short =
        std::ranges::any_of(load, [&](const auto& item) { return item.first != self && item.second < least; });
    const auto most = (partitions.size() + load.size() - 1) / load.size();
    const auto quota = another_is_short ? least : most;
    bool any_free = false;
    for (const auto& partition : partitions) {
        any_free = any_free || partition.owner.empty();
        if (partition.owner.empty() && share.size() < quota) share.push_back(partition.reader.id);
    }
    // A partition that is free, or soon will be, may be all that the other instance needs. So ours are kept for now.
    share.resize(std::min(share.size(), any_free || share.size() > most ? most : quota));
    return share;
}

}  // namespace outbox::detail
