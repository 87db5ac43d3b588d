#include "support/fixtures.hpp"

#include <regex>

using namespace support;

TEST_CASE("examples: the libpq writer enqueues without libpqxx") {
    PostgresStore store;
    const auto id = run({"libpq_writer", store.options.url, store.options.schema});
    run({"libpq_writer", store.options.url, store.options.schema});
    CHECK(retained(*store.connect()) == Strings{"placed", "paid", "shipped", "placed", "shipped"});
    CHECK(store.sql("SELECT id FROM @.log ORDER BY position") + '\n' == id);
    CHECK_THAT(run({"sh", "-c", "ldd \"$(command -v libpq_writer)\""}),
               ContainsSubstring("libpq.") && !ContainsSubstring("pqxx"));
}

TEST_CASE("examples: a Redis-only service links no PostgreSQL library") {
    CHECK_THAT(run({"sh", "-c", "ldd \"$(command -v redis_order_service)\""}),
               ContainsSubstring("hiredis") && !ContainsSubstring("libpq"));
}

TEST_CASE("examples: every C++ block in the manual is part of an example") {
    const std::filesystem::path root{OUTBOX_SOURCE_DIR};
    const auto unindented = [](const std::string& text) { return std::regex_replace(text, std::regex{"\n +"}, "\n"); };
    std::string examples;
    for (const auto& file : std::filesystem::directory_iterator{root / "examples"})
        examples += unindented(read_file(file));
    std::vector pages{root / "README.md"};
    for (const auto& file : std::filesystem::directory_iterator{root / "docs"}) pages.push_back(file);
    int blocks = 0;
    for (const auto& page : pages) {
        const auto text = unindented(read_file(page));
        for (auto at = text.find("```cpp\n"); at != std::string::npos; at = text.find("```cpp\n", at + 1), ++blocks) {
            const auto block = text.substr(at + 7, text.find("```", at + 7) - at - 7);
            CAPTURE(page, block);
            CHECK(examples.find(block) != std::string::npos);
        }
    }
    CHECK(blocks > 0);
}
