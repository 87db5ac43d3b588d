#pragma once

#include <outbox/base/credentials.hpp>

#include <libpq-fe.h>

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace outbox::postgres {

/// One place to connect to. An empty part is left to libpq.
struct Endpoint {
    std::string host;
    std::string ip;
    std::string port;

    friend bool operator==(const Endpoint&, const Endpoint&) = default;
};

/// A connection string, parsed, with our defaults filled in. Thread-safe.
class Address {
public:
    using Settings = std::map<std::string, std::string>;

    /// Throws `ConfigError` naming `field`, and never quoting `url`, which may hold a password.
    Address(const std::string& url, std::string_view field);

    [[nodiscard]] Settings settings(const CredentialProvider& credentials) const;

    /// Returns `settings` with the endpoints that were ever silent put last, and those in `left_out` removed. Absent if
    /// no endpoint is left. Once any endpoint has been silent, this call resolves the host names itself.
    [[nodiscard]] std::optional<Settings> ordered(Settings settings, const std::vector<Endpoint>& left_out) const;

    /// Notes and returns the endpoint on which an unfinished connection is waiting.
    Endpoint note_silence(PGconn* connection);

private:
    Settings settings_;
    mutable std::mutex mutex_;
    /// The URL's hosts, as libpq completed them from the environment and the service file.
    std::vector<Endpoint> listed_;
    /// The endpoints that did not answer in time, with the most recent last.
    std::vector<Endpoint> silent_;
};

}  // namespace outbox::postgres
