#pragma once

#include "channel.hpp"
#include "producer_quota.hpp"
#include "task.hpp"

#include <optional>
#include <string>
#include <vector>

namespace outbox::kafka {

/// Sends one topic in transactions. Each new producer shuts out the earlier ones of the same reader and topic, in any
/// process, so none of their records can land behind its own.
///
/// No other topic shares the transaction, since Kafka cannot end one that has touched a partition with no leader.
class FencedChannel final : public Channel {
public:
    /// `quota` outlives it.
    FencedChannel(const Surroundings& surroundings, Settings settings, std::string topic, ProducerQuota& quota);

    void poll(std::vector<Result>& results) override;
    [[nodiscard]] bool done_with(std::string_view topic) const override {
        return !staged_ && Channel::done_with(topic);
    }
    void request_stop() override;

    void commit_staged();
    std::optional<Settlement> take_settlement() { return std::exchange(settlement_, std::nullopt); }

    /// Set if the cluster has refused this login its transactions. Nothing has been sent since, and the session must
    /// call `take_back` or `park` before the next poll.
    [[nodiscard]] bool forbidden() const { return forbidden_; }

    /// Returns the unanswered entries, each lane's in order.
    std::vector<const Entry*> take_back();

    /// Answers them with `topic_unavailable`.
    void park(std::string reason, std::vector<Result>& results);

private:
    enum class State : std::uint8_t {
        /// It has no producer that has shut out the earlier ones.
        unfenced,
        fencing,
        between_transactions,
        in_transaction,
        committing,
    };

    void advance() override;
    void begin();
    void start(State state, std::function<bool(const std::stop_token&)> job);
    void take_job_result();
    void resolve(std::vector<Result>& results);
    void drop_producer();
    Topic& topic() { return sender.outgoing().topics().at(topic_); }

    const SessionContext& context_;
    const std::string topic_;
    ProducerQuota& quota_;
    State state_ = State::unfenced;
    Cutoff state_since_{};
    bool staged_ = false;
    bool commit_wanted_ = false;
    bool forbidden_ = false;
    /// Its threads have been asked to end, and the next poll waits for them.
    bool closing_ = false;
    std::optional<Settlement> settlement_;
    Task task_;
};

}  // namespace outbox::kafka
