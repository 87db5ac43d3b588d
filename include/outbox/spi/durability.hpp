#pragma once

#include <outbox/base/error.hpp>
#include <outbox/spi/finding.hpp>
#include <outbox/util/text.hpp>

#include <algorithm>
#include <string>
#include <vector>

namespace outbox::spi {

inline std::vector<Finding> unwaived(std::vector<Finding> findings, const std::vector<std::string>& waive) {
    std::erase_if(findings, [&](const Finding& finding) { return std::ranges::count(waive, finding.check) > 0; });
    return findings;
}

/// Throws `DurabilityError` if any finding is certain. `option` is where it could be waived.
inline void refuse(const std::vector<Finding>& findings, std::string_view option) {
    std::vector<std::string> refusals;
    for (const auto& [check, text, certain] : findings) {
        if (certain)
            refusals.push_back(util::cat(text, ", or accept the risk with ", util::quote(check), " in ", option));
    }
    if (!refusals.empty()) throw DurabilityError{"the store could lose messages: " + util::join(refusals, "; ")};
}

}  // namespace outbox::spi
