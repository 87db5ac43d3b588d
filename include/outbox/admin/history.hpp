#pragma once

#include <outbox/spi/backend.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

namespace outbox {

/// How long the history keeps a record at least. It outlasts a message that is purged on time.
constexpr Duration kept_for(HistoryPart part, Duration log_retention) {
    const Duration in_log = log_retention + std::chrono::hours{1};
    return part == HistoryPart::changes ? std::max<Duration>(in_log, std::chrono::days{30}) : in_log;
}

/// Selects the records that match every field that is set.
struct HistoryFilter {
    /// With an id, both parts.
    HistoryPart part = HistoryPart::changes;
    std::optional<Uuid> id{};
    std::optional<std::string> route{};
    /// A pattern.
    std::optional<std::string> topic{};
    std::optional<Timestamp> since{};
};

/// What operators did to a store's messages and routes, and which messages expired. Calls throw `StoreError`.
class History {
public:
    explicit History(std::shared_ptr<OutboxBackend> backend) : backend_{std::move(backend)} {}

    /// The first `limit`, newest first.
    [[nodiscard]] std::vector<HistoryRecord> list(const HistoryFilter& filter = {}, std::size_t limit = 100,
                                                  const std::stop_token& stop = {}) const {
        std::vector<HistoryRecord> found;
        for (HistoryQuery query{.id = filter.id, .part = filter.part};;) {
            const auto records = backend_->read_history(query, stop);
            for (const auto& record : records) {
                if (found.size() == limit || (filter.since && record.at < *filter.since)) return found;
                if ((!filter.route || record.route == *filter.route) &&
                    (!filter.topic || matches(*filter.topic, record.topic)))
                    found.push_back(record);
            }
            if (filter.id || records.size() < query.limit) return found;
            query.before = records.back();
        }
    }

private:
    std::shared_ptr<OutboxBackend> backend_;
};

}  // namespace outbox
