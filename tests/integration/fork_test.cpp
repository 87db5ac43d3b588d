// What a process that forks hands down to its children.

#include "support/fixtures.hpp"
#include "support/server.hpp"

#include <outbox/postgres.hpp>
#include <outbox/spi/pool.hpp>

#include <pqxx/transaction>

#include <sys/wait.h>
#include <unistd.h>

#include <latch>

using namespace support;

namespace {

/// Runs `work` in that many children at once. True if it returned true in each.
bool holds_in_children(int count, const std::function<bool(int)>& work) {
    std::vector<pid_t> children;
    for (int child = 0; child < count; ++child) {
        if (children.emplace_back(fork()) != 0) continue;
        bool held = false;
        alarm(20);
        best_effort([&] { held = work(child); });
        _exit(held ? 0 : 1);
    }
    return std::ranges::count_if(children, [](pid_t child) {
               int status = 0;
               return waitpid(child, &status, 0) == child && status == 0;
           }) == count;
}

}  // namespace

TEST_CASE("fork: each child of a RedisWriter's process gets its own answers") {
    const auto store = RedisStore::shared(GENERATE("redis", "redis-tls", "redis-sentinel"));
    std::optional<RedisWriter> writer{store->options};
    const auto message = [](int child) { return Message{.topic = "t", .dedup_key = std::to_string(child)}; };
    const auto ids = writer->enqueue_many(std::array{message(0), message(1), message(2), message(3)});
    const auto gets_own_answers = [&](int child) {
        bool own = true;
        const auto& expected = ids.at(static_cast<std::size_t>(child));
        for (int i = 0; i < 200; ++i) {
            if (writer->enqueue(message(child)) != expected) own = false;
        }
        writer.reset();
        return own;
    };
    CHECK(holds_in_children(4, gets_own_answers));
    CHECK(writer->enqueue(message(0)) == ids[0]);
}

TEST_CASE("fork: a child neither uses nor ends its parent's PostgreSQL session") {
    PostgresStore store;
    store.connect()->prepare({});
    std::optional<PostgresInbox> inbox{store.options};
    const auto session = [&] {
        int id = 0;
        inbox->handle("h", unique_name(),
                      [&](pqxx::dbtransaction& tx) { id = tx.query_value<int>("SELECT pg_backend_pid()"); });
        return id;
    };
    const int parents = session();
    const bool used = GENERATE(false, true);
    CHECK(holds_in_children(1, [&](int) {
        const bool own = !used || session() != parents;
        inbox.reset();
        return own;
    }));
    CHECK(session() == parents);
}

TEST_CASE("fork: a connection that another thread had borrowed does not count against a child") {
    struct Line {
        [[nodiscard]] bool usable() const { return opener != 0; }
        pid_t opener = getpid();
    };
    spi::Pool<Line> pool{1, [](const auto&) { return std::make_unique<Line>(); }};
    std::latch borrowed{1};
    std::latch forked{1};
    const std::jthread borrower{[&] {
        pool.use({}, [&](Line&) {
            borrowed.count_down();
            forked.wait();
            return true;
        });
    }};
    borrowed.wait();
    CHECK(holds_in_children(1, [&](int) { return pool.use({}, [](Line& line) { return line.opener == getpid(); }); }));
    forked.count_down();
}
