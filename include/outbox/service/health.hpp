#pragma once

#include <outbox/util/text.hpp>

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace outbox {

struct Health {
    enum class Status : std::uint8_t {
        up,
        /// Some messages are not flowing, or need an operator.
        degraded,
        /// Not running, or the store cannot be reached.
        down,
    };

    Status status = Status::up;
    /// Each is one line of printable UTF-8, with no keys, payloads or secrets.
    std::vector<std::string> reasons{};

    void report(Status severity, std::string reason) {
        status = std::max(status, severity);
        reasons.push_back(std::move(reason));
    }
};

constexpr std::string_view to_string(Health::Status status) {
    if (status == Health::Status::up) return "up";
    return status == Health::Status::degraded ? "degraded" : "down";
}

namespace spi {

template <class... Parts>
void degrade(Health& health, const Parts&... why) {
    health.report(Health::Status::degraded, util::printable(util::cat(why...)));
}

}  // namespace spi
}  // namespace outbox
