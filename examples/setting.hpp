#pragma once

#include <cstdlib>
#include <stdexcept>
#include <string>

inline std::string setting(const char* name) {
    const char* value = std::getenv(name);
    if (value == nullptr) throw std::runtime_error{std::string{name} + " is not set"};
    return value;
}
