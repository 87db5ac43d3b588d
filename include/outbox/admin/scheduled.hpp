#pragma once

#include <outbox/admin/scans.hpp>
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
    /// A pattern.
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
    /// The history names `author` for each cancel.
    explicit ScheduledMessages(std::shared_ptr<OutboxBackend> backend, Author author = {})
        : backend_{std::move(backend)}, author_{std::move(author)} {}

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
    std::size_t cancel(const ScheduledFilter& filter, const Progress& progress = {}, const std::stop_token& stop = {}) {
        std::size_t total = 0;
        scan(filter, stop, [&](const std::vector<ScheduledMessage>& batch) {
            std::vector<HistoryRecord> records;
            records.reserve(batch.size());
            for (const auto& one : batch)
                records.push_back(
                    {.action = Action::cancelled, .id = one.id, .topic = one.message.topic, .author = author_});
            if (!records.empty()) total += backend_->unschedule(records, stop);
            if (progress) progress(total);
            return true;
        });
        return total;
    }

private:
    void scan(const ScheduledFilter& filter, const std::stop_token& stop,
              const std::function<bool(std::vector<ScheduledMessage>)>& visit) const {
        detail::scan_scheduled(*backend_, filter.id, true, stop, [&](const Page& page) {
            const auto is_in_time = [&](const Entry& entry) {
                return !filter.due_before || entry.enqueued_at < *filter.due_before;
            };
            std::vector<ScheduledMessage> batch;
            for (const auto& entry : page.entries) {
                if (!is_in_time(entry) || !detail::has_topic_and_key(entry, filter.topic, filter.key)) continue;
                ScheduledMessage one{entry.id, entry.enqueued_at, spi::as_produced(entry).salvage()};
                one.name = spi::deadline_name_of(one.message);
                if (!filter.name || one.name == *filter.name) batch.push_back(std::move(one));
            }
            return visit(std::move(batch)) && std::ranges::all_of(page.entries, is_in_time);
        });
    }

    std::shared_ptr<OutboxBackend> backend_;
    Author author_;
};

}  // namespace outbox
