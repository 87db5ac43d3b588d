#pragma once

#include <outbox/util/text.hpp>

#include <exception>
#include <string>

namespace outbox::util {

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

}  // namespace outbox::util
