#include <outbox/postgres/writer.hpp>

#include <pqxx/params>
#include <pqxx/transaction>

namespace outbox {
namespace {

std::vector<Uuid> run(pqxx::dbtransaction& transaction, const PostgresStatement& statement) {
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
    return statement.ids_from(result.empty() ? std::string_view{} : result[0][0].view());
}

}  // namespace

Uuid PostgresWriter::enqueue(pqxx::dbtransaction& transaction, const Message& message) const {
    return run(transaction, statements_.enqueue(message)).front();
}

std::vector<Uuid> PostgresWriter::enqueue_many(pqxx::dbtransaction& transaction,
                                               std::span<const Message> messages) const {
    if (messages.empty()) return {};
    return run(transaction, statements_.enqueue_many(messages));
}

}  // namespace outbox
