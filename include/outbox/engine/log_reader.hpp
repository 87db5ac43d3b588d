#pragma once

#include <outbox/engine/prefetcher.hpp>
#include <outbox/spi/backend.hpp>
#include <outbox/util/guarded.hpp>

#include <optional>
#include <stop_token>
#include <utility>

namespace outbox::detail {

/// Reads the log for one relay. Through a backlog, the store fetches the next pages while the relay sends this one.
class LogReader {
public:
    /// Without `read_ahead` no thread is involved.
    LogReader(LogStore& store, bool read_ahead) : store_{store}, depth_{read_ahead ? pages_ahead : 0} {}

    /// If the previous page was truncated, `cursor` must have passed that page and nothing else.
    Page read(const Cursor& cursor, const Budget& budget, const std::stop_token& stop) {
        budget_.set(budget);
        if (ahead_) {
            auto page = ahead_->take(stop);
            // Only a fresh read can tell that the log has no more. The budget may also have shrunk since the fetch.
            if (page.truncated && page.entries.size() <= budget.messages) return page;
            ahead_.reset();
        }
        auto page = store_.read(cursor, budget, stop);
        if (page.truncated) fetch_after(page, cursor);
        return page;
    }

private:
    void fetch_after(const Page& page, Cursor cursor) {
        cursor.pass(page.covered());
        ahead_.emplace(depth_, [this, next = std::move(cursor)](const std::stop_token& stop) mutable {
            auto fetched = store_.read(next, budget_.get(), stop);
            next.pass(fetched.covered());
            return fetched;
        });
    }

    /// With one, the store would stand idle whenever the relay is busy as a page comes in.
    static constexpr std::size_t pages_ahead = 2;

    LogStore& store_;
    std::size_t depth_;
    util::Guarded<Budget> budget_;
    std::optional<Prefetcher> ahead_;
};

}  // namespace outbox::detail
