#pragma once

#include "partition_list.hpp"

#include <outbox/base/time.hpp>

#include <map>
#include <optional>
#include <set>
#include <stop_token>
#include <string>

namespace outbox::kafka {

/// What a source asks the cluster about its partitions, and the answers. A partition that has no answer is left out.
struct PartitionSurvey {
    /// Topics that should exist, whether or not any of their partitions is this instance's.
    std::set<std::string> topics{};
    std::set<PartitionId> partitions{};
    /// The partitions that have yet to find their place, and those of them that have no bookmark.
    std::set<PartitionId> unplaced{};
    std::set<PartitionId> unmarked{};
    std::optional<Timestamp> since{};

    /// Empty where the cluster has no topic ids.
    std::map<std::string, std::string> topic_ids{};
    /// Where committed records end.
    Offsets ends{};
    /// For `unplaced`: the oldest offset.
    Offsets starts{};
    /// For `unmarked`: the group's offset, or else the first from `since` on, or else the oldest.
    Offsets first_places{};
    /// What went unanswered, or empty.
    std::string trouble{};

    /// Blocks for a few seconds for each broker that is silent. `client` has the group's id.
    void run(rd_kafka_t* client, const std::stop_token& stop);
};

}  // namespace outbox::kafka
