#pragma once

#include "failure_cause.hpp"
#include "outgoing.hpp"
#include "oversize_detector.hpp"
#include "producer.hpp"
#include "producer_health.hpp"
#include "topic_config_cache.hpp"

#include <outbox/spi/publisher.hpp>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace outbox::kafka {

/// What a session shares with its channels. All of it outlives the channels.
struct ChannelContext {
    const KafkaOptions& options;
    const SessionContext& session;
    TopicConfigCache& topic_configs;
};

/// Sends records through one producer at a time, and turns the producer's reports into results. After almost any
/// failure the producer is destroyed, so that no record behind the failure can still arrive. The unanswered records
/// are then sent again through a new producer.
///
/// The producer is kept through a stall or an outage while requests may be in flight. If such a request arrives late,
/// the broker drops it as a duplicate only if the same producer has sent its records again.
class Sender {
public:
    enum class Mode : std::uint8_t {
        /// No transactions.
        idempotent,
        /// Transactions on one topic.
        fenced,
        /// Transactions on any topics.
        exactly_once,
    };

    /// Called for each record that the broker has confirmed.
    using OnConfirmed = std::function<void(const Producer::Report&)>;

    Sender(const ChannelContext& context, Settings settings, Mode mode);

    void add(std::span<const Entry* const> entries);

    /// Gives the producer the records that may be sent now. In a mode with transactions, one must be open.
    void send_ready();

    /// Answers the records that the broker has confirmed, and the risky records that their topic refuses. Any other
    /// failure is only noted, for `answer_failures`.
    void poll(std::vector<Result>& results, const OnConfirmed& on_confirmed = {});

    /// Answers the records that have failed. Returns true if the producer was destroyed, which also ends any open
    /// transaction. In that case `skip_rest` has every other record answered too, and not sent again.
    bool answer_failures(std::vector<Result>& results, bool skip_rest);

    /// Notes that the producer must be replaced. Call `answer_failures` afterwards.
    void fail_producer(std::string reason) { health_.note_producer_failure(std::move(reason)); }

    /// Notes that the topic takes no records at present. Call `answer_failures` afterwards.
    void mark_unavailable(Topic& topic, std::string reason);

    /// Marks the topic unavailable if it has owed an answer `since` that time for too long, while the cluster answers.
    void check_stall(Topic& topic, Cutoff since, std::string_view reason);

    /// Destroys the producer, and queues the unanswered records for the next producer.
    void restart();

    /// Creates the producer if there is none.
    Producer& producer();
    /// Whether there is a failure that `answer_failures` has not dealt with yet.
    [[nodiscard]] bool has_failure() const { return health_.state() != ProducerState::healthy; }
    /// Why the latest producer had to be replaced.
    [[nodiscard]] const std::string& failure_reason() const { return health_.reason(); }
    /// Why records are being kept until the cluster is back, or empty.
    [[nodiscard]] const std::string& outage() const { return outage_; }
    /// Whether any record is in a producer.
    [[nodiscard]] bool has_in_flight();
    [[nodiscard]] Outgoing& outgoing() { return outgoing_; }
    [[nodiscard]] const Outgoing& outgoing() const { return outgoing_; }

    /// Asks the producers' threads to stop. The producers can only be destroyed after this.
    void request_stop();

private:
    void for_each_producer(const auto& visit) {
        if (producer_) visit(*producer_);
        if (unbatched_producer_) visit(*unbatched_producer_);
    }

    // Risky records.
    bool reject_or_send_risky(Record& record, std::vector<Result>& results);
    bool send_risky(Record& record);
    bool send_unbatched(Record& record);

    // Delivery reports.
    void handle_batch(std::span<const Producer::Report> reports, std::vector<Result>& results,
                      const OnConfirmed& on_confirmed);
    void reject_unbatched(const Producer::Report& report, FailureCause cause, Cutoff now, std::vector<Result>& results);
    void note_failure(Record& record, rd_kafka_resp_err_t error, FailureCause cause, std::size_t batch_records);
    void note_refused_batch(Record& record, rd_kafka_resp_err_t error, FailureCause cause, std::size_t batch_records);
    void shrink_batches(std::size_t refused_bytes, const Topic& topic);

    // Failures that no report tells of.
    void check_topics();
    void check_request_size();
    void check_cluster();

    // The steps of `answer_failures`.
    bool awaits_last_reports();
    std::optional<std::string> diagnose_failure();
    Topic* find_topic_that_aborts();
    void destroy_producers();

    const ChannelContext context_;
    Settings settings_;
    const Mode mode_;
    Outgoing outgoing_;
    ProducerHealth health_;
    OversizeDetector oversize_detector_;
    bool producer_has_delivered_ = false;
    std::optional<Cutoff> awaiting_reports_since_;
    std::string outage_;

    /// The producers come last, because they point into the members above.
    std::unique_ptr<Producer> producer_;
    /// Sends risky records one by one, so that a refusal does not cost the main producer. Only in `idempotent` mode.
    std::unique_ptr<Producer> unbatched_producer_;
};

}  // namespace outbox::kafka
