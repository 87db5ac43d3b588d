#include <outbox/postgres/writer.hpp>

#include <pqxx/params>
#include <pqxx/transaction>

namespace outbox {

namespace {

/// Returns the result's first value as text.
std::string execute(pqxx::dbtransaction& transaction, const PostgresStatement& statement) {
    pqxx::params parameters;
    parameters.reserve(statement.parameters.size());
    for (const auto& [value, bytes] : statement.parameters) {
        if (!value) {
            parameters.append();
        } else if (bytes) {
            // A view of a string never has a null pointer, which libpqxx would send as NULL.
            parameters.append(pqxx::binary_cast(*value));
        } else {
            parameters.append(pqxx::zview{*value});
        }
    }
#if PQXX_VERSION_MAJOR == 7 && PQXX_VERSION_MINOR < 10
    const auto result = transaction.exec_params(statement.sql, parameters);
#else
    const auto result = transaction.exec(statement.sql, parameters);
#endif
    return result.empty() ? std::string{} : std::string{result[0][0].view()};
}

std::vector<Uuid> store(pqxx::dbtransaction& transaction, const PostgresStatement& statement) {
    return statement.ids.empty() ? statement.ids : statement.ids_from(execute(transaction, statement));
}

}  // namespace

Uuid PostgresWriter::enqueue(pqxx::dbtransaction& transaction, const Message& message) const {
    return store(transaction, statements_.enqueue(message)).front();
}

std::vector<Uuid> PostgresWriter::enqueue_many(pqxx::dbtransaction& transaction,
                                               std::span<const Message> messages) const {
    return store(transaction, statements_.enqueue_many(messages));
}

Uuid PostgresWriter::schedule(pqxx::dbtransaction& transaction, const Deadline& deadline) const {
    return store(transaction, statements_.schedule(deadline)).front();
}

std::vector<Uuid> PostgresWriter::schedule_many(pqxx::dbtransaction& transaction,
                                                std::span<const Deadline> deadlines) const {
    return store(transaction, statements_.schedule_many(deadlines));
}

bool PostgresWriter::cancel(pqxx::dbtransaction& transaction, const Uuid& id) const {
    return execute(transaction, statements_.cancel(id)) == "t";
}

std::size_t PostgresWriter::cancel_all(pqxx::dbtransaction& transaction, const std::string& name,
                                       const std::optional<Scope>& scope) const {
    return std::stoull(execute(transaction, statements_.cancel_all(name, scope)));
}

bool PostgresWriter::reschedule(pqxx::dbtransaction& transaction, const Uuid& id, const Due& due) const {
    return execute(transaction, statements_.reschedule(id, due)) == "t";
}

bool PostgresWriter::receive(pqxx::dbtransaction& transaction, const std::string& handler,
                             const std::string& id) const {
    return execute(transaction, statements_.receive(handler, id)) == "t";
}

}  // namespace outbox
