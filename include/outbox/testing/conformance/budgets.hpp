#pragma once

// How every call that returns a page must keep to its `Budget`.

#include <outbox/testing/samples.hpp>

#include <catch2/catch_test_macros.hpp>

#include <cstddef>
#include <string>
#include <vector>

namespace outbox::testing {

/// Messages of the topic `t`, each with a key of two bytes, a payload and a header.
inline std::vector<Message> four_of_one_size() {
    std::vector<Message> all;
    for (const auto& number : numbers(0, 4)) {
        all.push_back(
            {.topic = "t", .key = "k" + number, .payload = std::string(100, 'x') + number, .headers = {{"h", number}}});
    }
    return all;
}

/// `read` takes a budget, and returns a page from a place that holds just `four_of_one_size`.
template <class Read>
void check_budgets(const Read& read) {
    const auto whole = read(Budget{});
    REQUIRE(whole.entries.size() == 4);
    CHECK_FALSE(whole.truncated);

    const auto check = [&](const Budget& budget, std::size_t count) {
        CAPTURE(budget.messages, budget.bytes, budget.bodies);
        const auto page = read(budget);
        REQUIRE(page.entries.size() == count);
        CHECK(page.truncated == (count < 4));
        if constexpr (requires { page.states; }) CHECK(page.states.size() == count);
        for (std::size_t i = 0; i < count; ++i) {
            auto expected = whole.entries[i].message();
            if (!budget.bodies) expected = {.topic = expected.topic, .key = expected.key};
            CHECK(page.entries[i].id == whole.entries[i].id);
            CHECK(page.entries[i].message() == expected);
        }
    };
    check({.messages = 1}, 1);
    check({.messages = 3}, 3);
    check({.messages = 5}, 4);

    // Only `Entry::size` counts, and nothing that the store keeps around an entry.
    const auto size = whole.entries.front().size();
    check({.bytes = 1}, 1);
    check({.bytes = size}, 1);
    check({.bytes = size + 1}, 2);
    check({.bytes = 2 * size}, 2);
    check({.bytes = 2 * size + 1}, 3);
    check({.bytes = 4 * size + 1}, 4);

    // Without bodies, only the keys count.
    check({.bodies = false}, 4);
    check({.messages = 2, .bodies = false}, 2);
    check({.bytes = 4, .bodies = false}, 2);
    check({.bytes = 5, .bodies = false}, 3);
    check({.bytes = 9, .bodies = false}, 4);
}

}  // namespace outbox::testing
