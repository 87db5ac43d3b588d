#pragma once

// What every `ProgressStore` must do.

#include <outbox/testing/conformance/fixture.hpp>

namespace outbox::testing {

TEST_CASE_METHOD(BackendFixture, "backend: a lease has one owner until it expires or is released") {
    const auto first = acquire("a");
    const Claim rival{"b", 1h, {reader.id}, {reader.id}};
    CHECK(backend->renew_leases(rival, {}).empty());
    CHECK(acquire("a") == first);
    CHECK(state().owner == "a");
    CHECK(state().candidates.size() == 2);
    const auto fence = backend->load(first, {}).value().fence;

    SECTION("released") { CHECK(backend->renew_leases({"a", 1h}, {}).empty()); }
    SECTION("expired") { acquire("a", 20ms); }
    REQUIRE(eventually([&] { return state().owner.empty(); }));
    CHECK(state().candidates == Strings{"b"});
    CHECK(acquire("b").epoch > first.epoch);
    CHECK(backend->renew_leases({"a", 1h}, {}).empty());
    CHECK(state().owner == "b");
    CHECK_FALSE(backend->commit(fence, {{.cursor = {5}}}, {}));
    CHECK_FALSE(backend->load(first, {}));
    CHECK(state().cursor == Cursor{});
}

TEST_CASE_METHOD(BackendFixture, "backend: a checkpoint comes back whole, and a fence serves once") {
    const auto lease = acquire("me");
    const auto stale = backend->load(lease, {}).value().fence;
    auto fence = backend->load(lease, {}).value().fence;
    const Checkpoint checkpoint{{9'007'199'254'740'993, {{1, 2}, {9, 9}}}, {{"t", "gone"}}, all_bytes()};
    CHECK_FALSE(backend->commit(stale, {checkpoint}, {}));
    CHECK(backend->commit(fence, {}, {}));
    CHECK_FALSE(backend->commit(fence, {checkpoint}, {}));
    ++fence.serial;
    CHECK(backend->commit(fence, {checkpoint}, {}));
    CHECK(backend->load(lease, {}).value().checkpoint == checkpoint);
    CHECK(state().parked == checkpoint.parked);
}

}  // namespace outbox::testing
