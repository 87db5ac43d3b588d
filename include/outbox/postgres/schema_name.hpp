#pragma once

#include <outbox/detail/require.hpp>
#include <outbox/message.hpp>

#include <string>
#include <string_view>

namespace outbox::detail {

/// The schema's name also stands in string literals and function bodies, so it is restricted rather than escaped.
inline std::string quoted_schema(std::string_view schema) {
    require(is_legal_name(schema) && schema.size() <= 63 && schema.find('.') == std::string_view::npos,
            "schema " + quote(schema), "must be 1 to 63 letters, digits, '_' or '-'");
    return cat("\"", schema, "\"");
}

}  // namespace outbox::detail
