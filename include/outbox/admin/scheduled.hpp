#pragma once

#include <outbox/message/deadline.hpp>
#include <outbox/spi/backend.hpp>

namespace outbox {

struct ScheduledMessage {
    Uuid id{};
    Timestamp due_at{};
    Message message{};
    /// Empty unless it is a deadline.
    std::string name{};
};

/// Selects the scheduled messages that match every field that is set.
struct ScheduledFilter {
    std::optional<Uuid> id{};
    std::optional<std::string> topic{};
    std::optional<std::string> key{};
    /// A deadline's name.
    std::optional<std::string> name{};
    std::optional<Timestamp> due_before{};
};

/// A store's scheduled messages and deadlines, for operators. A service cancels through its writer, inside its
/// transaction. Calls throw `StoreError`.
class ScheduledMessages {
public:
    explicit ScheduledMessages(std::shared_ptr<OutboxBackend> backend) : backend_{std::move(backend)} {}

    /// The first `limit`, soonest first.
    [[nodiscard]] std::vector<ScheduledMessage> list(const ScheduledFilter& filter = {}, std::size_t limit = 100,
                                                     const std::stop_token& stop = {}) const {
        std::vector<ScheduledMessage> all;
        scan(filter, stop, [&](std::vector<ScheduledMessage> batch) {
            batch.resize(std::min(batch.size(), limit - all.size()));
            std::ranges::move(batch, std::back_inserter(all));
            return all.size() < limit;
        });
        return all;
    }

    [[nodiscard]] std::size_t count(const ScheduledFilter& filter = {}, const std::stop_token& stop = {}) const {
        std::size_t total = 0;
        scan(filter, stop, [&](const auto& batch) {
            total += batch.size();
            return true;
        });
        return total;
    }

    /// Returns how many will now never be sent. `progress` is told how many so far.
    std::size_t cancel(const ScheduledFilter& filter, const std::function<void(std::size_t)>& progress = {},
                       const std::stop_token& stop = {}) {
        std::size_t total = 0;
        scan(filter, stop, [&](const std::vector<ScheduledMessage>& batch) {
            std::vector<Uuid> ids(batch.size());
            std::ranges::transform(batch, ids.begin(), &ScheduledMessage::id);
            if (!ids.empty()) total += backend_->unschedule(ids, stop);
            if (progress) progress(total);
            return true;
        });
        return total;
    }

private:
    void scan(const ScheduledFilter& filter, const std::stop_token& stop,
              const std::function<bool(std::vector<ScheduledMessage>)>& visit) const {
        for (ScheduledQuery query{filter.id};;) {
            const auto page = backend_->read_scheduled(query, {}, stop);
            std::vector<ScheduledMessage> batch;
            bool more = page.truncated && !filter.id;
            for (const auto& entry : page.entries) {
                query = {filter.id, entry.enqueued_at, entry.position};
                if (filter.due_before && entry.enqueued_at >= *filter.due_before) {
                    more = false;
                    break;
                }
                if ((filter.topic && entry.topic != *filter.topic) || (filter.key && entry.key != *filter.key))
                    continue;
                ScheduledMessage one{entry.id, entry.enqueued_at, entry.salvage()};
                one.name = spi::deadline_name_of(one.message);
                if (!filter.name || one.name == *filter.name) batch.push_back(std::move(one));
            }
            if (!visit(std::move(batch)) || !more) return;
        }
    }

    std::shared_ptr<OutboxBackend> backend_;
};

}  // namespace outbox
