#pragma once

#include <outbox/spi/held.hpp>

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace outbox::detail {

/// The messages that a session has answered `staged`. Their memory is free, but they are not delivered until their
/// topic's transaction commits.
class StagedMessages {
public:
    struct Transaction {
        std::vector<Position> from_log;
        std::vector<Release> from_held;
    };

    [[nodiscard]] bool empty() const { return by_topic_.empty(); }

    void add(const Entry& entry, bool held) {
        auto found = by_topic_.find(entry.topic);
        if (found == by_topic_.end()) found = by_topic_.try_emplace(std::string{entry.topic}).first;
        if (held) {
            found->second.from_held.push_back({entry.position, entry.lane});
        } else {
            found->second.from_log.push_back(entry.position);
        }
    }

    Transaction take(const std::string& topic) {
        auto node = by_topic_.extract(topic);
        return node ? std::move(node.mapped()) : Transaction{};
    }

    /// The log positions that a checkpoint must leave open.
    [[nodiscard]] Ranges positions() const {
        std::vector<Position> all;
        for (const auto& [topic, transaction] : by_topic_)
            all.insert(all.end(), transaction.from_log.begin(), transaction.from_log.end());
        return Ranges::of(std::move(all));
    }

private:
    std::map<std::string, Transaction, std::less<>> by_topic_;
};

}  // namespace outbox::detail
