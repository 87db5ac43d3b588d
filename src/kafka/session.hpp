#pragma once

#include "outgoing.hpp"
#include "producer.hpp"
#include "task.hpp"
#include "transactions.hpp"

#include <outbox/publisher.hpp>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace outbox::kafka {

/// Sends through one producer at a time. After almost any failure that producer is destroyed, so that nothing
/// behind the failure can still arrive, and what is unanswered goes again through a new one.
///
/// With transactions that aborts the open one instead, and the relay sends it all again after `recover`.
class KafkaSession final : public Session, Transactions {
public:
    KafkaSession(std::shared_ptr<const KafkaOptions> options, SessionContext context);

    void submit(std::span<const Entry> entries) override;
    std::vector<Result> poll() override;
    void give_up(std::string_view topic) override;
    Transactions& transactions() override { return *this; }

private:
    std::optional<bool> recover(std::string_view receipt) override;
    std::optional<std::string> seal() override;
    bool commit() override;
    [[nodiscard]] bool aborted() const override { return aborted_; }

    void drop_producer();
    void take_token(std::vector<Result>& results);
    void pump();
    void take_batch(std::span<const Producer::Report> reports, std::vector<Result>& results);
    void note_failure(Record& record, rd_kafka_resp_err_t error, std::size_t batch_size);
    void watch_topics();
    void resolve(std::vector<Result>& results);

    std::shared_ptr<const KafkaOptions> options_;
    SessionContext context_;
    Settings settings_;
    Outgoing outgoing_;
    /// Something failed that has not been answered yet.
    bool troubled_ = false;
    /// The producer cannot go on.
    bool spoiled_ = false;
    /// A record or a topic is to blame for the trouble.
    bool explained_ = false;
    bool producer_has_delivered_ = false;
    std::optional<Cutoff> spoiled_at_;

    bool in_transaction_ = false;
    bool aborted_ = false;
    /// The record that seals a transaction, while there is one, and then where it went.
    std::optional<Entry> token_;
    std::optional<Receipt> receipt_;
    bool topic_checked_ = false;

    /// Last, as they point into the rest.
    std::unique_ptr<Producer> producer_;
    Task task_;
};

}  // namespace outbox::kafka
