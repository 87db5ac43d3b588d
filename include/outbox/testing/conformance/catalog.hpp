#pragma once

// What every `CatalogStore` must do.

#include <outbox/testing/conformance/fixture.hpp>

#include <array>
#include <utility>

namespace outbox::testing {

TEST_CASE_METHOD(BackendFixture, "backend: readers change only from the revision that was seen") {
    const auto seen = backend->read_catalog({});
    CHECK(seen.readers.at(0).reader == reader);
    const std::array added{
        NewReader{{.id = 3, .route = "r", .generation = 2, .kind = "k", .patterns = {"*"}}, {9, {{2, 4}}}, true}};
    CHECK(backend->swap_readers(seen, added, {}, {}));
    CHECK_FALSE(backend->swap_readers(seen, {}, std::array{reader.id}, {}));
    const auto now = backend->read_catalog({});
    REQUIRE(now.readers.size() == 2);
    CHECK(now.readers[1].reader == added[0].reader);
    CHECK(now.readers[1].cursor == added[0].cursor);
    CHECK(now.readers[1].paused);

    const auto lease = acquire("me");
    CHECK(backend->swap_readers(now, {}, std::array{reader.id}, {}));
    CHECK(state().reader.id == 3);
    CHECK_FALSE(backend->load(lease, {}));
}

TEST_CASE_METHOD(BackendFixture, "backend: a removal is recorded, and no other change looks like one") {
    const std::array added{NewReader{{.id = 3, .route = "s", .kind = "k", .patterns = {"*"}}, {}}};
    REQUIRE(backend->swap_readers(backend->read_catalog({}), added, {}, {}));
    auto seen = backend->read_catalog({});
    CHECK(seen.last_removal == Timestamp{});
    for (const ReaderId id : {3, 7}) {
        REQUIRE(backend->swap_readers(seen, {}, std::array{id}, {}));
        const auto before = std::exchange(seen, backend->read_catalog({}));
        CHECK(seen.last_removal > before.last_removal);
    }
}

TEST_CASE_METHOD(BackendFixture, "backend: retentions are replaced from the revision that was seen, and end a purge") {
    write(messages("t", "k", {"1"}));
    const auto seen = backend->read_catalog({});
    CHECK(seen.retentions == Retentions{});
    const Retentions first{.log = 0s, .inbox = std::chrono::years{100} - 1us};
    CHECK(backend->set_retentions(seen, first, {}));
    CHECK_FALSE(backend->set_retentions(seen, {}, {}));
    CHECK(backend->erase(seen, {{1, last_position}}, {}) == 0);
    CHECK(store->connect()->read_catalog({}).retentions == first);
    CHECK(backend->set_retentions(backend->read_catalog({}), {.dead_letters = 1h}, {}));
    CHECK(backend->read_catalog({}).retentions == Retentions{.dead_letters = 1h});
}

TEST_CASE_METHOD(BackendFixture,
                 "backend: a paused reader gets no new owner, and an amendment shuts out an expired one") {
    const Claim troubled{"a", 1h, {reader.id}, {reader.id}, {{reader.id, "it's down"}}};
    const auto lease = acquire("a");
    const auto stale = backend->read_catalog({});
    REQUIRE(backend->amend(stale, std::array{Amendment{reader.id, true}}, {}));
    CHECK_FALSE(backend->amend(stale, std::array{Amendment{reader.id, false}}, {}));
    CHECK(backend->renew_leases(troubled, {}) == std::vector{lease});
    CHECK(state().paused);
    CHECK(state().trouble == "it's down");

    apply_as("a", {{.cursor = {9}, .intent = "owed"}});
    acquire("a", 1ms);
    REQUIRE(eventually([&] { return state().owner.empty(); }));
    CHECK(backend->renew_leases({"b", 1h, {reader.id}, {reader.id}}, {}).empty());
    const Cursor back{9, {{3, 9}}};
    REQUIRE(backend->amend(backend->read_catalog({}), std::array{Amendment{reader.id, false, back}}, {}));
    CHECK_FALSE(backend->load(lease, {}));
    CHECK(backend->load(acquire("b"), {}).value().checkpoint == Checkpoint{back});
    CHECK(state().trouble.empty());
}

TEST_CASE_METHOD(BackendFixture, "backend: a restart refuses the relay's writes, and leaves the lease with its owner") {
    const auto fence = backend->load(acquire("a"), {}).value().fence;
    REQUIRE(backend->amend(backend->read_catalog({}), std::array{Amendment{.reader = reader.id, .restart = true}}, {}));
    CHECK_FALSE(backend->commit(fence, {}, {}));
    CHECK(state().owner == "a");
    CHECK(acquire("a") != fence.lease);
    apply_as("a", {});
}

}  // namespace outbox::testing
