#pragma once

#include <outbox/testing/eventually.hpp>
#include <outbox/testing/samples.hpp>
#include <outbox/testing/store.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include <array>
#include <memory>
#include <string>
#include <vector>

namespace outbox::testing {

using namespace std::chrono_literals;

/// A new, empty store. It is called once for each test, and may use Catch2's `GENERATE`.
std::unique_ptr<Store> store_under_test();

/// A new store with one reader.
struct BackendFixture {
    BackendFixture() {
        const std::array added{NewReader{reader, {}}};
        REQUIRE(backend->swap_readers(backend->read_catalog({}), added, {}, {}));
    }

    Lease acquire(const std::string& owner, Duration ttl = 1h) const {
        return backend->renew_leases({owner, ttl, {reader.id}, {reader.id}}, {}).at(0);
    }

    /// Commits under a fresh fence of one owner.
    void apply(const Change& change) const { apply_as("me", change); }
    void apply_as(const std::string& owner, const Change& change) const {
        REQUIRE(backend->commit(backend->load(acquire(owner), {}).value().fence, change, {}));
    }

    /// The entries of a page that stays in memory.
    std::vector<Entry> write(const std::vector<Message>& all) {
        store->commit(all);
        pages.push_back(backend->read({}, {.messages = 10'000}, {}));
        auto entries = pages.back().entries;
        for (auto& entry : entries) entry.lane = lane_of(entry);
        return entries;
    }

    [[nodiscard]] Strings due(const Budget& budget = {}) const {
        return payloads(backend->read_due(reader.id, {"t"}, budget, {}));
    }
    [[nodiscard]] ReaderState state() const { return backend->read_catalog({}).readers.at(0); }

    static Strings payloads(const auto& page) {
        Strings all;
        for (const auto& entry : page.entries) all.emplace_back(entry.payload.value_or("(none)"));
        return all;
    }

    static Hold waiting(const Entry& entry) { return {entry.position, entry.lane}; }
    static Hold dead(const Entry& entry) { return {entry.position, entry.lane, 3, std::nullopt, "why"}; }

    static HistoryRecord about(const Uuid& id, Action action = Action::discarded) {
        return {.action = action, .id = id, .route = "r"};
    }
    static Resolution resolution(const Entry& entry) { return {entry.position, entry.lane, about(entry.id)}; }

    [[nodiscard]] std::vector<Uuid> recorded_ids(HistoryPart part = HistoryPart::changes) const {
        std::vector<Uuid> ids;
        for (const auto& record : backend->read_history({.part = part}, {})) ids.push_back(record.id);
        return ids;
    }

    std::unique_ptr<Store> store = store_under_test();
    std::shared_ptr<OutboxBackend> backend = store->connect();
    Reader reader{.id = 7, .route = "r", .kind = "k", .patterns = {"a.*", "t"}, .excluded = {"a.b"}};
    std::vector<Page> pages;
};

}  // namespace outbox::testing
