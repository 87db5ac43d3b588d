#pragma once

#include <outbox/error.hpp>

#include <condition_variable>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <utility>
#include <vector>

namespace outbox::detail {

/// A few connections, opened on demand. `Connection::usable()` says whether an idle one is still good. Thread-safe.
template <class Connection>
class Pool {
public:
    using Connect = std::function<std::unique_ptr<Connection>(const std::stop_token&)>;

    Pool(std::size_t size, Connect connect) : free_{size}, connect_{std::move(connect)} {}

    /// If `work` throws, its connection is closed, and so are the idle ones, which have most likely met the same fate.
    template <class Work>
    auto use(const std::stop_token& stop, const Work& work) {
        Loan loan{*this, stop};
        if (!loan.connection || !loan.connection->usable()) loan.connection = connect_(stop);
        auto result = work(*loan.connection);
        loan.went_well = true;
        return result;
    }

private:
    struct Loan {
        Loan(Pool& lender, const std::stop_token& stop) : pool{lender} {
            std::unique_lock lock{pool.mutex_};
            if (stop.stop_requested() || !pool.returned_.wait(lock, stop, [&] { return pool.free_ > 0; })) {
                throw StoreError{"interrupted by a stop"};
            }
            --pool.free_;
            if (pool.idle_.empty()) return;
            connection = std::move(pool.idle_.back());
            pool.idle_.pop_back();
        }

        Loan(const Loan&) = delete;
        Loan& operator=(const Loan&) = delete;

        ~Loan() {
            const std::scoped_lock lock{pool.mutex_};
            if (went_well) {
                pool.idle_.push_back(std::move(connection));
            } else {
                pool.idle_.clear();
            }
            ++pool.free_;
            pool.returned_.notify_one();
        }

        Pool& pool;
        std::unique_ptr<Connection> connection;
        bool went_well = false;
    };

    std::mutex mutex_;
    std::condition_variable_any returned_;
    std::size_t free_;
    std::vector<std::unique_ptr<Connection>> idle_;
    Connect connect_;
};

}  // namespace outbox::detail
