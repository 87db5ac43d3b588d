#pragma once

#include "connection.hpp"

#include <stop_token>
#include <string>
#include <string_view>

namespace outbox::postgres {

std::string replace_all(std::string text, std::string_view placeholder, std::string_view value);

/// The database schema that holds one outbox.
class Schema {
public:
    /// Throws `ConfigError`.
    explicit Schema(std::string_view name);

    /// Fills in `@schema@` (quoted), `@name@` (bare) and `@channel@`.
    [[nodiscard]] std::string render(std::string_view sql) const;

    /// Checks that this release may run on the schema, after migrating it if that is needed and `may_migrate`.
    /// If the schema is up to date, nothing is written.
    void prepare(Connection& connection, bool may_migrate, const std::stop_token& stop) const;

    /// 0 if the schema is missing. Throws `ConfigError` if the schema needs a later release.
    [[nodiscard]] int version(Connection& connection, const std::stop_token& stop) const;

private:
    std::string name_;
    std::string quoted_;
    std::string channel_;
};

}  // namespace outbox::postgres
