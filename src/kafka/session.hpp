#pragma once

#include "exactly_once_channel.hpp"
#include "fenced_channel.hpp"
#include "topic_config_cache.hpp"

#include <outbox/spi/publisher.hpp>

#include <map>
#include <memory>
#include <string>
#include <vector>

namespace outbox::kafka {

/// Gives each topic's entries to the channel that suits the topic, once the topic's configuration is known.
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
        /// The `as_of` of the configuration by which the channel was chosen.
        Cutoff config_as_of{};
        /// Entries that wait for the topic's configuration. Meanwhile no channel has an entry of the topic.
        std::vector<const Entry*> waiting;
        /// Where the topic's entries go during the `submit` whose number is `submission`.
        std::vector<const Entry*>* target = nullptr;
        std::size_t submission = 0;
    };

    std::vector<const Entry*>& target_of(std::string_view topic);
    std::vector<const Entry*>& choose_target(const std::string& topic, Routing& routing);
    Channel& choose_channel(const std::string& topic, const TopicConfig& config);
    Channel& plain_channel(std::size_t max_bytes);
    void release_waiting();
    void fail_waiting(const std::string& topic, Outcome outcome, const std::string& reason,
                      std::vector<Result>& results);
    void handle_forbidden_fencing(const std::string& topic, FencedChannel& channel, std::vector<Result>& results);
    void send();

    std::shared_ptr<const KafkaOptions> options_;
    SessionContext context_;
    const Settings settings_;
    TopicConfigCache topic_configs_;
    const ChannelContext channel_context_{.options = *options_, .session = context_, .topic_configs = topic_configs_};
    std::map<std::string, Routing, std::less<>> routings_;
    /// The topics that have waiting entries.
    std::vector<std::string> waiting_;
    std::size_t submissions_ = 0;
    std::size_t unanswered_ = 0;
    /// The cluster has refused to fence a topic. Until this time, topics whose cleanup policy cannot be read are sent
    /// unfenced.
    Cutoff fencing_refused_until_{};

    ProducerQuota quota_{options_->max_fenced_producers};
    std::vector<std::unique_ptr<Channel>> channels_;
    ExactlyOnceChannel* exactly_once_ = nullptr;
    /// The channels with no transactions, by batch size. A topic's size limit applies to whole batches, and a producer
    /// has one batch size for all its topics.
    std::map<std::size_t, Channel*> plain_;
    std::map<std::string, FencedChannel*> fenced_;
};

}  // namespace outbox::kafka
