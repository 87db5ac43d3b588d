#pragma once

#include <outbox/base/error.hpp>
#include <outbox/util/per_process.hpp>

#include <condition_variable>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <tuple>
#include <utility>
#include <vector>

namespace outbox::spi {

/// A few connections, opened on demand. `Connection::usable()` says whether an idle one is still good. Thread-safe.
/// After `fork`, the child opens connections of its own, and neither uses nor closes its parent's.
template <class Connection>
class Pool {
public:
    using Connect = std::function<std::unique_ptr<Connection>(const std::stop_token&)>;

    Pool(std::size_t size, Connect connect) : size_{size}, connect_{std::move(connect)} {}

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
    struct Stock {
        std::mutex mutex;
        std::condition_variable_any returned;
        std::size_t lent = 0;
        std::vector<std::unique_ptr<Connection>> idle;
    };

    struct Loan {
        Loan(Pool& lender, const std::stop_token& stop) : pool{lender}, stock{pool.stock_.get()} {
            std::unique_lock lock{stock.mutex};
            if (stop.stop_requested() || !stock.returned.wait(lock, stop, [&] { return stock.lent < pool.size_; })) {
                throw StoreError{"interrupted by a stop"};
            }
            ++stock.lent;
            if (stock.idle.empty()) return;
            connection = std::move(stock.idle.back());
            stock.idle.pop_back();
        }

        Loan(const Loan&) = delete;
        Loan& operator=(const Loan&) = delete;

        ~Loan() {
            // The borrower itself forked, and this is the child.
            if (&stock != &pool.stock_.get()) {
                std::ignore = connection.release();
                return;
            }
            const std::scoped_lock lock{stock.mutex};
            if (went_well) {
                stock.idle.push_back(std::move(connection));
            } else {
                stock.idle.clear();
            }
            --stock.lent;
            stock.returned.notify_one();
        }

        Pool& pool;
        Stock& stock;
        std::unique_ptr<Connection> connection;
        bool went_well = false;
    };

    std::size_t size_;
    Connect connect_;
    util::PerProcess<Stock> stock_;
};

}  // namespace outbox::spi
