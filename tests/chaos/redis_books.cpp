#include "books.hpp"

#include <outbox/redis.hpp>

#include <thread>

namespace chaos {
namespace {

void post(const outbox::RedisWriter& writer, const Posting& posting, Journal& journal) {
    struct RollBack : std::exception {};
    std::vector<LineNumber> numbers;
    try {
        writer.transact([&](outbox::RedisTransaction& transaction) {
            // When this runs again, the writer promises that the earlier lines were not written.
            numbers.clear();
            outbox::RedisWords watch{"WATCH"};
            for (const auto account : posting.accounts) watch.push_back(cat("account:", account));
            transaction.query(watch);
            for (const auto account : posting.accounts) {
                numbers.push_back(journal.begin(account));
                transaction.add({"INCR", cat("account:", account)});
                transaction.add({"RPUSH", "lines", std::to_string(numbers.back())});
                transaction.enqueue(posting.message(account, numbers.back()));
            }
            std::this_thread::sleep_for(posting.stays_open);
            if (posting.rolls_back) throw RollBack{};
        });
        journal.answer(numbers, Answer::acknowledged);
    } catch (const RollBack&) {
        return;
    } catch (const outbox::OutcomeUnknown&) {
        journal.answer(numbers, Answer::unknown);
        throw;
    }
}

class RedisBooks final : public Books {
public:
    explicit RedisBooks(const std::string& url) : options_{.url = url, .sentinel_primary = "primary"} {}

    Writer connect(Journal& journal) override {
        return [&journal, writer = std::make_shared<outbox::RedisWriter>(options_)](const Posting& posting) {
            post(*writer, posting, journal);
        };
    }

    std::vector<LineNumber> lines() override {
        outbox::RedisReply reply;
        outbox::RedisWriter{options_}.transact(
            [&](outbox::RedisTransaction& transaction) { reply = transaction.query({"LRANGE", "lines", "0", "-1"}); });
        std::vector<LineNumber> numbers;
        numbers.reserve(reply.elements.size());
        for (const auto& element : reply.elements) numbers.push_back(line_number(element.text));
        return numbers;
    }

    [[nodiscard]] std::shared_ptr<outbox::OutboxBackend> backend() const override { return backend_; }

private:
    outbox::RedisOptions options_;
    std::shared_ptr<outbox::RedisBackend> backend_ = std::make_shared<outbox::RedisBackend>(options_);
};

}  // namespace

std::unique_ptr<Books> redis_books(const std::string& sentinel_url) {
    return std::make_unique<RedisBooks>(sentinel_url);
}

}  // namespace chaos
