#pragma once

#include <outbox/base/time.hpp>

#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace outbox::detail {

/// Brief events that stay in the health report for an hour, so that they can raise an alert. Thread-safe.
class Incidents {
public:
    /// Each distinct text is kept for good, so it must not contain ids or counts.
    void add(const std::string& text, TimePoint now) {
        const std::scoped_lock lock{mutex_};
        shown_until_[text] = now + std::chrono::hours{1};
    }

    [[nodiscard]] std::vector<std::string> recent(TimePoint now) const {
        const std::scoped_lock lock{mutex_};
        std::vector<std::string> texts;
        for (const auto& [text, until] : shown_until_) {
            if (now < until) texts.push_back("within the last hour, " + text);
        }
        return texts;
    }

private:
    mutable std::mutex mutex_;
    std::map<std::string, TimePoint> shown_until_;
};

}  // namespace outbox::detail
