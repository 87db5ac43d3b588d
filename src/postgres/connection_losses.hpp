#pragma once

#include <map>
#include <mutex>
#include <string>
#include <utility>

namespace outbox::postgres {

/// Counts how often in a row the inbox's connection was lost while a handler ran for one message, although the server
/// could be reached. A long row is the message's doing, as when a pooler or a watchdog ends its transaction.
/// Thread-safe.
class ConnectionLosses {
public:
    /// Counts one more loss.
    bool blames_message(const std::string& handler, const std::string& id) {
        const std::scoped_lock lock{mutex_};
        if (counts_.size() >= most_messages) counts_.clear();
        return ++counts_[{handler, id}] > most_by_chance;
    }

    void forget(const std::string& handler, const std::string& id) {
        const std::scoped_lock lock{mutex_};
        if (!counts_.empty()) counts_.erase({handler, id});
    }

private:
    static constexpr int most_by_chance = 5;
    static constexpr std::size_t most_messages = 10'000;

    std::mutex mutex_;
    std::map<std::pair<std::string, std::string>, int> counts_;
};

}  // namespace outbox::postgres
