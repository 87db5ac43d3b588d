// A libFuzzer target for the parser that OUTBOX_PARSER names. `./dev fuzz` runs each.

#include "parsers.hpp"

#include <cstdint>
#include <cstdlib>
#include <iostream>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer chooses the name.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
    static const auto parser = [] {
        const auto all = fuzz::parsers();
        if (const char* name = std::getenv("OUTBOX_PARSER")) return all.at(name);
        for (const auto& [name, one] : all) std::cout << name << '\n';
        std::cout.flush();
        std::_Exit(0);
    }();
    if (!parser.holds_for({data, size})) std::abort();
    return 0;
}
