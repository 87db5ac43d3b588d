#pragma once

// Which topics are fenced, and what the user is told when the cluster forbids it.

#include "topic_limits.hpp"

#include <outbox/kafka/options.hpp>

#include <cstdint>
#include <string>

namespace outbox::kafka {

enum class FenceNeed : std::uint8_t { none, if_allowed, required };

FenceNeed need_to_fence(KafkaFencing fencing, CleanupPolicy policy);

/// The message for a topic that the cluster has refused to fence: what the consequence is, and what to do.
std::string explain_unfenced(const std::string& name, FenceNeed need);

}  // namespace outbox::kafka
