#include "books.hpp"

#include <outbox/postgres.hpp>

#include <pqxx/pqxx>

#include <set>
#include <thread>

namespace chaos {
namespace {

void post(pqxx::connection& connection, const Posting& posting, Journal& journal) {
    pqxx::work work{connection};
    std::string statements = posting.asynchronous ? "SET LOCAL synchronous_commit = off;" : "";
    for (const auto account : std::set(posting.accounts.begin(), posting.accounts.end()))
        statements +=
            cat("INSERT INTO accounts VALUES (", account, ") ON CONFLICT (id) DO UPDATE SET id = excluded.id;");
    work.exec(statements);

    std::vector<LineNumber> numbers;
    std::vector<outbox::Message> messages;
    statements.clear();
    for (const auto account : posting.accounts) {
        numbers.push_back(journal.begin(account));
        messages.push_back(posting.message(account, numbers.back()));
        statements += cat("INSERT INTO lines VALUES (", numbers.back(), ");");
    }
    work.exec(statements);
    const outbox::PostgresWriter writer;
    if (messages.size() == 1) {
        writer.enqueue(work, messages.front());
    } else {
        writer.enqueue_many(work, messages);
    }
    std::this_thread::sleep_for(posting.stays_open);
    if (posting.rolls_back) return;
    journal.answer(numbers, Answer::see_books);
    work.commit();
    if (!posting.asynchronous) journal.answer(numbers, Answer::acknowledged);
}

class PostgresBooks final : public Books {
public:
    explicit PostgresBooks(std::string url) : url_{std::move(url)} {
        backend_->prepare({});
        pqxx::connection connection{url_};
        pqxx::work work{connection};
        work.exec("CREATE TABLE accounts (id bigint PRIMARY KEY); CREATE TABLE lines (number bigint)");
        work.commit();
    }

    Writer connect(Journal& journal) override {
        return [&journal, connection = std::make_shared<pqxx::connection>(url_)](const Posting& posting) {
            post(*connection, posting, journal);
        };
    }

    std::vector<LineNumber> lines() override {
        pqxx::connection connection{url_};
        pqxx::work work{connection};
        std::vector<LineNumber> numbers;
        for (const auto row : work.exec("SELECT number FROM lines")) numbers.push_back(line_number(row[0].view()));
        return numbers;
    }

    [[nodiscard]] std::shared_ptr<outbox::OutboxBackend> backend() const override { return backend_; }

private:
    std::string url_;
    std::shared_ptr<outbox::PostgresBackend> backend_ =
        std::make_shared<outbox::PostgresBackend>(outbox::PostgresOptions{.url = url_});
};

}  // namespace

std::unique_ptr<Books> postgres_books(const std::string& url) { return std::make_unique<PostgresBooks>(url); }

}  // namespace chaos
