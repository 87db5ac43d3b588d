#pragma once

#include <cstdint>
#include <string>

namespace simulation {

/// Runs writers, relays and faults as the seed dictates, then lets things heal. Returns the guarantee that broke, if
/// any.
std::string run(std::uint64_t seed, bool verbose);

}  // namespace simulation
