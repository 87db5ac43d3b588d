#include "books.hpp"
#include "support/redis.hpp"

#include <thread>

namespace chaos {
namespace {

class RedisBooks final : public Books {
public:
    explicit RedisBooks(int port) : options_{.url = support::redis_url(port)} {}

    void write(std::mt19937& random, const std::stop_token& stop) override {
        const outbox::RedisWriter writer{options_};
        while (!stop.stop_requested()) {
            const int account = static_cast<int>(random() % accounts);
            const auto key = "lines:" + std::to_string(account);
            writer.transact([&](outbox::RedisTransaction& transaction) {
                transaction.query({"WATCH", key});
                auto number = transaction.query({"LLEN", key}).integer;
                for (auto count = 1 + (random() % 4); count > 0; --count) {
                    const Line line{account, number++, static_cast<std::uint32_t>(random())};
                    transaction.add({"RPUSH", key, line.text()});
                    transaction.enqueue({topic_of(account), std::to_string(account), payload_of(line)});
                }
                std::this_thread::sleep_for(std::chrono::milliseconds{random() % 100});
                if (random() % 30 == 0) throw std::runtime_error{"changed its mind"};
            });
        }
    }

    std::vector<Line> committed() override {
        std::vector<Line> lines;
        outbox::RedisWriter{options_}.transact([&](outbox::RedisTransaction& transaction) {
            lines.clear();
            for (int account = 0; account < accounts; ++account) {
                for (const auto& one :
                     transaction.query({"LRANGE", "lines:" + std::to_string(account), "0", "-1"}).elements) {
                    lines.push_back(Line::parse(one.text));
                }
            }
        });
        return lines;
    }

    [[nodiscard]] support::Environment environment(int port) const override {
        return {{"OUTBOX_BACKEND", "redis"}, {"OUTBOX_REDIS_URL", support::redis_url(port)}};
    }

    [[nodiscard]] std::shared_ptr<outbox::OutboxBackend> backend() const override { return backend_; }

private:
    outbox::RedisOptions options_;
    std::shared_ptr<outbox::RedisBackend> backend_ = std::make_shared<outbox::RedisBackend>(options_);
};

}  // namespace

std::unique_ptr<Books> redis_books(int port) { return std::make_unique<RedisBooks>(port); }

}  // namespace chaos
