#pragma once

#include <outbox/postgres/statement.hpp>

namespace pqxx {
class dbtransaction;
}

namespace outbox::postgres {

/// Runs it in a libpqxx transaction, and returns its first value as text.
std::string execute(pqxx::dbtransaction& transaction, const PostgresStatement& statement);

}  // namespace outbox::postgres
