#pragma once

#include <functional>
#include <memory>
#include <string>

namespace outbox::tool {

/// Serves /metrics, /healthz and /readyz until it is destroyed.
class ProbeServer {
public:
    struct Answer {
        int status = 200;
        std::string text{};
    };

    enum class Probe : bool { alive, ready };

    /// `address` is `host:port`. The port 0 means any free port. Throws `ConfigError`.
    ProbeServer(const std::string& address, const std::function<Answer()>& metrics,
                const std::function<Answer(Probe)>& probe);
    ProbeServer(const ProbeServer&) = delete;
    ProbeServer& operator=(const ProbeServer&) = delete;
    ~ProbeServer();

    [[nodiscard]] const std::string& address() const { return address_; }

private:
    struct Parts;
    std::unique_ptr<Parts> parts_;
    std::string address_;
};

/// Throws `ConfigError` unless `address` is `host:port` with a host of this machine. `:port` and `port` mean loopback.
/// The port is not tried, because the relay that is about to be replaced may still be using it.
void check_address(const std::string& address);

}  // namespace outbox::tool
