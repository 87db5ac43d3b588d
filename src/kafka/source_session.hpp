#pragma once

#include "group_member.hpp"
#include "source_partition.hpp"
#include "task.hpp"

#include <map>
#include <memory>

namespace outbox::kafka {

/// Reads the partitions that the group gives this instance, each from its stored bookmark.
class KafkaSourceSession final : public SourceSession {
public:
    KafkaSourceSession(std::shared_ptr<const KafkaOptions> options, SourceContext context);
    ~KafkaSourceSession() override;

    bool poll() override;
    void resume(const Bookmarks& stored) override;
    Fetched fetch(const Budget& budget) override;
    void confirm() override;
    [[nodiscard]] State state() const override;

private:
    using Partitions = std::map<PartitionId, SourcePartition>;

    void follow_assignment();
    void start_survey();
    void apply_survey();
    void lose_place(Partitions::value_type& partition);
    void on_error(Partitions::value_type& partition, const rd_kafka_message_t& error);
    void commit();

    std::shared_ptr<const KafkaOptions> options_;
    const SourceContext context_;
    GroupMember member_{*options_, context_};
    /// It is in no group, and reads the partitions that it is told to.
    Client fetcher_;
    EventQueue errors_{fetcher_, context_.wake};
    EventQueue records_{QueueHandle{rd_kafka_queue_get_consumer(fetcher_.get())}, context_.wake};
    Partitions partitions_;
    /// These outlast a rebalance, since librdkafka reports an error only once.
    std::map<PartitionId, std::string> fetch_errors_;
    std::string survey_trouble_;
    std::string last_error_;
    Cutoff survey_at_{};
    Cutoff commit_at_{};
    bool has_uncommitted_ = false;
    /// The partitions that lost their place after the survey began, and so must wait for the next.
    std::set<PartitionId> outdated_;
    /// It belongs to the task while that runs.
    PartitionSurvey survey_;
    Task surveyor_{context_.wake};
};

}  // namespace outbox::kafka
