#pragma once

#include <outbox/message/message.hpp>
#include <outbox/util/require.hpp>

#include <string>
#include <string_view>

namespace outbox {

/// The schema's name as an SQL identifier. The name also appears in string literals and function bodies, so its
/// characters are restricted rather than escaped. Throws `ConfigError`.
inline std::string quote_postgres_schema(std::string_view schema) {
    util::require(spi::is_legal_name(schema) && schema.size() <= 63 && schema.find('.') == std::string_view::npos,
                  "schema " + util::quote(schema), "must be 1 to 63 letters, digits, '_' or '-'");
    return util::cat("\"", schema, "\"");
}

}  // namespace outbox
