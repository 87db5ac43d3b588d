#pragma once

#include <outbox/memory/state.hpp>
#include <outbox/message/intake.hpp>

#include <functional>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

namespace outbox {

/// A `MemoryBackend::Transaction`. It rolls back unless committed. For one thread, and must not outlive its backend.
class MemoryTransaction {
public:
    MemoryTransaction(const MemoryTransaction&) = delete;
    MemoryTransaction& operator=(const MemoryTransaction&) = delete;
    ~MemoryTransaction() { end(false); }

    /// Where a database would wait for another open transaction with the same `dedup_key`, this throws.
    Uuid enqueue(Message message, Duration dedup_window = std::chrono::hours{24}) {
        validate(message);
        return add(std::move(message), dedup_window);
    }

    Uuid schedule(const Deadline& deadline) { return add(std::move(spi::Intake{}.accept({&deadline, 1}).front()), {}); }

    /// True if the message will never be sent. Throws if another open transaction is changing it.
    bool cancel(const Uuid& id) {
        return change([&](const auto& row) { return row.id == id; }, std::nullopt) > 0;
    }

    /// Cancels the deadlines of that name, in one scope or in all, and counts them.
    std::size_t cancel_all(std::string_view name, const std::optional<Scope>& scope = {}) {
        spi::validate_deadline(name, scope);
        const auto chosen = [&](const detail::MemoryRow& row) {
            return spi::deadline_name_of(row.message) == name &&
                   (!scope || (row.message.topic == spi::topic_of(*scope) && row.message.key == scope->id));
        };
        return change(chosen, std::nullopt);
    }

    /// False if the message is no longer scheduled.
    bool reschedule(const Uuid& id, const Due& due) {
        return change([&](const auto& row) { return row.id == id; }, due) > 0;
    }

    void commit() { end(true); }

protected:
    explicit MemoryTransaction(detail::MemoryState& store) : store_{store} {}

private:
    using Dedup = detail::MemoryContents::Dedup;

    Uuid add(Message message, Duration dedup_window) {
        const std::scoped_lock lock{store_.mutex};
        const auto id = Uuid::generate();
        const auto now = store_.now();
        if (message.dedup_key) {
            auto& first = store_.dedup[{message.topic, *message.dedup_key}];
            if (first.writer != nullptr && first.writer != this) throw StoreError{"the dedup_key is in use"};
            if (first.expires_at > now) return first.id;
            first = {.id = id, .expires_at = now + dedup_window, .writer = this};
            claimed_.push_back(&first);
        }
        detail::MemoryRow row{.id = id, .enqueued_at = now, .message = std::move(message), .headers = {}};
        spi::append_stored_headers(row.message, row.headers);
        if (const auto due = row.message.due) {
            store_.timers.add(std::move(row), due->from(now), this);
        } else {
            rows_.push_back(store_.log.begin(std::move(row)));
        }
        return id;
    }

    std::size_t change(const std::function<bool(const detail::MemoryRow&)>& chosen, const std::optional<Due>& due) {
        const std::scoped_lock lock{store_.mutex};
        return store_.timers.change(chosen, due ? std::optional{due->from(store_.now())} : std::nullopt, this);
    }

    void end(bool committed) {
        const std::scoped_lock lock{store_.mutex};
        for (const auto& row : rows_) store_.log.end(row, committed);
        for (auto* first : std::exchange(claimed_, {}))
            *first = committed ? Dedup{first->id, first->expires_at} : Dedup{};
        if (committed && !rows_.empty()) store_.notify(Notification::log);
        if (store_.timers.end(this, committed)) store_.notify(Notification::scheduled);
        rows_.clear();
    }

    detail::MemoryState& store_;
    std::vector<detail::SharedRow> rows_;
    std::vector<Dedup*> claimed_;
};

}  // namespace outbox
