#pragma once

#include <outbox/backend.hpp>

#include <deque>
#include <future>
#include <optional>
#include <stop_token>
#include <utility>

namespace outbox::detail {

/// Reads the log for one relay. Through a backlog it has the store fetch the next pages while this one is being sent.
class LogReader {
public:
    /// With `std::launch::deferred` nothing is fetched ahead, and no thread is involved.
    LogReader(OutboxBackend& store, std::launch policy) : store_{store}, policy_{policy} {}
    LogReader(const LogReader&) = delete;
    LogReader& operator=(const LogReader&) = delete;
    ~LogReader() { cancel_.request_stop(); }

    /// `cursor` must have passed the previous page, and nothing else.
    Page read(const Cursor& cursor, const Budget& budget, const std::stop_token& stop) {
        const std::stop_callback cancel{stop, [this] { cancel_.request_stop(); }};
        Page page;
        if (!ahead_.empty()) {
            page = ahead_.front().get();
            ahead_.pop_front();
        }
        // Only a fresh read can tell that the log has no more. And the budget may have shrunk.
        if (!page.truncated || page.entries.size() > budget.messages) {
            ahead_.clear();
            page = store_.read(cursor, budget, stop);
            if (!page.truncated) return page;
            std::promise<std::optional<Cursor>> end;
            end.set_value(after(page, cursor));
            next_ = end.get_future();
        }
        while (ahead_.size() < depth) fetch_ahead(budget);
        return page;
    }

private:
    static std::optional<Cursor> after(const Page& page, Cursor cursor) {
        if (!page.truncated) return std::nullopt;
        cursor.pass(page.covered());
        return cursor;
    }

    void fetch_ahead(const Budget& budget) {
        std::promise<std::optional<Cursor>> end;
        auto start = std::exchange(next_, end.get_future());
        ahead_.push_back(std::async(policy_, [this, start = std::move(start), end = std::move(end), budget]() mutable {
            // A local, so that a read that throws breaks the promise at once, and the next one ends too.
            auto promised = std::move(end);
            const auto cursor = start.get();
            Page page = cursor ? store_.read(*cursor, budget, cancel_.get_token()) : Page{};
            promised.set_value(after(page, cursor.value_or(Cursor{})));
            return page;
        }));
    }

    /// With one, the store would stand idle whenever the relay is busy as a page comes in.
    static constexpr std::size_t depth = 2;

    OutboxBackend& store_;
    std::launch policy_;
    std::stop_source cancel_;
    /// Where the last of `ahead_` ends, or nothing if it reached the end of the log.
    std::future<std::optional<Cursor>> next_;
    std::deque<std::future<Page>> ahead_;
};

}  // namespace outbox::detail
