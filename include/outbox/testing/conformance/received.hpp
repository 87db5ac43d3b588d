#pragma once

// What every `SourceStore` must do.

#include <outbox/testing/conformance/fixture.hpp>

#include <atomic>
#include <thread>

namespace outbox::testing {

inline ReceivedBatch::Item received_item(std::string_view payload, std::optional<Uuid> fingerprint = {}) {
    return {{.id = Uuid::generate(), .topic = "outbox.in.s.t", .payload = payload}, fingerprint};
}

TEST_CASE_METHOD(BackendFixture, "backend: received entries come back whole, under the ids that they were given") {
    const auto bytes = all_bytes();
    std::string headers;
    append_header(headers, "", bytes);
    const auto id = Uuid::parse("ffffffff-ffff-4fff-bfff-fffffffffffe");
    const ReceivedBatch batch{
        .source = "s",
        .moves = {{.partition = "t/0", .to = "3"}},
        .items = {{{.id = id, .topic = "outbox.in.s.t", .key = bytes, .payload = bytes, .headers = headers}},
                  {{.id = {}, .topic = "outbox.in.s.u"}},
                  {{.id = id, .topic = "outbox.in.s.t", .key = "", .payload = ""}}}};
    CHECK(backend->receive(batch, {}) == 3U);
    const auto page = backend->read({}, {}, {});
    REQUIRE(page.entries.size() == 3);
    for (std::size_t i = 0; i < 3; ++i) {
        CHECK(page.entries[i].id == batch.items[i].entry.id);
        CHECK(page.entries[i].message() == batch.items[i].entry.message());
        CHECK(page.entries[i].enqueued_at > page.read_at - 1min);
    }
}

TEST_CASE_METHOD(BackendFixture, "backend: a received batch is stored only if all its bookmarks are current") {
    const auto receive = [&](const std::string& source, std::vector<BookmarkMove> moves, std::string_view payload) {
        return backend->receive({.source = source, .moves = std::move(moves), .items = {received_item(payload)}}, {});
    };
    CHECK(backend->read_bookmarks("s", {}).empty());
    CHECK(receive("s", {{"t/0", "", "1"}}, "a") == 1U);
    CHECK_FALSE(receive("s", {{"t/0", "", "1"}}, "again"));
    CHECK_FALSE(receive("s", {{"t/0", "1", "2"}, {"t/1", "5", "6"}}, "half stale"));
    CHECK(backend->read_bookmarks("s", {}) == Bookmarks{{"t/0", "1"}});
    CHECK(receive("s", {{"t/0", "1", "2"}, {"t/1", "", "6"}}, "b") == 1U);
    CHECK(receive("s2", {{"t/0", "", "9"}}, "c") == 1U);
    CHECK(backend->receive({.source = "s", .moves = {{"t/1", "6", "7"}}}, {}) == 0U);
    CHECK(backend->read_bookmarks("s", {}) == Bookmarks{{"t/0", "2"}, {"t/1", "7"}});
    CHECK(retained(*backend) == Strings{"a", "b", "c"});
}

TEST_CASE_METHOD(BackendFixture, "backend: instances that race for one partition copy each record once, in order") {
    const auto all = numbers(0, 60);
    std::atomic<int> failures = 0;
    const auto copy = [&] {
        try {
            const auto own = store->connect();
            for (std::size_t next = 0; next < all.size();) {
                const BookmarkMove move{"t/0", next == 0 ? "" : std::to_string(next), std::to_string(next + 1)};
                own->receive({.source = "s", .moves = {move}, .items = {received_item(all[next])}}, {});
                next = std::stoul(own->read_bookmarks("s", {}).at("t/0"));
            }
        } catch (const std::exception&) {
            ++failures;
        }
    };
    {
        const std::array racers{std::jthread{copy}, std::jthread{copy}, std::jthread{copy}};
    }
    CHECK(failures == 0);
    CHECK(retained(*backend) == all);
}

TEST_CASE_METHOD(BackendFixture, "backend: a fingerprint drops repeats until its window has passed") {
    const auto ids = Uuid::generate(3);
    const auto receive = [&](Duration window, std::vector<ReceivedBatch::Item> items) {
        return backend->receive({.source = "s", .items = std::move(items), .window = window}, {});
    };
    CHECK(receive(1h, {received_item("a", ids[0])}) == 1U);
    CHECK(receive(1h, {received_item("b"), received_item("a again", ids[0]), received_item("c", ids[1])}) == 2U);
    CHECK(receive(1h, {received_item("c again", ids[1])}) == 0U);
    CHECK(backend->expire(100, {}) == 0);
    CHECK(receive(1ms, {received_item("d", ids[2])}) == 1U);
    REQUIRE(eventually([&] { return backend->expire(100, {}) == 1; }));
    CHECK(receive(1h, {received_item("d later", ids[2]), received_item("a again", ids[0])}) == 1U);
    CHECK(retained(*backend) == Strings{"a", "b", "c", "d", "d later"});
}

}  // namespace outbox::testing
