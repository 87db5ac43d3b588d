#pragma once

// What every `HistoryStore` must do.

#include <outbox/testing/conformance/fixture.hpp>

#include <array>
#include <set>

namespace outbox::testing {

TEST_CASE_METHOD(BackendFixture, "backend: a record of the history comes back whole, newest first, also by its id") {
    HistoryRecord first{.action = Action::rewound,
                        .id = Uuid::generate(),
                        .route = "group:a b",
                        .topic = "t",
                        .author = {all_bytes(), "é"},
                        .reason = " ",
                        .positions = {{3, 9}},
                        .generation = 2};
    const auto before = backend->read_stats({}).now;
    backend->record({&first, 1}, {});
    backend->record(std::array{about(first.id, Action::expired), about(Uuid::generate())}, {});

    const auto found = backend->read_history({.id = first.id}, {});
    REQUIRE(found.size() == 2);
    CHECK(found[0].action == Action::expired);
    CHECK(found[1].at >= before);
    first.at = found[1].at;
    CHECK(found[1] == first);
    CHECK(backend->read_history({.id = first.id, .limit = 1}, {}).size() == 1);
    CHECK(recorded_ids().size() == 2);
    CHECK(recorded_ids().back() == first.id);
    CHECK(recorded_ids(HistoryPart::expiries) == std::vector{first.id});
}

TEST_CASE_METHOD(BackendFixture, "backend: the history is read in pages, and each part expires by itself") {
    std::vector<HistoryRecord> records;
    for (const auto& id : Uuid::generate(25)) records.insert(records.end(), {about(id), about(id, Action::expired)});
    backend->record(records, {});
    std::set<Uuid> seen;
    HistoryQuery query{.limit = 10};
    for (const std::size_t size : {10U, 10U, 5U}) {
        const auto page = backend->read_history(query, {});
        REQUIRE(page.size() == size);
        for (const auto& record : page) seen.insert(record.id);
        query.before = page.back();
    }
    CHECK(seen.size() == 25);

    const auto now = backend->read_stats({}).now;
    CHECK(backend->expire_history(HistoryPart::expiries, now - 1h, 100, {}) == 0);
    CHECK(backend->expire_history(HistoryPart::expiries, now + 1h, 20, {}) == 20);
    CHECK(backend->expire_history(HistoryPart::expiries, now + 1h, 20, {}) == 5);
    CHECK(recorded_ids().size() == 25);
    CHECK(backend->read_history({.id = records[0].id}, {}).size() == 1);
}

}  // namespace outbox::testing
