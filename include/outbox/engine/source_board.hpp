#pragma once

#include <outbox/service/source_options.hpp>

#include <algorithm>
#include <mutex>
#include <vector>

namespace outbox::detail {

/// The latest status of each of an outbox's sources. Thread-safe.
class SourceBoard {
public:
    void set(const SourceStatus& status) {
        const std::scoped_lock lock{mutex_};
        const auto found = std::ranges::find(all_, status.route, &SourceStatus::route);
        (found != all_.end() ? *found : all_.emplace_back()) = status;
    }

    [[nodiscard]] std::vector<SourceStatus> list() const {
        const std::scoped_lock lock{mutex_};
        return all_;
    }

private:
    mutable std::mutex mutex_;
    std::vector<SourceStatus> all_;
};

}  // namespace outbox::detail
