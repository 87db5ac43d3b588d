#pragma once

#include "outgoing.hpp"
#include "producer.hpp"

#include <outbox/publisher.hpp>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace outbox::kafka {

/// Sends through one producer at a time. After almost any failure that producer is destroyed, so that nothing
/// behind the failure can still arrive, and what is unanswered goes again through a new one.
class KafkaSession final : public Session {
public:
    KafkaSession(std::shared_ptr<const KafkaOptions> options, SessionContext context);

    void submit(std::span<const Entry> entries) override;
    std::vector<Result> poll() override;
    void give_up(std::string_view topic) override;

private:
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
    std::optional<Deadline> spoiled_at_;
    /// Last, as it points into the rest.
    std::unique_ptr<Producer> producer_;
};

}  // namespace outbox::kafka
