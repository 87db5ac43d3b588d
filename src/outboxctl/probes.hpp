#pragma once

#include <functional>
#include <memory>
#include <string>

namespace outbox::tool {

/// Serves /metrics, /healthz and /readyz until it is destroyed.
class Probes {
public:
    struct Answer {
        bool good;
        std::string text;
    };

    /// `address` is `host:port`, and with the port 0 any free one is taken. Throws `ConfigError`.
    Probes(const std::string& address, const std::function<std::string()>& metrics,
           const std::function<Answer()>& probe);
    Probes(const Probes&) = delete;
    Probes& operator=(const Probes&) = delete;
    ~Probes();

    [[nodiscard]] const std::string& address() const { return address_; }

private:
    struct Parts;
    std::unique_ptr<Parts> parts_;
    std::string address_;
};

/// Throws `ConfigError` unless it is `host:port` with a host of this machine, or `:port` or `port`, which are on
/// loopback. The port may be in use, as by the relay that is about to be replaced.
void check_address(const std::string& address);

}  // namespace outbox::tool
