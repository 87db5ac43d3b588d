#pragma once

// What this build of the tool contains.

#include <outbox/config/factory.hpp>

namespace outbox::tool {

/// The factories of every component. Those of a component that was left out have only a name and `why_unavailable`.
config::Factories all_factories();

std::vector<std::string> components_left_out();

inline std::string built_without(std::string_view components) {
    return util::cat("this outboxctl was built without ", components);
}

}  // namespace outbox::tool
