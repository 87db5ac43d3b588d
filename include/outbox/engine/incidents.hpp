#pragma once

#include <outbox/base/time.hpp>

#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace outbox::detail {

/// What is over in a moment, but stays in the health report for long enough to raise an alert. Thread-safe.
class Incidents {
public:
    /// Texts must be few.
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
