#pragma once

#include <cstdint>
#include <string>
#include <utility>

namespace outbox::kafka {

enum class ProducerState : std::uint8_t {
    healthy,
    /// A record or a topic has failed, and the producer can go on.
    degraded,
    /// The producer must be replaced, and a record or a topic is the cause.
    failed,
    /// The producer must be replaced, and no record or topic is known to be the cause.
    failed_unexplained,
    /// The producer must be replaced, because it cannot reach the cluster or log in.
    unreachable,
};

/// A producer's state and its transitions. A failure and its cause can be reported in either order.
class ProducerHealth {
public:
    [[nodiscard]] ProducerState state() const { return state_; }

    [[nodiscard]] bool must_be_replaced() const {
        return state_ != ProducerState::healthy && state_ != ProducerState::degraded;
    }

    /// Why the latest producer had to be replaced. `reset` keeps this.
    [[nodiscard]] const std::string& reason() const { return reason_; }

    void note_record_or_topic_failure() {
        if (state_ == ProducerState::healthy) state_ = ProducerState::degraded;
        if (state_ == ProducerState::failed_unexplained) state_ = ProducerState::failed;
    }

    /// The first reason is kept, because later failures follow from the first.
    void note_producer_failure(std::string reason) {
        if (must_be_replaced()) return;
        state_ = state_ == ProducerState::degraded ? ProducerState::failed : ProducerState::failed_unexplained;
        reason_ = std::move(reason);
    }

    /// Overrides any other failure and its reason.
    void note_unreachable(std::string reason) {
        state_ = ProducerState::unreachable;
        reason_ = std::move(reason);
    }

    void reset() { state_ = ProducerState::healthy; }

private:
    ProducerState state_ = ProducerState::healthy;
    std::string reason_;
};

}  // namespace outbox::kafka
