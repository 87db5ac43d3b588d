#pragma once

#include <outbox/postgres/statement.hpp>

namespace pqxx {
class dbtransaction;
}

namespace outbox::postgres {

/// Runs the statement in a libpqxx transaction, and returns the result's first value as text.
std::string execute(pqxx::dbtransaction& transaction, const PostgresStatement& statement);

}  // namespace outbox::postgres
