#pragma once

// What every `ScheduleStore` must do.

#include <outbox/testing/conformance/budgets.hpp>
#include <outbox/testing/conformance/fixture.hpp>

#include <algorithm>
#include <array>
#include <iterator>
#include <set>
#include <thread>

namespace outbox::testing {

TEST_CASE_METHOD(BackendFixture,
                 "backend: scheduled messages join the log when due, by due time and then as scheduled") {
    const auto past = backend->read_stats({}).now - 1min;
    auto sent = awkward_messages("t");
    for (auto& message : sent) message.due = past;
    auto ids = store->commit({{.topic = "t", .payload = "far", .due = 1h},
                              {"t", "k", "now"},
                              {.topic = "t", .payload = "soon", .due = 1500ms}});
    std::ranges::copy(store->commit(sent), std::back_inserter(ids));
    store->commit({{.topic = "t", .payload = "first", .due = past - 1us}});
    store->begin()->enqueue(std::array{Message{.topic = "t", .payload = "rolled back", .due = past}});
    CHECK(backend->read_catalog({}).overdue >= 1min);
    const auto soon = backend->read_scheduled({.id = ids[2]}, {}, {}).entries.at(0).enqueued_at;

    CHECK(backend->promote({.messages = 3}, {}).moved == 3);
    CHECK(backend->promote({.bytes = 1}, {}).moved < sent.size() - 2);
    REQUIRE(eventually([&] { return backend->promote({}, {}), retained(*backend).back() == "soon"; }));
    const auto page = backend->read({}, {}, {});
    REQUIRE(page.entries.size() == sent.size() + 3);
    CHECK(page.entries[1].payload == "first");
    for (std::size_t i = 0; i < sent.size(); ++i) {
        sent[i].due.reset();
        CHECK(page.entries[i + 2].message() == sent[i]);
        CHECK(page.entries[i + 2].id == ids[i + 3]);
    }
    CHECK(page.entries.back().enqueued_at >= soon);
    CHECK(payloads(backend->read_scheduled({}, {}, {})) == Strings{"far"});
    CHECK(backend->read_stats({}).scheduled == 1);
    CHECK(backend->read_catalog({}).overdue == 0s);
    std::vector<HistoryRecord> records(ids.size());
    std::ranges::transform(ids, records.begin(), [](const Uuid& id) { return about(id); });
    const auto far = backend->read_scheduled({}, {}, {}).entries.at(0).id;
    CHECK(backend->unschedule(records, {}) == 1);
    CHECK(recorded_ids() == std::vector{far});
}

TEST_CASE_METHOD(BackendFixture,
                 "backend: a scheduled message is deduplicated, cancelled or moved only until it joins the log") {
    const Message message{.topic = "t", .payload = "moved", .dedup_key = "d", .due = 1h};
    const auto id = store->commit({message}).at(0);
    CHECK(store->commit({message}).at(0) == id);
    const auto others = store->commit({{.topic = "t", .payload = "kept", .due = 2h}, {.topic = "t", .due = 0s}});
    store->begin()->cancel(others[0]);
    CHECK(store->change([&](auto& transaction) { transaction.cancel(others[1]); }) == 1);
    CHECK(store->change([&](auto& transaction) { transaction.cancel(others[1]); }) == 0);
    const auto first = backend->read_scheduled({}, {.messages = 1}, {});
    const auto& [turn, due_at] = std::pair{first.entries.at(0).position, first.entries.at(0).enqueued_at};
    CHECK(payloads(backend->read_scheduled({{}, due_at, turn}, {}, {})) == Strings{"kept"});

    CHECK(store->change([&](auto& transaction) { transaction.reschedule(id, -5s); }) == 1);
    CHECK(backend->promote({}, {}).moved == 1);
    CHECK(store->change([&](auto& transaction) {
        transaction.cancel(id);
        transaction.reschedule(id, 1h);
    }) == 0);
    CHECK(retained(*backend) == Strings{"moved"});
}

TEST_CASE_METHOD(BackendFixture, "backend: deadlines are cancelled by name, or by name within a scope") {
    const Scope one{"order", "1"};
    const auto ids = store->schedule({{"pay", one, 1h},
                                      {"pay", one, 2h},
                                      {"pay", {"order", "1 "}, 1h},
                                      {"pay", {"order", all_bytes()}, 1h},
                                      {"pay", {"cart", "1"}, 1h},
                                      {"pay.late", one, 0s, "left"},
                                      {"NULL", one, 1h}});
    store->change([&](auto& transaction) { transaction.reschedule(ids[1], 3h); });
    const auto cancelled = [&](const std::string& name, const std::optional<Scope>& scope) {
        return store->change([&](auto& transaction) { transaction.cancel_all(name, scope); });
    };
    CHECK(cancelled("pay", one) == 2);
    CHECK(cancelled("pay", Scope{"order", all_bytes()}) == 1);
    CHECK(cancelled("pay", {}) == 2);
    CHECK(cancelled("NULL", {}) == 1);
    CHECK(backend->promote({}, {}).deadline_topics == Strings{"outbox.deadline.order"});
    CHECK(cancelled("pay.late", {}) == 0);
    CHECK(retained(*backend) == Strings{"left"});
}

TEST_CASE_METHOD(BackendFixture,
                 "backend: a cancel that is still open stalls no other lane, and is not overtaken in its own") {
    const auto ids = store->commit({{.topic = "t", .key = "a", .payload = "a1", .due = 0s},
                                    {.topic = "t", .key = "a", .payload = "a2", .due = 0s},
                                    {.topic = "t", .key = "b", .payload = "b", .due = 0s}});
    auto open = store->begin();
    open->cancel(ids[0]);
    CHECK(eventually(
        [&] { return backend->promote({.messages = 2}, {}), std::ranges::count(retained(*backend), "b") == 1; }));
    open.reset();
    REQUIRE(eventually([&] { return backend->promote({}, {}), retained(*backend).size() == 3; }));
    auto all = retained(*backend);
    std::erase(all, "b");
    CHECK(all == Strings{"a1", "a2"});
}

TEST_CASE_METHOD(BackendFixture, "backend: of a cancel and two movers that race, exactly one gets each message") {
    const auto ids = store->commit(std::vector(60, Message{.topic = "t", .due = 0s}));
    const auto move = [&](const std::stop_token& stop) {
        for (const auto own = store->connect(); !stop.stop_requested(); std::this_thread::sleep_for(5ms))
            own->promote({.messages = 1}, {});
    };
    std::set<Uuid> cancelled;
    {
        const std::array movers{std::jthread{move}, std::jthread{move}};
        for (auto next = backend->read_scheduled({}, {}, {}); !next.entries.empty();
             next = backend->read_scheduled({}, {}, {})) {
            const auto id = next.entries.at(cancelled.size() * 7 % next.entries.size()).id;
            if (store->change([&](auto& transaction) { transaction.cancel(id); }) == 1) cancelled.insert(id);
        }
    }
    const auto page = backend->read({}, {}, {});
    CHECK(page.entries.size() + cancelled.size() == ids.size());
    CHECK(std::ranges::none_of(page.entries, [&](const Entry& entry) { return cancelled.contains(entry.id); }));
}

TEST_CASE_METHOD(BackendFixture, "backend: a page of scheduled messages is cut to its budget") {
    auto sent = four_of_one_size();
    for (auto& message : sent) message.due = 1h;
    const auto ids = store->commit(sent);
    check_budgets([&](const Budget& budget) { return backend->read_scheduled({}, budget, {}); });
    CHECK(payloads(backend->read_scheduled({.id = ids[1]}, {.bytes = 1}, {})) == Strings{sent[1].payload.value()});
    CHECK(payloads(backend->read_scheduled({.id = ids[1]}, {.bodies = false}, {})) == Strings{"(none)"});
}

}  // namespace outbox::testing
