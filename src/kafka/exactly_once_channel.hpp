#pragma once

#include "channel.hpp"
#include "receipt.hpp"
#include "task.hpp"

#include <optional>
#include <string>
#include <vector>

namespace outbox::kafka {

/// Sends all topics of a route in one transaction at a time. Each transaction includes a token, by which a later owner
/// can tell whether it committed. A failure aborts the transaction, and the relay sends everything in it again after
/// `recover`.
class ExactlyOnceChannel final : public Channel, public Transactions {
public:
    explicit ExactlyOnceChannel(const ChannelContext& context);

    void poll(std::vector<Result>& results) override;
    void request_stop() override;

    std::optional<bool> recover(std::string_view receipt) override;
    std::optional<std::string> seal() override;
    bool commit() override;
    [[nodiscard]] bool aborted() const override { return aborted_; }

private:
    void advance() override;
    void take_token_result(std::vector<Result>& results);
    void start_recovery(std::string_view receipt);
    void replace_producer();
    void forget_transaction();
    std::optional<bool> poll_job();

    const KafkaOptions& options_;
    const SessionContext& context_;
    bool in_transaction_ = false;
    bool aborted_ = false;
    /// The transaction has committed, and the producer is being replaced before the next.
    bool replacing_producer_ = false;
    /// The token of the open transaction, once `seal` is called, and where the broker wrote it.
    std::optional<Entry> token_;
    std::optional<Receipt> receipt_;
    const std::string token_key_;
    bool topic_checked_ = false;
    Task task_;
};

}  // namespace outbox::kafka
