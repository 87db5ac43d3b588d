// outbox_simulation [COUNT [FIRST_SEED]]: a single seed also prints the relays' log.

#include "world.hpp"

#include <iostream>

int main(int argc, char** argv) try {
    const std::uint64_t count = argc > 1 ? std::stoull(argv[1]) : 3000;
    const std::uint64_t first = argc > 2 ? std::stoull(argv[2]) : 1;
    std::uint64_t failed = 0;
    for (auto seed = first; seed < first + count; ++seed) {
        auto violation = simulation::run_delivery(seed, count == 1);
        if (violation.empty()) violation = simulation::run_consuming(seed, count == 1);
        if (violation.empty() || ++failed > 10) continue;
        std::cout << "seed " << seed << ": " << violation << "; replay with: outbox_simulation 1 " << seed << '\n';
    }
    std::cout << "seeds: " << count - failed << " passed, " << failed << " failed\n";
    return failed == 0 ? 0 : 1;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
}
