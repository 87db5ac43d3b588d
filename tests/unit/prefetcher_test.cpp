#include <outbox/base/clock.hpp>
#include <outbox/engine/prefetcher.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <atomic>
#include <future>
#include <optional>
#include <semaphore>

using namespace outbox;
using namespace std::chrono_literals;

namespace {

/// Pages that are numbered from 1, in their `timeline`.
struct PrefetcherFixture {
    void start(std::size_t depth) {
        prefetcher.emplace(depth, [this](const std::stop_token& stop) { return fetch(stop); });
    }

    Page fetch(const std::stop_token& stop) {
        const Timeline number = ++fetched;
        fetcher = std::this_thread::get_id();
        begun.release();
        if (number == fails_at) throw StoreError{"the store is down"};
        if (number == blocks_at) {
            Signal stopped;
            const std::stop_callback wake{stop, [&] { stopped.raise(); }};
            stopped.wait();
        }
        return {.truncated = number != last, .timeline = number};
    }

    Timeline take() { return prefetcher->take({}).timeline; }

    /// Waits for that many more fetches to begin.
    void await_fetches(std::size_t count) {
        for (; count > 0; --count) REQUIRE(begun.try_acquire_for(30s));
    }

    Timeline last = 0;
    Timeline fails_at = 0;
    Timeline blocks_at = 0;
    std::atomic<Timeline> fetched = 0;
    std::atomic<std::thread::id> fetcher;
    std::counting_semaphore<> begun{0};
    std::optional<detail::Prefetcher> prefetcher;
};

}  // namespace

TEST_CASE_METHOD(PrefetcherFixture, "prefetcher: pages come in order, and none is fetched after the last") {
    last = 1000;
    start(GENERATE(0U, 1U, 3U));
    for (Timeline number = 1; number <= last; ++number) REQUIRE(take() == number);
    prefetcher.reset();
    CHECK(fetched == last);
}

TEST_CASE_METHOD(PrefetcherFixture, "prefetcher: with no depth, the caller fetches each page when it asks") {
    start(0);
    CHECK(fetched == 0);
    CHECK(take() == 1);
    CHECK(fetched == 1);
    CHECK(fetcher.load() == std::this_thread::get_id());
}

TEST_CASE_METHOD(PrefetcherFixture, "prefetcher: it fetches as far ahead as its depth, and no further") {
    const auto depth = GENERATE(1, 3);
    start(static_cast<std::size_t>(depth));
    await_fetches(static_cast<std::size_t>(depth));
    for (Timeline number = 1; number <= 100; ++number) {
        REQUIRE(take() == number);
        await_fetches(1);
    }
    prefetcher.reset();
    CHECK(fetched == 100 + depth);
    CHECK(fetcher.load() != std::this_thread::get_id());
}

TEST_CASE_METHOD(PrefetcherFixture, "prefetcher: an error comes after the pages before it, and ends the fetching") {
    fails_at = 3;
    const auto depth = GENERATE(0U, 1U, 5U);
    start(depth);
    if (depth == 5) await_fetches(3);
    CHECK(take() == 1);
    CHECK(take() == 2);
    CHECK_THROWS_WITH(take(), "the store is down");
    prefetcher.reset();
    CHECK(fetched == 3);
}

TEST_CASE_METHOD(PrefetcherFixture, "prefetcher: a stop ends the wait for a page, and destruction ends its fetch") {
    blocks_at = 1;
    start(2);
    await_fetches(1);
    std::stop_source stop;
    auto waiting = std::async(std::launch::async, [&] { return prefetcher->take(stop.get_token()); });
    stop.request_stop();
    CHECK_THROWS_AS(waiting.get(), StoreError);
    prefetcher.reset();
    CHECK(fetched == 1);
}
