#pragma once

#include "client.hpp"
#include "connection_monitor.hpp"
#include "metadata_fetcher.hpp"
#include "record.hpp"

#include <outbox/spi/publisher.hpp>

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace outbox::kafka {

/// One librdkafka producer. It points into a record and its entry until it reports on that record or is destroyed.
class Producer {
public:
    struct Report {
        Record* record;
        rd_kafka_resp_err_t error;
        std::int32_t partition;
        std::int64_t offset;
    };

    /// `options` and `context` must outlive the producer.
    Producer(const KafkaOptions& options, const Settings& settings, const SessionContext& context);
    Producer(const Producer&) = delete;
    Producer& operator=(const Producer&) = delete;
    ~Producer();

    /// If this returns an error, the producer has not taken the record, and no report follows.
    rd_kafka_resp_err_t send(Record& record);

    /// Handles every waiting event. `on_batch` gets the reports of one batch at a time.
    void poll(const std::function<void(std::span<const Report>)>& on_batch);

    /// Checks whether the cluster answers, unless a ping is under way. See `answered_at`.
    void ping(const Topic& about);

    /// Checks whether the topic exists and has its leaders and replicas, unless that check is under way. A later `poll`
    /// clears the topic's `needs_check`, and sets its `outage` if something is missing.
    void check_topic(Topic& topic);

    [[nodiscard]] rd_kafka_t* handle() const { return client_.get(); }

    /// When the cluster last answered a metadata request.
    [[nodiscard]] Cutoff answered_at() const { return answered_at_; }
    /// Since when the cluster has answered metadata requests without a long break.
    [[nodiscard]] Cutoff answering_since() const { return answering_since_; }
    /// Whether a broker that the cluster counts as alive has left records unanswered. The fault is then in the network,
    /// and those records may still arrive.
    [[nodiscard]] bool has_silent_broker(Cutoff now) const;
    [[nodiscard]] ConnectionMonitor& monitor() { return monitor_; }
    /// librdkafka's fatal error, after which the producer sends nothing.
    [[nodiscard]] const std::optional<std::string>& fatal() const { return fatal_; }

    /// Asks the producer's metadata thread to stop. The producer can only be destroyed after this.
    void request_stop() { metadata_fetcher_.request_stop(); }

private:
    rd_kafka_topic_t* handle_of(const Topic& topic);
    std::span<const Report> read_reports(rd_kafka_event_t* event);
    void note_error(rd_kafka_event_t* event);
    void note_metadata(const MetadataFetcher::Request& request);

    const KafkaOptions& options_;
    bool transactional_;
    Partitioner partitioner_;
    ConnectionMonitor monitor_;
    Client client_;
    EventQueue queue_;
    std::unordered_map<const Topic*, TopicHandle> topics_;
    /// The topics that are being checked, and null if a ping is under way.
    std::unordered_set<const Topic*> pending_requests_;
    std::vector<Report> reports_;
    Cutoff answered_at_{};
    Cutoff answering_since_{};
    std::vector<std::int32_t> live_brokers_;
    std::optional<std::string> fatal_;
    /// Comes last, because its thread uses the client and the topics.
    MetadataFetcher metadata_fetcher_;
};

}  // namespace outbox::kafka
