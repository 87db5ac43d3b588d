#include "fencing_policy.hpp"

#include <spdlog/fmt/fmt.h>

#include <string_view>

namespace outbox::kafka {
namespace {

constexpr std::string_view fencing_acl = "Write on the transactional ids with the prefix \"outbox.\"";

}  // namespace

FenceNeed need_to_fence(KafkaFencing fencing, CleanupPolicy policy) {
    if (fencing == KafkaFencing::off) return FenceNeed::none;
    if (fencing == KafkaFencing::all || policy == CleanupPolicy::compacted) return FenceNeed::required;
    return policy == CleanupPolicy::unreadable ? FenceNeed::if_allowed : FenceNeed::none;
}

std::string explain_unfenced(const std::string& name, FenceNeed need) {
    if (need == FenceNeed::required) {
        return fmt::format(
            "topic {} must be fenced, and this login may not have transactions: grant it {}, or set kafka.fencing to "
            "off and accept that a key can end on an old value",
            name, fencing_acl);
    }
    return fmt::format(
        "topic {} is not fenced, so if it is compacted a key can end on an old value: grant this login DescribeConfigs "
        "on the topic, and for a compacted one also {}",
        name, fencing_acl);
}

}  // namespace outbox::kafka
