#pragma once

#include <cstdint>
#include <string>

namespace simulation {

/// Each runs one seed, and returns the first guarantee that it saw broken, or nothing.

/// From writers to destinations.
std::string run_delivery(std::uint64_t seed, bool verbose);

/// From a source and from deadlines to handlers with an inbox.
std::string run_consuming(std::uint64_t seed, bool verbose);

}  // namespace simulation
