#pragma once

#include "stage.hpp"

#include <functional>
#include <random>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

namespace chaos {

/// The ordinary writers use the accounts below this.
inline constexpr Account busy_accounts = 160;

/// One occurrence of a fault, on a thread of its own.
struct Turn {
    std::mt19937 random;
    /// When the run's time is up, a fault heals what it has broken and waits for nothing else.
    std::stop_token time_up;
};

struct Fault {
    std::string name;
    /// Faults that share one do not overlap.
    std::set<std::string> targets;
    /// Breaks something, heals it, and waits until its targets can take another fault.
    std::function<void(Turn&)> run;
};

/// Those that the stage's settings choose. A fault that should be frequent is listed several times.
std::vector<Fault> faults(Stage& stage);

}  // namespace chaos
