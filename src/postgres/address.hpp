#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <string>
#include <string_view>

namespace outbox::postgres {

/// A connection string, parsed, with our defaults filled in. Thread-safe.
class Address {
public:
    using Settings = std::map<std::string, std::string>;

    /// Throws `ConfigError` naming `field`, and never quoting `url`, which may hold a password.
    Address(const std::string& url, std::string_view field);

    [[nodiscard]] Settings settings() const;

    /// Puts another host first. A non-blocking libpq would wait on a silent host for ever, and never try the next.
    void rotate() { ++rotations_; }

private:
    Settings settings_;
    std::atomic<std::size_t> rotations_ = 0;
};

}  // namespace outbox::postgres
