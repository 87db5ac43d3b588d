#pragma once

// What every `LogStore` must do.

#include <outbox/testing/conformance/budgets.hpp>
#include <outbox/testing/conformance/fixture.hpp>

#include <array>
#include <set>
#include <stop_token>
#include <utility>

namespace outbox::testing {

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
    CHECK_THROWS_AS(backend->read({}, {.messages = 0}, {}), ConfigError);
    CHECK_THROWS_AS(backend->read({}, {.bytes = 0}, {}), ConfigError);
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
    Timestamp read_at;
    const auto read = [&] {
        const auto page = backend->read(cursor, {}, {});
        read_at = page.read_at;
        for (const auto& payload : payloads(page)) seen.push_back(payload);
        cursor.pass(page.covered());
        return cursor.open.empty();
    };
    read();
    const auto first = std::pair{cursor, read_at};
    // A store may wrongly give up on a gap after some reads, or once the gap has some age by the store's clock.
    int reads = 0;
    REQUIRE(eventually([&] {
        read();
        REQUIRE(cursor == first.first);
        return ++reads >= 20 && read_at - first.second >= 700ms;
    }));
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

TEST_CASE_METHOD(BackendFixture, "backend: a page of the log is cut to its budget") {
    store->commit(four_of_one_size());
    check_budgets([&](const Budget& budget) { return backend->read({}, budget, {}); });
}

}  // namespace outbox::testing
