#pragma once

#include <outbox/detail/text.hpp>

#include <exception>
#include <string>

namespace outbox::detail {

/// The text of the exception being handled. Users' code can throw anything.
inline std::string current_error() {
    try {
        throw;
    } catch (const std::exception& error) {
        return printable(error.what());
    } catch (...) {
        return "an exception that is not a std::exception";
    }
}

}  // namespace outbox::detail
