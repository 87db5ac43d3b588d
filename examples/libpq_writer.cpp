// Enqueues through plain libpq. It links neither libpqxx nor any compiled part of outbox.
//
//   libpq_writer URL [SCHEMA]

#include <outbox/postgres/statement.hpp>

#include <libpq-fe.h>

#include <iostream>
#include <memory>

namespace {

using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;

Result checked(PGconn* connection, PGresult* raw) {
    Result result{raw, PQclear};
    if (PQresultStatus(raw) == PGRES_FATAL_ERROR) throw std::runtime_error{PQerrorMessage(connection)};
    return result;
}

std::vector<outbox::Uuid> run(PGconn* connection, const outbox::PostgresStatement& statement) {
    std::vector<const char*> values;
    std::vector<int> sizes;
    std::vector<int> formats;
    for (const auto& [value, bytes] : statement.parameters) {
        values.push_back(value ? value->c_str() : nullptr);
        sizes.push_back(value ? static_cast<int>(value->size()) : 0);
        formats.push_back(bytes ? 1 : 0);
    }
    const auto result =
        checked(connection, PQexecParams(connection, statement.sql.c_str(), static_cast<int>(values.size()), nullptr,
                                         values.data(), sizes.data(), formats.data(), 0));
    return statement.ids_from(PQntuples(result.get()) > 0 ? PQgetvalue(result.get(), 0, 0) : "");
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc < 2) throw std::runtime_error{"usage: libpq_writer URL [SCHEMA]"};
    const std::unique_ptr<PGconn, decltype(&PQfinish)> owner{PQconnectdb(argv[1]), PQfinish};
    PGconn* connection = owner.get();
    const outbox::PostgresStatements statements{{.schema = argc > 2 ? argv[2] : "outbox"}};

    checked(connection, PQexec(connection, "BEGIN"));
    // The business writes go here.
    const auto ids = run(connection, statements.enqueue({.topic = "orders", .key = "42", .payload = "placed"}));
    const std::vector<outbox::Message> more{
        {.topic = "orders", .key = "42", .payload = "paid", .dedup_key = "payment-7"},
        {.topic = "orders", .key = "42", .payload = "shipped"}};
    run(connection, statements.enqueue_many(more));
    checked(connection, PQexec(connection, "COMMIT"));
    std::cout << ids.front().text() << '\n';
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
