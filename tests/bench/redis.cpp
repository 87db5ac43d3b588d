#include "support/redis.hpp"
#include "backlog.hpp"
#include "benchmarks.hpp"
#include "plain_producer.hpp"
#include "support/server.hpp"

#include <hiredis/hiredis.h>

#include <future>

namespace bench {
namespace {

using support::RedisSession;

int redis_port() { return support::Server::shared("redis").port(); }

/// The usual Redis design: fetch 100, send them, and run one mark-sent script for each.
double drain_per_message(const Workload& workload) {
    const auto topic = support::unique_name();
    RedisSession redis{redis_port()};
    const auto pending = topic + ":pending";
    const auto bodies = topic + ":bodies";
    const auto sent = topic + ":sent";
    workload.in_batches(topic, [&](const auto& batch) {
        outbox::RedisWords index{"ZADD", pending};
        outbox::RedisWords store{"HSET", bodies};
        for (const auto& message : batch) {
            const auto id = outbox::Uuid::generate().text();
            index.insert(index.end(), {std::to_string(number_of(*message.payload)), id});
            store.insert(store.end(), {id, *message.key + ' ' + *message.payload});
        }
        redis.pipeline({index, store});
    });
    const auto fetch = redis({"SCRIPT", "LOAD", R"(
        local ids = redis.call('ZRANGE', KEYS[1], 0, 99)
        return {ids, #ids > 0 and redis.call('HMGET', KEYS[2], unpack(ids)) or {}})"});
    const auto mark = redis({"SCRIPT", "LOAD", R"(
        redis.call('ZREM', KEYS[1], ARGV[1])
        return redis.call('ZADD', KEYS[2], redis.call('TIME')[1], ARGV[1]))"});

    Sink sink{topic};
    PlainProducer producer{topic};
    for (bool more = true; more;) {
        const std::unique_ptr<redisReply, decltype(&freeReplyObject)> reply{
            static_cast<redisReply*>(
                redisCommand(redis.context(), "EVALSHA %s 2 %s %s", fetch.c_str(), pending.c_str(), bodies.c_str())),
            freeReplyObject};
        const std::span ids{reply->element[0]->element, reply->element[0]->elements};
        for (std::size_t i = 0; i < ids.size(); ++i) {
            const std::string_view body{reply->element[1]->element[i]->str, reply->element[1]->element[i]->len};
            producer.send(ids[i]->str, body.substr(0, body.find(' ')), body.substr(body.find(' ') + 1));
        }
        producer.flush();
        for (const auto* id : ids) redis({"EVALSHA", mark, "2", pending, sent, id->str});
        more = !ids.empty();
    }
    redis({"DEL", bodies, sent});
    return sink.check(workload.count);
}

/// Transactions a second from 32 writers, each a MULTI with one business write and one more command.
double run_redis_writers(const Settings& settings,
                         const std::function<outbox::RedisWords(const outbox::Message&)>& second) {
    const auto count = settings.scaled(30'000);
    const auto orders = support::unique_name();
    std::vector<RedisSession> sessions;
    sessions.reserve(32);
    for (int i = 0; i < 32; ++i) sessions.emplace_back(redis_port());
    std::atomic<std::size_t> next = 0;
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::future<void>> running;
    running.reserve(sessions.size());
    for (auto& redis : sessions) {
        running.push_back(std::async(std::launch::async, [&] {
            for (auto number = next++; number < count; number = next++) {
                const auto message = Workload{}.message("orders", number);
                const auto replies = redis.pipeline(
                    {{"MULTI"}, {"HSET", orders, std::to_string(number), *message.key}, second(message), {"EXEC"}});
                if (replies.back() != "1 " && replies.back() != "1 1")
                    throw std::runtime_error{"a write failed: " + replies.back()};
            }
        }));
    }
    for (auto& writer : running) writer.get();
    const double rate = static_cast<double>(count) / seconds_since(start);
    sessions.front()({"DEL", orders});
    return rate;
}

}  // namespace

void redis_drain(const Settings& settings) {
    const Workload workload{settings.scaled(1'000'000)};
    Backlog backlog{workload, std::make_unique<support::RedisStore>()};
    compare(settings, "redis-drain", "msg/s", [&] { return backlog.drain(); },
            {{{"per-message", [&] { return drain_per_message({workload.count / 10}); }}, {10}}});
}

void redis_enqueue(const Settings& settings) {
    const support::RedisStore store;
    const outbox::RedisCommands commands{store.options.prefix};
    const auto plain = [&](const outbox::Message& message) {
        return outbox::RedisWords{"HSET", store.key("plain"), outbox::Uuid::generate().text(), *message.payload};
    };
    auto turns = settings;
    turns.rounds *= 3;
    compare(turns, "redis-enqueue", "tx/s",
            [&] {
                return run_redis_writers(settings,
                                         [&](const auto& message) { return commands.enqueue(message).words; });
            },
            {{{"plain-write", [&] { return run_redis_writers(settings, plain); }}, {0.45}}});
    store.query({"UNLINK", store.key("plain")});
}

}  // namespace bench
