#include "redis.hpp"

#include "server.hpp"

#include <hiredis/hiredis.h>

#include <span>

namespace support {
namespace {

std::string text_of(const redisReply& reply) {
    if (reply.type == REDIS_REPLY_INTEGER) return std::to_string(reply.integer);
    std::string text{reply.str, reply.str + reply.len};
    for (const auto* element : std::span{reply.element, reply.elements})
        text += (text.empty() ? "" : " ") + text_of(*element);
    return text;
}

/// Redis has no open transactions: nothing is sent before the commit.
class Buffer final : public outbox::testing::Store::Transaction {
public:
    Buffer(const outbox::RedisOptions& options, outbox::Duration window)
        : writer_{options, {.enqueue = {.dedup_window = window}}} {}

    void enqueue(std::span<const outbox::Message> messages) override {
        in_batches(messages, [this](const auto& batch) { return writer_.enqueue_many(batch); });
    }
    void schedule(std::span<const outbox::Deadline> deadlines) override {
        in_batches(deadlines, [this](const auto& batch) { return writer_.schedule_many(batch); });
    }
    void cancel(const outbox::Uuid& id) override {
        changes_.emplace_back([id](auto& multi) { multi.cancel(id); });
    }
    void cancel_all(const std::string& name, const std::optional<outbox::Scope>& scope) override {
        changes_.emplace_back([name, scope](auto& multi) { multi.cancel_all(name, scope); });
    }
    void reschedule(const outbox::Uuid& id, const outbox::Due& due) override {
        changes_.emplace_back([id, due](auto& multi) { multi.reschedule(id, due); });
    }

    std::vector<outbox::Uuid> commit() override {
        std::vector<outbox::Uuid> ids;
        for (const auto& write : writes_) std::ranges::copy(write(), std::back_inserter(ids));
        for (const auto& change : changes_) reached += writer_.transact(change).reached.at(0);
        return ids;
    }

private:
    template <class Item, class Write>
    void in_batches(std::span<const Item> items, const Write& write) {
        while (!items.empty()) {
            const auto batch = items.first(std::min(items.size(), outbox::RedisCommands::max_batch_messages));
            writes_.emplace_back([write, copy = std::vector(batch.begin(), batch.end())] { return write(copy); });
            items = items.subspan(batch.size());
        }
    }

    outbox::RedisWriter writer_;
    std::vector<std::function<std::vector<outbox::Uuid>()>> writes_;
    std::vector<std::function<void(outbox::RedisTransaction&)>> changes_;
};

}  // namespace

RedisSession::RedisSession(int port) : context_{redisConnect("127.0.0.1", port), redisFree} {
    if (context_->err != 0) throw std::runtime_error{context_->errstr};
}

std::vector<std::string> RedisSession::pipeline(const std::vector<outbox::RedisWords>& commands) {
    for (const auto& command : commands) {
        std::vector<const char*> words;
        std::vector<std::size_t> sizes;
        for (const auto& word : command) {
            words.push_back(word.data());
            sizes.push_back(word.size());
        }
        redisAppendCommandArgv(context(), static_cast<int>(words.size()), words.data(), sizes.data());
    }
    std::vector<std::string> replies(commands.size());
    for (auto& text : replies) {
        void* reply = nullptr;
        if (redisGetReply(context(), &reply) != REDIS_OK) throw std::runtime_error{context_->errstr};
        text = text_of(*static_cast<redisReply*>(reply));
        freeReplyObject(reply);
    }
    return replies;
}

RedisStore::RedisStore(outbox::RedisOptions chosen) : options{std::move(chosen)} { options.prefix = unique_name("p"); }

std::unique_ptr<RedisStore> RedisStore::shared(const std::string& name) {
    const auto server = Server::shared(name);
    outbox::RedisOptions options{.url = redis_url(server.port(name == "redis-cluster" ? "1/port" : "port"))};
    if (name == "redis-sentinel") options.sentinel_primary = "primary";
    if (name == "redis-tls")
        options = {.url = "rediss://" + loopback(server.port("tls_port")), .tls = {server.folder() / "ca.pem"}};
    return std::make_unique<RedisStore>(options);
}

RedisStore::~RedisStore() {
    best_effort([this] {
        if (options.url == variable("OUTBOX_REDIS_URL"))
            query({"UNLINK", key("state"), key("log"), key("entries"), key("scheduled"), key("timers"), key("timer_of"),
                   key("deadlines"), key("dedup_expiry"), key("held")});
    });
}

std::shared_ptr<outbox::OutboxBackend> RedisStore::connect() { return std::make_shared<outbox::RedisBackend>(options); }

std::unique_ptr<outbox::testing::Store::Transaction> RedisStore::begin(outbox::Duration dedup_window) {
    return std::make_unique<Buffer>(options, dedup_window);
}

outbox::RedisReply RedisStore::query(const outbox::RedisWords& command) const {
    outbox::RedisReply reply;
    outbox::RedisWriter{options}.transact([&](auto& transaction) { reply = transaction.query(command); });
    return reply;
}

Environment RedisStore::environment() const {
    return {{"OUTBOX_BACKEND", "redis"}, {"OUTBOX_REDIS_URL", options.url}, {"OUTBOX_REDIS_PREFIX", options.prefix}};
}

}  // namespace support
