#pragma once

#include <outbox/base/time.hpp>

#include <stop_token>

namespace outbox {

/// Something with a lifecycle, run by a `Scheduler`.
class Component {
public:
    Component() = default;
    Component(const Component&) = delete;
    Component& operator=(const Component&) = delete;
    virtual ~Component() = default;

    /// Throws to fail the whole start. `stop` is then not called on this component. It may be started again, and so may
    /// the components that were stopped because of the failure.
    virtual void start(const std::stop_token& cancelled) = 0;

    /// Must return by `deadline`, with true if it has stopped. After false, it is called once more with a later
    /// deadline.
    virtual bool stop(Cutoff deadline) = 0;
};

/// The phases of an `Outbox`'s own components. They start in rising order and stop in reverse.
namespace phase {
inline constexpr int setup = 0;
inline constexpr int relay = 100;
inline constexpr int maintenance = 200;
inline constexpr int user = 300;
}  // namespace phase

}  // namespace outbox
