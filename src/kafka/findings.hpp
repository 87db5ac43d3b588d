#pragma once

// What stands between topics and their delivery, for the log and for `doctor`.

#include "topic_limits.hpp"

#include <outbox/kafka/options.hpp>
#include <outbox/spi/finding.hpp>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace outbox::kafka {

enum class FenceNeed : std::uint8_t { none, if_allowed, required };

FenceNeed need_to_fence(KafkaFencing fencing, CleanupPolicy policy);

/// For a topic that the cluster has refused to fence: what follows from that, and what to do.
std::string why_unfenced(const std::string& name, FenceNeed need);

/// Waits for the cluster.
std::vector<Finding> examine_topics(const KafkaOptions& options, std::span<const std::string> topics);

}  // namespace outbox::kafka
