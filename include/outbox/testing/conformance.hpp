#pragma once

// What every `OutboxBackend` must do, as Catch2 tests. Include it in one file, and define `store_under_test`.

#include <outbox/testing/eventually.hpp>
#include <outbox/testing/samples.hpp>
#include <outbox/testing/store.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

namespace outbox::testing {

using namespace std::chrono_literals;

/// A new, empty store. It is called once for each test, and may use Catch2's `GENERATE`.
std::unique_ptr<Store> store_under_test();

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
        return payloads(backend->read_due(reader.id, "t", budget, {}));
    }
    [[nodiscard]] ReaderState state() const { return backend->read_catalog({}).readers.at(0); }

    static Strings payloads(const auto& page) {
        Strings all;
        for (const auto& entry : page.entries) all.emplace_back(entry.payload.value_or("(none)"));
        return all;
    }

    static Hold waiting(const Entry& entry) { return {entry.position, entry.lane}; }
    static Hold dead(const Entry& entry) { return {entry.position, entry.lane, 3, std::nullopt, "why"}; }

    std::unique_ptr<Store> store = store_under_test();
    std::shared_ptr<OutboxBackend> backend = store->connect();
    Reader reader{.id = 7, .route = "r", .kind = "k", .patterns = {"a.*", "t"}, .excluded = {"a.b"}};
    std::vector<Page> pages;
};

TEST_CASE_METHOD(BackendFixture, "backend: messages come back byte for byte, alone or in a batch") {
    const auto sent = awkward_messages("t");
    auto ids = store->commit(sent);
    for (const auto& message : sent) ids.push_back(store->commit({message}).at(0));
    const auto page = backend->read({}, {}, {});
    REQUIRE(page.entries.size() == 2 * sent.size());
    for (std::size_t i = 0; i < page.entries.size(); ++i) {
        CHECK(page.entries[i].id == ids[i]);
        CHECK(page.entries[i].message() == sent[i % sent.size()]);
        CHECK(page.entries[i].enqueued_at <= page.read_at);
        CHECK(page.entries[i].enqueued_at > page.read_at - 1min);
    }
}

TEST_CASE_METHOD(BackendFixture, "backend: a read keeps to its budget, and always makes progress") {
    store->commit(messages("t", std::nullopt, {"aaaa", "bbbb", "cccc", "dddd"}));
    CHECK(payloads(backend->read({}, {.messages = 2}, {})) == Strings{"aaaa", "bbbb"});
    CHECK(payloads(backend->read({}, {.bytes = 9}, {})) == Strings{"aaaa", "bbbb", "cccc"});
    CHECK(payloads(backend->read({}, {.bytes = 1}, {})) == Strings{"aaaa"});
    CHECK(backend->read({}, {.bytes = 8}, {}).truncated);
    CHECK_FALSE(backend->read({}, {}, {}).truncated);
    CHECK(payloads(backend->read({}, {.bytes = 1, .bodies = false}, {})) == Strings(4, "(none)"));
}

TEST_CASE_METHOD(BackendFixture, "backend: in a backlog of small entries, one of any size comes back whole") {
    auto odd_ones = awkward_messages("t");
    // Around an even share of the budget below.
    for (std::size_t size = 24; size < 44; ++size) {
        const std::string bytes(size, 'x');
        odd_ones.insert(odd_ones.end(), {{"t", bytes}, {"t", {}, bytes}, {"t", {}, {}, {{"h", bytes}}}});
    }
    std::vector<Message> sent;
    for (const auto& odd : odd_ones) {
        sent.insert(sent.end(), 9, {"u", "a", "b", {{"c", "d"}}});
        sent.push_back(odd);
    }
    sent.insert(sent.end(), 100, {"u"});
    const auto ids = store->commit(sent);
    Cursor cursor;
    for (std::size_t i = 0; i < sent.size();) {
        const auto page = backend->read(cursor, {.messages = 4, .bytes = 160}, {});
        REQUIRE_FALSE(page.entries.empty());
        for (const auto& entry : page.entries) {
            REQUIRE((entry.id == ids.at(i) && entry.message() == sent.at(i)));
            REQUIRE(std::chrono::abs(page.read_at - entry.enqueued_at) < 5min);
            ++i;
        }
        cursor.pass(page.covered());
    }
}

TEST_CASE_METHOD(BackendFixture, "backend: open ranges are read first, and a truncated read closes none past its end") {
    const auto entries = write(messages("t", "k", numbers(0, 6)));
    const auto at = [&](std::size_t i) { return entries.at(i).position; };
    const Cursor cursor{at(4), {{at(0), at(1)}, {at(3), at(3)}}};
    CHECK(payloads(backend->read(cursor, {}, {})) == Strings{"0", "1", "3", "5"});
    const auto page = backend->read(cursor, {.messages = 1}, {});
    CHECK(page.covered() == Ranges{{at(0), at(0)}});
}

TEST_CASE_METHOD(BackendFixture, "backend: a late commit is read, and a rollback leaves no gap open") {
    auto slow = store->begin();
    slow->enqueue(messages("t", "a", {"slow"}));
    store->commit(messages("t", "b", {"quick"}));
    Cursor cursor;
    Strings seen;
    const auto read = [&] {
        const auto page = backend->read(cursor, {}, {});
        for (const auto& payload : payloads(page)) seen.push_back(payload);
        cursor.pass(page.covered());
        return cursor.open.empty();
    };
    // Long enough for any proof, right or wrong, to be made.
    eventually([&] { return read(), false; }, 700ms);
    CHECK(seen == Strings{"quick"});
    const bool commits = GENERATE(true, false);
    if (commits) slow->commit();
    slow.reset();
    CHECK(eventually(read));
    CHECK(seen == (commits ? Strings{"quick", "slow"} : Strings{"quick"}));
}

TEST_CASE_METHOD(BackendFixture, "backend: a repeated dedup key returns the first id until its window ends") {
    const Message message{.topic = "t", .payload = "x", .dedup_key = all_bytes()};
    store->begin()->enqueue({&message, 1});
    const auto first = store->commit({message}).at(0);
    CHECK(store->commit({message}).at(0) == first);
    const auto ids = store->commit({{.topic = "other", .dedup_key = all_bytes()},
                                    message,
                                    {"t"},
                                    {.topic = "t", .dedup_key = "b"},
                                    {.topic = "t", .dedup_key = "b"}});
    CHECK(ids[1] == first);
    CHECK(ids[3] == ids[4]);
    CHECK(std::set(ids.begin(), ids.end()).size() == 4);
    CHECK(retained(*backend).size() == 4);

    const Message brief{.topic = "t", .dedup_key = "brief"};
    const auto earlier = store->commit({brief}, 1ms).at(0);
    CHECK(eventually([&] { return store->commit({brief}, 1ms).at(0) != earlier; }));
    CHECK(eventually([&] { return backend->expire(10, {}) == 1; }));
    CHECK(store->commit({message}).at(0) == first);
}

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

TEST_CASE_METHOD(BackendFixture, "backend: a lane is due when its head is") {
    const auto e = write({{"t", "a", "a1"}, {"t", "b", "b1"}, {"t", "a", "a2"}, {"t", "b", "b2"}, {"u", "a", "u1"}});
    apply({.hold = {{e[1].position, e[1].lane, 1, 1h, "slow"}, waiting(e[2]), waiting(e[3]), dead(e[4])}});
    CHECK(due() == Strings{"a2"});
    apply({.hold = {waiting(e[0])}});
    CHECK(due() == Strings{"a1", "a2"});
    CHECK(due({.messages = 1}) == Strings{"a1"});
    CHECK(backend->find_held_lanes(reader.id, std::array{e[0].lane, LaneId{5}}, {}) == std::vector{e[0].lane});
    CHECK(state().held_lanes == 3);
    CHECK(state().dead == 1);

    apply({.release = {{e[0].position, e[0].lane}, {e[2].position, e[2].lane}}});
    CHECK(due().empty());
    const auto summary = backend->summarize_held(reader.id, 2, {});
    REQUIRE(summary.topics.size() == 2);
    CHECK(summary.topics[0].due_in > 59min);
    CHECK_FALSE(summary.topics[1].due_in);
    CHECK(summary.lanes.value().size() == 2);
    CHECK_FALSE(backend->summarize_held(reader.id, 1, {}).lanes);

    apply({.hold = {{e[1].position, e[1].lane, 1}}});
    const auto page = backend->read_due(reader.id, "t", {}, {});
    REQUIRE(payloads(page) == Strings{"b1", "b2"});
    CHECK(page.entries[0].lane == e[1].lane);
    CHECK(page.states[0].attempts == 1);
    CHECK(page.states[0].reason == "slow");
    CHECK(page.states[1].due);
}

TEST_CASE_METHOD(BackendFixture,
                 "backend: a held copy outlives the log, and only dead ones are replayed or discarded") {
    const auto sent = awkward_messages("t").back();
    const auto e = write({sent, sent, sent});
    apply({.hold = {waiting(e[0]), waiting(e[1]), waiting(e[2])}});
    CHECK(backend->erase(backend->read_catalog({}), {{e[0].position, e[2].position}}, {}) == 3);
    apply({.hold = {dead(e[0])}});
    CHECK(due().empty());
    const auto page = backend->read_dead(reader.id, 0, {}, {});
    REQUIRE(page.entries.size() == 1);
    CHECK(page.entries[0].message() == sent);
    CHECK(page.entries[0].id == e[0].id);
    CHECK(page.states[0].last_failed_at >= page.entries[0].enqueued_at);
    CHECK(backend->read_dead(reader.id, e[0].position, {}, {}).entries.empty());

    const std::array positions{e[0].position, e[1].position};
    SECTION("replay") {
        CHECK(backend->resolve(reader.id, positions, Remedy::replay, {}) == 1);
        CHECK(due().size() == 3);
        CHECK(backend->read_due(reader.id, "t", {}, {}).states.at(0).attempts == 0);
    }
    SECTION("discard") {
        CHECK(backend->resolve(reader.id, positions, Remedy::discard, {}) == 1);
        CHECK(due().size() == 2);
    }
    SECTION("leave the lane") {
        apply({.hold = {{e[0].position, e[0].lane, 3, std::nullopt, "why", true}}});
        CHECK(due().size() == 2);
        CHECK(backend->read_dead(reader.id, 0, {}, {}).entries.at(0).lane == lane_of_its_own(e[0].position));
    }
    CHECK(backend->repair({}) == 0);
}

TEST_CASE_METHOD(BackendFixture, "backend: nothing is erased once the readers have changed") {
    const auto e = write(messages("t", "k", numbers(0, 4)));
    const auto seen = backend->read_catalog({});
    CHECK(backend->erase(seen, Ranges::of({e[0].position, e[2].position}), {}) == 2);
    REQUIRE(backend->swap_readers(seen, {}, std::array{reader.id}, {}));
    CHECK(backend->erase(seen, {{1, last_position}}, {}) == 0);
    CHECK(retained(*backend) == Strings{"1", "3"});
}

TEST_CASE_METHOD(BackendFixture, "backend: a call ends on a stop request, and the next one works") {
    const std::stop_source stopped;
    std::stop_source{stopped}.request_stop();
    CHECK_THROWS_AS(backend->read({}, {}, stopped.get_token()), StoreError);
    CHECK(backend->read({}, {}, {}).entries.empty());
    CHECK(backend->check_durability({}).empty());
}

TEST_CASE_METHOD(BackendFixture, "backend: held messages can be walked lane by lane, from any place") {
    const auto e = write({{"t", "a", "a1"}, {"t", "b", "b1"}, {"t", "a", "a2"}, {"t", std::nullopt, "c"}});
    apply({.hold = {dead(e[0]), waiting(e[1]), waiting(e[2]), waiting(e[3])}});
    Strings walked;
    for (std::optional<Release> after;;) {
        const auto page = backend->read_held(reader.id, after, {.messages = 1}, {});
        if (page.entries.empty()) break;
        walked.push_back(payloads(page).at(0));
        CHECK(page.states[0].due_at.has_value() == (walked.back() != "a1"));
        after = {page.entries[0].position, page.entries[0].lane};
    }
    CHECK(std::ranges::is_permutation(walked, Strings{"a1", "a2", "b1", "c"}));
    CHECK(payloads(backend->read_held(reader.id, Release{0, e[0].lane}, {.messages = 2}, {})) == Strings{"a1", "a2"});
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
    CHECK(backend->unschedule(ids, {}) == 1);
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

}  // namespace outbox::testing
