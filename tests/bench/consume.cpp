// Delivery to handlers: from the log, from a stream, and of deadlines.

#include "backlog.hpp"
#include "benchmarks.hpp"
#include "status_table.hpp"
#include "support/server.hpp"

#include <outbox/deadline_manager.hpp>
#include <outbox/redis.hpp>

#include <hiredis/hiredis.h>

namespace bench {
namespace {

using namespace std::chrono_literals;

double read_stream_bare(const Workload& workload, const std::string& stream) {
    Tally tally{workload};
    support::RedisSession redis{support::Server::shared("redis").port()};
    redis({"XGROUP", "CREATE", stream, "bare", "0"});
    for (auto left = workload.count; left > 0;) {
        const std::unique_ptr<redisReply, decltype(&freeReplyObject)> reply{
            static_cast<redisReply*>(
                redisCommand(redis.context(), "XREADGROUP GROUP bare c COUNT 1000 STREAMS %s >", stream.c_str())),
            freeReplyObject};
        const auto* entries = reply->element[0]->element[1];
        outbox::RedisWords done{"XACK", stream, "bare"};
        for (const auto* entry : std::span{entries->element, entries->elements}) {
            const auto field = [&](int i) {
                return std::string_view{entry->element[1]->element[i]->str, entry->element[1]->element[i]->len};
            };
            tally.take(field(3), field(5));
            done.emplace_back(entry->element[0]->str);
        }
        redis(done);
        left -= entries->elements;
    }
    redis({"XGROUP", "DESTROY", stream, "bare"});
    return tally.rate();
}

void schedule_all(support::Store& store, const Workload& workload, const outbox::Due& due) {
    workload.in_batches("t", [&](const auto& batch) {
        std::vector<outbox::Deadline> all;
        all.reserve(batch.size());
        for (const auto& message : batch)
            all.push_back({"timeout", {"order", message.key.value()}, due, message.payload});
        store.schedule(all);
    });
}

/// From the start of the outbox, since the move into the log comes before the first handler.
double fire_deadlines(support::PostgresStore& store, const Workload& due) {
    schedule_all(store, due, 0s);
    store.sql("VACUUM ANALYZE @.scheduled");
    store.sql("CHECKPOINT");
    Tally tally{due};
    outbox::Outbox box{store.connect()};
    outbox::DeadlineManager{box}.on("order", tally.handler());
    box.start();
    return static_cast<double>(due.count) / tally.await_since(std::chrono::steady_clock::now());
}

/// The 99th percentile of how late single deadlines fire, in milliseconds. They come through another connection.
double lateness(const Settings& settings, const std::string& kind) {
    const auto store = support::make_store(kind);
    std::vector<double> late;
    std::atomic<std::size_t> fired = 0;
    outbox::Outbox box{store->connect()};
    outbox::DeadlineManager{box}.on("order", [&](const outbox::FiredDeadline& deadline) {
        const outbox::Timestamp due{outbox::Duration{std::stoll(std::string{deadline.payload.value()})}};
        late.push_back(std::chrono::duration<double, std::milli>{std::chrono::system_clock::now() - due}.count());
        ++fired;
    });
    box.start();
    for (std::size_t i = 1; i <= std::max<std::size_t>(settings.scaled(100), 2); ++i) {
        const auto due =
            std::chrono::floor<outbox::Duration>(std::chrono::system_clock::now()) + 30ms + i * 37ms % 200ms;
        store->schedule({{"timeout", {"order", "1"}, due, std::to_string(due.time_since_epoch().count())}});
        if (!outbox::testing::eventually([&] { return fired == i; }))
            throw std::runtime_error{"a deadline did not fire"};
    }
    std::ranges::sort(late);
    if (late.front() < 0) throw std::runtime_error{"a deadline fired early"};
    return late[(late.size() - 1) * 99 / 100];
}

}  // namespace

double handle_backlog(Backlog& backlog, const Workload& workload, std::size_t routes) {
    std::deque<Tally> tallies;
    outbox::Outbox box{backlog.store().connect()};
    for (std::size_t i = 0; i < routes; ++i) {
        const auto handlers = std::make_shared<outbox::Handlers>();
        handlers->on("*", tallies.emplace_back(workload).handler());
        box.add_route(std::to_string(i), handlers, {.start_from = outbox::StartFrom::oldest});
    }
    box.start();
    double seconds = 0;
    for (auto& tally : tallies) seconds = std::max(seconds, tally.await());
    box.stop();
    for (std::size_t i = 0; i < routes; ++i) box.routes().remove(std::to_string(i));
    return static_cast<double>(workload.count * routes) / seconds;
}

void consume(const Settings& settings) {
    const Workload workload{settings.scaled(1'000'000)};
    Backlog backlog{workload};
    const auto status_table = [&] {
        Tally tally{workload};
        StatusTable table;
        table.fill(workload, "t");
        table.drain(StatusTable::to(tally));
        return tally.rate();
    };
    compare(settings, "consume", "msg/s", [&] { return handle_backlog(backlog, workload, 1); },
            {{{"status-table", status_table}, {5}}});
}

void stream_consume(const Settings& settings) {
    const Workload workload{settings.scaled(1'000'000)};
    const outbox::RedisOptions server{.url = support::variable("OUTBOX_REDIS_URL")};
    support::RedisSession redis{support::Server::shared("redis").port()};
    Backlog backlog{workload};
    const auto& stream = backlog.topic();
    {
        outbox::Outbox box{backlog.store().connect()};
        box.add_route("streams", std::make_shared<outbox::RedisStreamPublisher>(server));
        box.start();
        const auto start = std::chrono::steady_clock::now();
        outbox::testing::eventually([&] { return std::stoull(redis({"XLEN", stream})) >= workload.count; }, 10min);
        std::cerr << "  into the stream: " << static_cast<double>(workload.count) / seconds_since(start) << " msg/s\n";
    }
    const auto ours = [&] {
        Tally tally{workload};
        const auto handlers = std::make_shared<outbox::Handlers>();
        handlers->on("*", tally.handler());
        outbox::RedisStreamConsumer consumer{
            server, {.streams = {stream}, .group = support::unique_name(), .consumer = "c"}, handlers};
        consumer.start();
        return tally.rate();
    };
    compare(settings, "stream-consume", "msg/s", ours,
            {{{"bare-read", [&] { return read_stream_bare(workload, stream); }}, {0.8}}});
    redis({"DEL", stream});
}

void deadlines(const Settings& settings) {
    const Workload due{settings.scaled(100'000)};
    const Workload not_due{settings.scaled(1'000'000)};
    support::PostgresStore store;
    schedule_all(store, not_due, 24h);
    StatusTable table{true};
    table.store().sql("ALTER TABLE @.messages ALTER created_at SET DEFAULT now() + interval '1 day'");
    table.fill(not_due, "t");
    table.store().sql("ALTER TABLE @.messages ALTER created_at SET DEFAULT now()");
    const auto status_table = [&] {
        Tally tally{due};
        table.fill(due, "t");
        const auto start = std::chrono::steady_clock::now();
        table.drain(StatusTable::to(tally));
        tally.await();
        return static_cast<double>(due.count) / seconds_since(start);
    };
    compare(settings, "deadlines", "msg/s", [&] { return fire_deadlines(store, due); },
            {{{"status-table", status_table}, {2}}});
    for (const std::string kind : {"postgres", "redis"})
        report(settings, "lateness-" + kind, "ms p99", lateness(settings, kind), "limit", 50, {1, true});
}

}  // namespace bench
