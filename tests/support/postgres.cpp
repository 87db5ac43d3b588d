#include "postgres.hpp"

#include "server.hpp"

#include <pqxx/connection>
#include <pqxx/nontransaction>
#include <pqxx/transaction>

namespace support {
namespace {

class Work final : public outbox::testing::Store::Transaction {
public:
    Work(const outbox::PostgresOptions& options, outbox::Duration window)
        : connection_{options.url}, writer_{{.schema = options.schema, .dedup_window = window}} {}

    void enqueue(std::span<const outbox::Message> messages) override {
        if (messages.size() == 1) return ids_.push_back(writer_.enqueue(work_, messages.front()));
        const auto ids = writer_.enqueue_many(work_, messages);
        ids_.insert(ids_.end(), ids.begin(), ids.end());
    }

    void schedule(std::span<const outbox::Deadline> deadlines) override {
        std::ranges::copy(writer_.schedule_many(work_, deadlines), std::back_inserter(ids_));
    }
    void cancel(const outbox::Uuid& id) override { reached += writer_.cancel(work_, id) ? 1U : 0U; }
    void cancel_all(const std::string& name, const std::optional<outbox::Scope>& scope) override {
        reached += writer_.cancel_all(work_, name, scope);
    }
    void reschedule(const outbox::Uuid& id, const outbox::Due& due) override {
        reached += writer_.reschedule(work_, id, due) ? 1U : 0U;
    }

    std::vector<outbox::Uuid> commit() override {
        work_.commit();
        return ids_;
    }

private:
    pqxx::connection connection_;
    pqxx::work work_{connection_};
    outbox::PostgresWriter writer_;
    std::vector<outbox::Uuid> ids_;
};

}  // namespace

Sql::Sql(const std::string& url, std::string schema)
    : connection_{std::make_unique<pqxx::connection>(url)}, schema_{std::move(schema)} {}

Sql::~Sql() = default;

std::string Sql::operator()(const std::string& statements) {
    std::string text;
    for (const char c : statements) text += c == '@' ? '"' + schema_ + '"' : std::string{c};
    const auto result = pqxx::nontransaction{*connection_}.exec(text);
    return result.empty() || result.columns() == 0 ? "" : std::string{result[0][0].view()};
}

std::string Sql::enqueue(const std::string& topic, const std::string& key, const std::string& payload,
                         const std::string& more_arguments) {
    return (*this)("SELECT @.enqueue_text(" + connection_->quote(topic) + ", " + connection_->quote(key) + ", " +
                   connection_->quote(payload) + (more_arguments.empty() ? "" : ", ") + more_arguments + ")");
}

Database::Database() : url{variable("OUTBOX_POSTGRES_URL")} {
    const auto name = unique_name("d");
    Sql{url, ""}("CREATE DATABASE " + name);
    url = url.substr(0, url.rfind('/') + 1) + name;
}

PostgresStore::PostgresStore(const std::string& url, bool migrate)
    : options{.url = url, .schema = unique_name("s")}, own_url_{url} {
    if (migrate) outbox::PostgresBackend{options}.prepare({});
}

PostgresStore::~PostgresStore() {
    // A server of the test's own goes whole, and may be gone already.
    best_effort([this] {
        if (own_url_ != variable("OUTBOX_POSTGRES_URL")) return;
        Sql{own_url_, options.schema}("SET client_min_messages = error; DROP SCHEMA IF EXISTS @ CASCADE");
    });
}

std::shared_ptr<outbox::OutboxBackend> PostgresStore::connect() {
    return std::make_shared<outbox::PostgresBackend>(options);
}

std::unique_ptr<outbox::testing::Store::Transaction> PostgresStore::begin(outbox::Duration dedup_window) {
    return std::make_unique<Work>(options, dedup_window);
}

std::string PostgresStore::add_role(const std::string& name) const {
    Sql{own_url_, ""}("CREATE ROLE " + name + " LOGIN PASSWORD 'pw'");
    return "postgresql://" + name + ":pw" + own_url_.substr(own_url_.find('@'));
}

Environment PostgresStore::environment() const {
    return {{"OUTBOX_POSTGRES_URL", options.url}, {"OUTBOX_POSTGRES_SCHEMA", options.schema}};
}

}  // namespace support
