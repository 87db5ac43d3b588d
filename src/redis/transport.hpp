#pragma once

#include "url.hpp"

#include <outbox/redis/options.hpp>
#include <outbox/spi/socket_waiter.hpp>

#include <memory>
#include <span>
#include <stop_token>
#include <string_view>
#include <vector>

namespace outbox::redis {

/// Bytes to and from a server. Every wait has a limit and ends on a stop request, and no write raises SIGPIPE.
/// Calls throw `StoreError`.
class Transport {
public:
    Transport() = default;
    Transport(const Transport&) = delete;
    Transport& operator=(const Transport&) = delete;
    virtual ~Transport() = default;

    /// Gives up if the server takes nothing for `timeout`.
    virtual void write(std::string_view bytes, Duration timeout, const std::stop_token& stop) = 0;
    /// Returns 0 if nothing came by the deadline.
    virtual std::size_t read(std::span<char> into, Cutoff deadline, const std::stop_token& stop) = 0;
};

/// The host's numeric addresses, those of IPv4 first. Throws `StoreError` if it has none.
std::vector<std::string> resolve(const Endpoint& endpoint);

/// To the endpoint's port, at one of its addresses.
std::unique_ptr<Transport> connect_socket(const Endpoint& endpoint, const std::string& address, Cutoff deadline,
                                          const std::stop_token& stop);

/// Certificates and keys, loaded once. Thread-safe.
class TlsContext {
public:
    /// Throws `ConfigError`, also in a build without OpenSSL.
    explicit TlsContext(const RedisTls& options);

    [[nodiscard]] std::unique_ptr<Transport> secure(std::unique_ptr<Transport> socket, const std::string& host,
                                                    Duration timeout, const std::stop_token& stop) const;

private:
    std::shared_ptr<void> context_;
    std::string server_name_;
};

}  // namespace outbox::redis
