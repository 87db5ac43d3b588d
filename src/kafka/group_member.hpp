#pragma once

#include "client.hpp"
#include "partition_list.hpp"

#include <outbox/spi/source.hpp>

#include <set>
#include <string>

namespace outbox::kafka {

/// A source's place in its consumer group. It only learns which partitions are its own, and fetches none of them. So a
/// rebalance never waits for the store, and a pause never costs the membership.
class GroupMember {
public:
    /// Both outlive the member.
    GroupMember(const KafkaOptions& options, const SourceContext& context);
    GroupMember(const GroupMember&) = delete;
    GroupMember& operator=(const GroupMember&) = delete;
    /// Waits up to two seconds for the group to learn that the member has left.
    ~GroupMember();

    /// Serves the group's events. True if `partitions` may have changed. Throws `Error` if the client has failed.
    bool poll();

    [[nodiscard]] const std::set<PartitionId>& partitions() const { return partitions_; }

    /// Does not wait, and ignores a failure: the group's offsets only show the lag, and where to start a new store.
    void commit(const Offsets& offsets) const;

    /// Why it has been outside its group for too long, or empty.
    [[nodiscard]] std::string trouble() const;

private:
    void rebalance(rd_kafka_event_t* event);

    const SourceContext& context_;
    Client client_;
    EventQueue events_;
    std::set<PartitionId> partitions_;
    std::optional<Cutoff> outside_since_ = std::chrono::steady_clock::now();
    std::string last_error_;
};

}  // namespace outbox::kafka
