#include "books.hpp"
#include "support/server.hpp"

#include <outbox/postgres.hpp>

#include <pqxx/pqxx>

#include <thread>

namespace chaos {
namespace {

using namespace std::chrono_literals;
using outbox::detail::cat;

class PostgresBooks final : public Books {
public:
    explicit PostgresBooks(int port) : url_{support::postgres_url(port)} {
        backend_->prepare({});
        pqxx::connection connection{url_};
        pqxx::work work{connection};
        work.exec(cat("CREATE TABLE accounts AS SELECT id, 0::bigint AS lines FROM generate_series(0, ", accounts,
                      ") AS id;"
                      "ALTER TABLE accounts ADD PRIMARY KEY (id);"
                      "CREATE TABLE lines (account integer, number bigint, nonce bigint)"));
        work.commit();
    }

    void write(std::mt19937& random, const std::stop_token& stop) override {
        pqxx::connection connection{url_};
        while (!stop.stop_requested()) {
            pqxx::work work{connection};
            // A crash may erase such a commit, and then its message must not have been sent.
            if (random() % 4 == 0) work.exec("SET LOCAL synchronous_commit = off");
            const int account = static_cast<int>(random() % accounts);
            const auto count = 1 + static_cast<std::int64_t>(random() % 4);
            const auto last = work.query_value<std::int64_t>(
                cat("UPDATE accounts SET lines = lines + ", count, " WHERE id = ", account, " RETURNING lines"));
            std::vector<outbox::Message> messages;
            for (auto number = last - count; number < last; ++number) {
                const Line line{account, number, static_cast<std::uint32_t>(random())};
                work.exec(cat("INSERT INTO lines VALUES (", account, ", ", number, ", ", line.nonce, ")"));
                messages.push_back({topic_of(account), std::to_string(account), payload_of(line)});
            }
            if (count == 1) {
                writer_.enqueue(work, messages.front());
            } else {
                writer_.enqueue_many(work, messages);
            }
            std::this_thread::sleep_for(1ms * (random() % 500 == 0 ? 3000 : random() % 100));
            if (random() % 10 != 0) work.commit();
        }
    }

    std::vector<Line> committed() override {
        pqxx::connection connection{url_};
        std::vector<Line> lines;
        pqxx::work work{connection};
        for (const auto row : work.exec("SELECT account, number, nonce FROM lines")) {
            lines.push_back({row[0].as<int>(), row[1].as<std::int64_t>(), row[2].as<std::uint32_t>()});
        }
        return lines;
    }

    [[nodiscard]] support::Environment environment(int port) const override {
        return {{"OUTBOX_BACKEND", "postgres"}, {"OUTBOX_POSTGRES_URL", support::postgres_url(port)}};
    }

    [[nodiscard]] std::shared_ptr<outbox::OutboxBackend> backend() const override { return backend_; }

private:
    std::string url_;
    outbox::PostgresWriter writer_;
    std::shared_ptr<outbox::PostgresBackend> backend_ =
        std::make_shared<outbox::PostgresBackend>(outbox::PostgresOptions{.url = url_});
};

}  // namespace

std::unique_ptr<Books> postgres_books(int port) { return std::make_unique<PostgresBooks>(port); }

}  // namespace chaos
