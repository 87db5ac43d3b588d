#pragma once

#include "exactly_once_channel.hpp"
#include "fenced_channel.hpp"
#include "topic_inspector.hpp"

#include <outbox/spi/publisher.hpp>

#include <map>
#include <memory>
#include <string>
#include <vector>

namespace outbox::kafka {

/// Gives each topic's entries to the channel that suits the topic, once its settings are known.
class KafkaSession final : public Session {
public:
    KafkaSession(std::shared_ptr<const KafkaOptions> options, SessionContext context);
    KafkaSession(const KafkaSession&) = delete;
    KafkaSession& operator=(const KafkaSession&) = delete;
    ~KafkaSession() override;

    void submit(std::span<const Entry> entries) override;
    std::vector<Result> poll() override;
    void commit_staged() override;
    std::vector<Settlement> take_settlements() override;
    [[nodiscard]] bool outlasts_stalls() const override { return !context_.transactional && unanswered_ > 0; }
    [[nodiscard]] std::string outage() const override;
    Transactions& transactions() override;

private:
    struct Routing {
        Channel* channel = nullptr;
        /// The `as_of` of the facts by which the channel was chosen.
        Cutoff chosen_by{};
        /// Entries that wait for the topic's facts. No channel has any of the topic meanwhile.
        std::vector<const Entry*> waiting;
        /// Where the entries of the `submit` of that number go.
        std::vector<const Entry*>* target = nullptr;
        std::size_t submission = 0;
    };

    std::vector<const Entry*>& target_of(std::string_view topic);
    std::vector<const Entry*>& choose_target(const std::string& topic, Routing& routing);
    Channel& choose_channel(const std::string& topic, const TopicFacts& facts);
    Channel& plain_channel(std::size_t max_bytes);
    void release_waiting();
    void fail_waiting(const std::string& topic, Outcome outcome, const std::string& reason,
                      std::vector<Result>& results);
    void do_without_fence(const std::string& topic, FencedChannel& channel, std::vector<Result>& results);
    void send();

    std::shared_ptr<const KafkaOptions> options_;
    SessionContext context_;
    const Settings settings_;
    TopicInspector inspector_;
    const Surroundings surroundings_{*options_, context_, inspector_};
    std::map<std::string, Routing, std::less<>> routings_;
    /// The topics that have waiting entries.
    std::vector<std::string> waiting_;
    std::size_t submissions_ = 0;
    std::size_t unanswered_ = 0;
    /// Until then, topics whose policy cannot be read go unfenced, as the cluster has refused to fence one.
    Cutoff fencing_refused_until_{};

    ProducerQuota quota_{options_->max_fenced_producers};
    std::vector<std::unique_ptr<Channel>> channels_;
    ExactlyOnceChannel* exactly_once_ = nullptr;
    /// By batch size. A producer has one size for all its topics, and a topic's limit applies to batches.
    std::map<std::size_t, Channel*> plain_;
    std::map<std::string, FencedChannel*> fenced_;
};

}  // namespace outbox::kafka
