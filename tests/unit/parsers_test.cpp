#include "fuzz/parsers.hpp"

#include "support/fixtures.hpp"

#include <random>

TEST_CASE("every parser survives mutations of a valid input") {
    std::mt19937_64 random{4};
    for (const auto& [name, parser] : fuzz::parsers()) {
        for (int round = 0; round < 5000; ++round) {
            auto bytes = parser.sample;
            for (auto edits = random() % 4; edits > 0 && !bytes.empty(); --edits) {
                bytes.replace(random() % bytes.size(), random() % 3, random() % 3, static_cast<char>(random()));
            }
            CAPTURE(name, round);
            REQUIRE(parser.holds_for(bytes));
        }
    }
}
