#pragma once

#include <outbox/kafka/options.hpp>
#include <outbox/spi/finding.hpp>

#include <span>
#include <string>
#include <vector>

namespace outbox::kafka {

/// The checks of `doctor`: the cluster answers, the topics exist, and those that need fencing can be fenced. Blocks.
std::vector<Finding> examine_topics(const KafkaOptions& options, std::span<const std::string> topics);

}  // namespace outbox::kafka
