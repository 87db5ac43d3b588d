#pragma once

#include <outbox/backend.hpp>

#include <future>
#include <stop_token>
#include <utility>

namespace outbox::detail {

/// Reads the log for one relay. Through a backlog it has the store fetch the next page while this one is being sent.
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
        Page page = ahead_.valid() ? ahead_.get() : Page{};
        // Only a fresh read can tell that the log has no more. And the budget may have shrunk.
        if (!page.truncated || page.entries.size() > budget.messages) page = store_.read(cursor, budget, stop);
        if (page.truncated) {
            auto next = cursor;
            next.pass(page.covered());
            ahead_ = std::async(policy_, [this, next = std::move(next), budget] {
                return store_.read(next, budget, cancel_.get_token());
            });
        }
        return page;
    }

private:
    OutboxBackend& store_;
    std::launch policy_;
    std::stop_source cancel_;
    std::future<Page> ahead_;
};

}  // namespace outbox::detail
