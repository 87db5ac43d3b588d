#pragma once

#include "channel.hpp"
#include "producer_quota.hpp"
#include "task.hpp"

#include <optional>
#include <string>
#include <vector>

namespace outbox::kafka {

/// Sends one topic in transactions. Each new producer fences the earlier producers of the same reader and topic, in any
/// process, so none of their records can arrive after its own.
///
/// No other topic shares the transaction, because Kafka cannot end a transaction that has touched a partition with no
/// leader.
class FencedChannel final : public Channel {
public:
    /// `quota` must outlive the channel.
    FencedChannel(const ChannelContext& context, Settings settings, std::string topic, ProducerQuota& quota);

    void poll(std::vector<Result>& results) override;
    [[nodiscard]] bool done_with(std::string_view topic) const override {
        return !staged_ && Channel::done_with(topic);
    }
    void request_stop() override;

    void commit_staged();
    std::optional<Settlement> take_settlement() { return std::exchange(settlement_, std::nullopt); }

    /// True if the cluster does not let this login use transactions. The channel then sends nothing, and the session
    /// must call `take_back` or `park` before the next poll.
    [[nodiscard]] bool forbidden() const { return forbidden_; }

    /// Returns the unanswered entries, each lane's in order.
    std::vector<const Entry*> take_back();

    /// Answers the unanswered entries with `topic_unavailable`.
    void park(std::string reason, std::vector<Result>& results);

private:
    enum class State : std::uint8_t {
        /// The channel has no producer that has fenced the earlier ones.
        unfenced,
        fencing,
        between_transactions,
        in_transaction,
        committing,
    };

    void advance() override;
    void start_fencing();
    void start_commit();
    void begin();
    void start(State state, std::function<bool(const std::stop_token&)> job);
    void take_job_result();
    void check_job_for_stall();
    void poll_sender(std::vector<Result>& results);
    void answer_failures(std::vector<Result>& results);
    void drop_producer_if_idle();
    void drop_producer();
    Topic& topic() { return sender.outgoing().topics().at(topic_); }

    const SessionContext& context_;
    const std::string topic_;
    ProducerQuota& quota_;
    State state_ = State::unfenced;
    Cutoff state_since_{};
    /// The open transaction has records that were answered `staged`.
    bool staged_ = false;
    bool commit_wanted_ = false;
    bool forbidden_ = false;
    /// The channel's threads have been asked to stop, and the next poll waits for them.
    bool closing_ = false;
    std::optional<Settlement> settlement_;
    Task task_;
};

}  // namespace outbox::kafka
