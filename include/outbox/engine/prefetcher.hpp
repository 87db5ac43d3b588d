#pragma once

#include <outbox/base/error.hpp>
#include <outbox/spi/page.hpp>

#include <condition_variable>
#include <exception>
#include <functional>
#include <list>
#include <mutex>
#include <thread>
#include <utility>

namespace outbox::detail {

/// Fetches pages one after another, until one is not truncated. A thread keeps up to `depth` of them ahead of `take`.
/// With a depth of 0 there is no thread, and `take` fetches.
class Prefetcher {
public:
    using Fetch = std::function<Page(const std::stop_token&)>;

    Prefetcher(std::size_t depth, Fetch fetch) : depth_{depth}, fetch_{std::move(fetch)} {
        if (depth_ > 0) thread_ = std::jthread{[this](const std::stop_token& stop) { run(stop); }};
    }

    /// Waits for the next page, and throws what fetching it threw. Do not call it after an error or the last page.
    Page take(const std::stop_token& stop) {
        if (depth_ == 0) return fetch_(stop);
        std::unique_lock lock{mutex_};
        if (!changed_.wait(lock, stop, [this] { return !pages_.empty() || error_; }))
            throw StoreError{"interrupted by a stop"};
        if (pages_.empty()) std::rethrow_exception(error_);
        auto page = std::move(pages_.front());
        pages_.pop_front();
        changed_.notify_all();
        return page;
    }

private:
    void run(const std::stop_token& stop) {
        try {
            for (bool more = true; more && wait_for_room(stop);) {
                auto page = fetch_(stop);
                more = page.truncated;
                const std::scoped_lock lock{mutex_};
                pages_.push_back(std::move(page));
                changed_.notify_all();
            }
        } catch (...) {
            const std::scoped_lock lock{mutex_};
            error_ = std::current_exception();
            changed_.notify_all();
        }
    }

    bool wait_for_room(const std::stop_token& stop) {
        std::unique_lock lock{mutex_};
        return changed_.wait(lock, stop, [this] { return pages_.size() < depth_; }) && !stop.stop_requested();
    }

    std::size_t depth_;
    Fetch fetch_;
    std::mutex mutex_;
    std::condition_variable_any changed_;
    std::list<Page> pages_;
    std::exception_ptr error_;
    /// Last, so that it stops before the rest goes.
    std::jthread thread_;
};

}  // namespace outbox::detail
