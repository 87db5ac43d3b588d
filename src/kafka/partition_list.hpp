#pragma once

#include "handles.hpp"

#include <compare>
#include <cstdint>
#include <map>
#include <span>
#include <string>

namespace outbox::kafka {

struct PartitionId {
    std::string topic;
    std::int32_t index = 0;

    friend auto operator<=>(const PartitionId&, const PartitionId&) = default;

    [[nodiscard]] std::string name() const { return topic + '/' + std::to_string(index); }
};

using Offsets = std::map<PartitionId, std::int64_t>;
using ListHandle = Handle<rd_kafka_topic_partition_list_t, rd_kafka_topic_partition_list_destroy>;

inline ListHandle list_of(const Offsets& offsets) {
    ListHandle list{rd_kafka_topic_partition_list_new(static_cast<int>(offsets.size()))};
    for (const auto& [id, offset] : offsets)
        rd_kafka_topic_partition_list_add(list.get(), id.topic.c_str(), id.index)->offset = offset;
    return list;
}

/// Leaves out the partitions that have an error.
inline Offsets offsets_in(const rd_kafka_topic_partition_list_t& list) {
    Offsets offsets;
    for (const auto& one : std::span{list.elems, static_cast<std::size_t>(list.cnt)}) {
        if (one.err == RD_KAFKA_RESP_ERR_NO_ERROR) offsets[{one.topic, one.partition}] = one.offset;
    }
    return offsets;
}

}  // namespace outbox::kafka
