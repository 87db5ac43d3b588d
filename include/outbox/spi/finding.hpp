#pragma once

#include <string>

namespace outbox {

/// Something that is wrong with a store or a destination, such as a way to lose what it acknowledged.
struct Finding {
    /// The name of the check, by which one of durability can be waived.
    std::string check{};
    /// What is wrong, and what to change.
    std::string text{};
    /// False if the store would not say. That is logged, and refuses nothing.
    bool certain = true;
};

}  // namespace outbox
