#pragma once

#include "admin.hpp"
#include "client.hpp"
#include "inquirer.hpp"
#include "wire.hpp"

#include <outbox/spi/publisher.hpp>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace outbox::kafka {

/// Finds out topics' settings for one session, on a client of its own. It has the broker create a missing topic, if
/// the settings allow that. No call blocks.
class TopicInspector {
public:
    /// A topic whose facts cannot be had at present.
    struct Failure {
        std::string topic;
        /// `topic_unavailable` or `unavailable`.
        Outcome outcome;
        std::string reason;
    };

    /// `options` and `context` outlive it.
    TopicInspector(const KafkaOptions& options, const SessionContext& context);

    /// Stays at its address, and changes as answers come. Its `as_of` is zero until the first.
    const TopicFacts& facts(std::string_view topic) { return find_or_add(topic).facts; }

    /// Asks about the topic at the next `send`, and until there is an answer or a failure.
    void inspect(std::string_view topic);

    /// The topic may be gone, or be another by now.
    void forget(std::string_view topic) { find_or_add(topic).facts = {}; }

    void send();

    /// Takes in the answers that have come.
    std::vector<Failure> poll();

    /// Only its destruction may follow.
    void request_stop();

private:
    struct Subject {
        TopicFacts facts{};
        std::optional<Cutoff> wanted_since{};
        std::optional<Cutoff> missing_since{};
        Cutoff ask_at{};
    };

    struct Connection {
        Connection(const KafkaOptions& options, const Settings& settings, const SessionContext& context);

        Wire wire;
        Client client;
        EventQueue queue;
        std::map<std::string, TopicHandle> topics;
        Inquirer inquirer;
        /// When the cluster last answered the inquirer.
        Cutoff answered_at{};
        std::vector<std::int32_t> brokers;
        /// Each moves the requests on to another broker.
        std::size_t unanswered_requests = 0;
    };

    Subject& find_or_add(std::string_view topic);
    void take_answer(const std::string& topic, const TopicDescription& description, std::vector<Failure>& failures);
    void request_metadata(const std::string& name);

    const KafkaOptions& options_;
    const SessionContext& context_;
    const Settings settings_;
    std::map<std::string, Subject, std::less<>> subjects_;
    std::vector<std::string> wanted_;
    /// The one request that is under way.
    std::vector<std::string> asked_;
    Cutoff asked_at_{};
    std::unique_ptr<Connection> connection_;
};

}  // namespace outbox::kafka
