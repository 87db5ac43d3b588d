#pragma once

#include "admin.hpp"
#include "client.hpp"
#include "connection_monitor.hpp"
#include "metadata_fetcher.hpp"

#include <outbox/spi/publisher.hpp>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace outbox::kafka {

/// Fetches and keeps topics' configuration for one session, with a client of its own. It also has the broker create a
/// missing topic, if the settings allow that. No call blocks.
class TopicConfigCache {
public:
    /// A topic whose configuration cannot be fetched at present.
    struct Failure {
        std::string topic;
        /// `topic_unavailable` or `unavailable`.
        Outcome outcome;
        std::string reason;
    };

    /// `options` and `context` must outlive the cache.
    TopicConfigCache(const KafkaOptions& options, const SessionContext& context);

    /// The result stays at its address, and is updated as answers arrive. Its `as_of` is zero until the first answer.
    const TopicConfig& get(std::string_view topic) { return find_or_add(topic).config; }

    /// Fetches the topic's configuration from the next `send_request` on, until there is an answer or a failure.
    void refresh(std::string_view topic);

    /// Forgets the configuration, because the topic may have been deleted or created again.
    void invalidate(std::string_view topic) { find_or_add(topic).config = {}; }

    /// Asks about the topics that are due, unless a request is under way.
    void send_request();

    /// Applies the answers that have arrived, and returns the topics that have failed.
    std::vector<Failure> poll();

    /// Asks the cache's thread to stop. The cache can only be destroyed after this.
    void request_stop();

private:
    struct CachedTopic {
        TopicConfig config{};
        std::optional<Cutoff> wanted_since{};
        std::optional<Cutoff> missing_since{};
        Cutoff ask_at{};
    };

    struct Connection {
        Connection(const KafkaOptions& options, const Settings& settings, const SessionContext& context);

        ConnectionMonitor monitor;
        Client client;
        EventQueue queue;
        std::map<std::string, TopicHandle> topics;
        MetadataFetcher metadata_fetcher;
        /// When the cluster last answered a metadata request.
        Cutoff answered_at{};
        std::vector<std::int32_t> brokers;
        /// After each unanswered request, the next goes to another broker.
        std::size_t unanswered_requests = 0;
    };

    CachedTopic& find_or_add(std::string_view topic);
    void take_metadata(Cutoff now);
    void take_descriptions(rd_kafka_event_t* event, std::vector<Failure>& failures);
    void fail_all(const std::string& reason, Cutoff now, std::vector<Failure>& failures);
    [[nodiscard]] bool should_ask_again(const CachedTopic& cached, rd_kafka_resp_err_t error, Cutoff now) const;
    void take_answer(const std::string& topic, const TopicDescription& description, std::vector<Failure>& failures);
    void request_metadata(const std::string& name);

    const KafkaOptions& options_;
    const SessionContext& context_;
    const Settings settings_;
    std::map<std::string, CachedTopic, std::less<>> topics_;
    std::vector<std::string> wanted_;
    /// The topics of the request that is under way. There is one request at a time.
    std::vector<std::string> asked_;
    Cutoff asked_at_{};
    std::unique_ptr<Connection> connection_;
};

}  // namespace outbox::kafka
