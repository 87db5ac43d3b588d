#pragma once

#include "outgoing.hpp"
#include "producer.hpp"
#include "topic_inspector.hpp"

#include <outbox/spi/publisher.hpp>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace outbox::kafka {

/// What a session lends to its channels. All of it outlives them.
struct Surroundings {
    const KafkaOptions& options;
    const SessionContext& context;
    TopicInspector& inspector;
};

/// What an error in a delivery report is about.
enum class Blame : std::uint8_t {
    /// The size of the batch.
    size,
    /// This very record.
    record,
    /// Some record of the batch.
    some_record,
    maybe_record,
    /// Another record of the batch, which has a report of its own.
    neighbour,
    topic,
    nobody,
};

/// Sends through one producer at a time, and finds what is to blame for a failure. After almost any failure that
/// producer is destroyed, so that nothing behind the failure can still arrive, and what is unanswered goes again
/// through a new one.
///
/// A stall or an outage is no such failure while records may be on the wire. If they land late, the broker drops
/// them only if the same producer has sent them again.
class Sender {
public:
    enum class Mode : std::uint8_t {
        idempotent,
        /// In transactions, on one topic.
        fenced,
        /// In transactions, on any topics.
        exactly_once,
    };

    /// Sees each record that the broker has confirmed.
    using Confirmed = std::function<void(const Producer::Report&)>;

    Sender(const Surroundings& surroundings, Settings settings, Mode mode);

    void add(std::span<const Entry* const> entries);

    /// Gives the producer what may go. With transactions, one must be open.
    void pump();

    /// Answers what has been confirmed, and what its topic is sure to refuse.
    void collect(std::vector<Result>& results, const Confirmed& confirmed = {});

    /// Answers what has failed. True if that has cost the producer, and with it any open transaction. With
    /// `skip_rest`, every record is then answered.
    bool resolve(std::vector<Result>& results, bool skip_rest);

    /// The producer cannot go on. `resolve` must follow.
    void spoil(std::string why);

    /// Gives up on the topic if it has owed an answer `since` then for too long, while the cluster answers.
    void watch(Topic& topic, Cutoff since, std::string_view what);

    /// The topic takes nothing at present. `resolve` must follow.
    void give_up(Topic& topic, std::string why);

    /// Destroys the producer, and queues what is unanswered for the next.
    void restart();

    /// Made if there is none.
    Producer& producer();
    [[nodiscard]] bool has_producer() const { return producer_ != nullptr; }
    /// Something has failed that `resolve` has yet to answer.
    [[nodiscard]] bool troubled() const { return troubled_ || spoiled_; }
    /// Why the last producer was given up.
    [[nodiscard]] const std::string& failure() const { return failure_; }
    /// Why records are being kept until the cluster is back, or empty.
    [[nodiscard]] const std::string& outage() const { return outage_; }
    /// Whether a producer has any record.
    [[nodiscard]] bool sending();
    [[nodiscard]] Outgoing& outgoing() { return outgoing_; }
    [[nodiscard]] const Outgoing& outgoing() const { return outgoing_; }

    /// Only its destruction may follow.
    void request_stop();

private:
    void judge_doubtful(Topic& topic, std::vector<Result>& results);
    bool try_doubtful(Record& record);
    void take_batch(std::span<const Producer::Report> reports, std::vector<Result>& results,
                    const Confirmed& confirmed);
    void note_failure(Record& record, rd_kafka_resp_err_t error, Blame blame, std::size_t batch_size);
    void shrink_batches(std::size_t refused_bytes, const Topic& topic);
    void watch_topics();
    void watch_cut_offs();
    void watch_outage();
    std::optional<std::string> blame_unexplained();

    const Surroundings surroundings_;
    Settings settings_;
    const Mode mode_;
    Outgoing outgoing_;
    bool troubled_ = false;
    /// The producer cannot go on.
    bool spoiled_ = false;
    /// A record or a topic is to blame for the trouble.
    bool explained_ = false;
    /// The cluster is to blame, and `failure_` says how.
    bool unreachable_ = false;
    bool producer_has_delivered_ = false;
    std::optional<Cutoff> spoiled_at_;
    std::string failure_;
    std::string outage_;

    /// The largest record that the producers had at each of the latest cut-offs.
    struct {
        Position position = 0;
        Cutoff since{};
        int count = 0;
    } cut_off_;
    std::size_t cut_offs_seen_ = 0;

    /// Last, as they point into the rest. The second takes the doubtful records where there are no transactions.
    std::unique_ptr<Producer> producer_;
    std::unique_ptr<Producer> trial_producer_;
};

}  // namespace outbox::kafka
