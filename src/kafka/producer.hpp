#pragma once

#include "client.hpp"
#include "inquirer.hpp"
#include "outgoing.hpp"
#include "wire.hpp"

#include <outbox/spi/publisher.hpp>

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace outbox::kafka {

/// One librdkafka producer. It points into the records and their entries until it reports on them or is destroyed.
class Producer {
public:
    struct Report {
        Record* record;
        rd_kafka_resp_err_t error;
        std::int32_t partition;
        std::int64_t offset;
    };

    /// `options` and `context` outlive it.
    Producer(const KafkaOptions& options, const Settings& settings, const SessionContext& context);
    Producer(const Producer&) = delete;
    Producer& operator=(const Producer&) = delete;
    ~Producer();

    /// A record that is refused here gets no report.
    rd_kafka_resp_err_t send(Record& record);

    /// Serves every waiting event. `on_batch` gets the reports of one batch at a time.
    void poll(const std::function<void(std::span<const Report>)>& on_batch);

    /// Asks the cluster for a sign of life, unless that is under way.
    void ping(const Topic& about);

    /// Asks whether the topic exists and has its leaders and replicas, unless that is under way.
    /// A later `poll` clears its `doubted` or sets its `outage`.
    void examine(Topic& topic);

    [[nodiscard]] rd_kafka_t* handle() const { return client_.get(); }

    /// When the cluster last answered a ping.
    [[nodiscard]] Cutoff answered_at() const { return answered_at_; }
    /// Since when it has answered pings without a long break.
    [[nodiscard]] Cutoff answering_since() const { return answering_since_; }
    /// Whether a broker that the cluster counts as alive has left records unanswered. The fault is then on the way to
    /// it, where those records may still be.
    [[nodiscard]] bool has_silent_broker(Cutoff now) const;
    [[nodiscard]] Wire& wire() { return wire_; }
    /// Set once the producer has stopped for good.
    [[nodiscard]] const std::optional<std::string>& fatal() const { return fatal_; }

    /// Only its destruction may follow.
    void request_stop() { inquirer_.request_stop(); }

private:
    rd_kafka_topic_t* handle_of(const Topic& topic);
    void note_error(rd_kafka_event_t* event);

    const KafkaOptions& options_;
    bool transactional_;
    Partitioner partitioner_;
    Wire wire_;
    Client client_;
    EventQueue queue_;
    std::unordered_map<const Topic*, TopicHandle> topics_;
    std::unordered_set<const Topic*> asking_about_;
    std::vector<Report> reports_;
    Cutoff answered_at_{};
    Cutoff answering_since_{};
    std::vector<std::int32_t> live_brokers_;
    std::optional<std::string> fatal_;
    /// Last, as its thread uses the client and the topics.
    Inquirer inquirer_;
};

}  // namespace outbox::kafka
