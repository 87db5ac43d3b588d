#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <outbox/credentials.hpp>
#include <string>
#include <string_view>

namespace outbox::postgres {

/// A connection string, parsed, with our defaults filled in. Thread-safe.
class Address {
public:
    using Settings = std::map<std::string, std::string>;

    /// Throws `ConfigError` naming `field`, and never quoting `url`, which may hold a password.
    Address(const std::string& url, std::string_view field);

    [[nodiscard]] std::size_t rotation() const { return rotations_; }
    [[nodiscard]] Settings settings(std::size_t rotations, const CredentialProvider& credentials) const;

    /// Puts another host first. A non-blocking libpq would wait on a silent host for ever, and never try the next.
    /// Attempts that failed on the same host rotate it only once.
    void rotate(std::size_t from) { rotations_.compare_exchange_strong(from, from + 1); }

private:
    Settings settings_;
    std::atomic<std::size_t> rotations_ = 0;
};

}  // namespace outbox::postgres
