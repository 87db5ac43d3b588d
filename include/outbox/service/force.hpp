#pragma once

#include <outbox/base/error.hpp>
#include <outbox/base/time.hpp>

namespace outbox {

/// Whether a replay or a rewind may reach back past what the inbox remembers, or a removal give up messages.
enum class Force : bool { no, yes };

/// The call could repeat effects or lose messages. Nothing was changed.
class NeedsForce : public ConfigError {
public:
    using ConfigError::ConfigError;
};

namespace spi {

inline void check_horizon(Timestamp enqueued_at, Timestamp horizon) {
    if (enqueued_at > horizon) return;
    throw NeedsForce{"the inbox has forgotten what was handled up to " + to_text(horizon) + ", so a message from " +
                     to_text(enqueued_at) + " could take effect twice: choose later ones, or force it"};
}

}  // namespace spi
}  // namespace outbox
