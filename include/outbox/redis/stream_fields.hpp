#pragma once

#include <outbox/util/require.hpp>

#include <string>

namespace outbox {

/// The names of a stream entry's fields. Any other field is a header.
struct StreamFields {
    std::string body = "payload";
    /// Stands for the header `type`.
    std::string type = "type";
    std::string key = "key";

    void validate() const {
        for (const auto* name : {&body, &type, &key}) {
            util::require(!name->empty() && !name->starts_with("outbox."), "fields",
                          "must not be empty or start with \"outbox.\"");
        }
        util::require(body != type && type != key && key != body, "fields", "must have three different names");
    }
};

}  // namespace outbox
