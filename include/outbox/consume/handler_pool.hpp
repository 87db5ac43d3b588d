#pragma once

#include <outbox/consume/dispatcher.hpp>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace outbox::detail {

/// The threads that run handlers. All the sessions of one `Handlers` share them, and take turns.
class HandlerPool {
public:
    /// A session, as the pool sees it. The pool's lock is held for each call.
    class Client {
    public:
        /// The entry to handle in this turn, or null. If more are ready, it adds another turn.
        virtual const Entry* take() = 0;

        /// Handles that entry, and releases the lock meanwhile.
        virtual void run(const Entry& entry, Dispatcher& dispatcher, std::unique_lock<std::mutex>& lock) = 0;

    protected:
        ~Client() = default;
    };

    HandlerPool(const Bindings& bindings, std::size_t workers, bool atomic)
        : bindings_{bindings}, workers_{workers}, atomic_{atomic} {}

    /// Guards the pool, and the state of its clients.
    [[nodiscard]] std::unique_lock<std::mutex> lock() { return std::unique_lock{mutex_}; }

    /// This and the calls below need the lock.
    void start_threads() {
        while (threads_.size() < workers_) threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
    }

    /// Gives the client a turn. A caller that is one of the pool's threads comes back by itself, and need not `wake`.
    void add_turn(Client& client, bool wake) {
        if (std::ranges::find(turns_, &client) == turns_.end()) turns_.push_back(&client);
        if (wake) turn_added_.notify_one();
    }

    void remove_turn(Client& client) { std::erase(turns_, &client); }

    /// For a pool with no workers: runs one turn on the caller's thread, without the lock. False if there is none.
    bool run_turn() {
        Dispatcher dispatcher{bindings_, atomic_};
        std::unique_lock lock{mutex_};
        if (turns_.empty()) return false;
        run_turn(dispatcher, lock, false);
        return true;
    }

private:
    void run_turn(Dispatcher& dispatcher, std::unique_lock<std::mutex>& lock, bool recruit) {
        Client* client = turns_.front();
        turns_.erase(turns_.begin());
        const auto* entry = client->take();
        if (recruit && !turns_.empty()) turn_added_.notify_one();
        if (entry != nullptr) client->run(*entry, dispatcher, lock);
    }

    void work(const std::stop_token& stop) {
        Dispatcher dispatcher{bindings_, atomic_};
        std::unique_lock lock{mutex_};
        while (turn_added_.wait(lock, stop, [this] { return !turns_.empty(); })) {
            if (busy_ > 0 && others_are_quick(lock)) continue;
            ++busy_;
            // One more thread joins in if there is more to do, and it wakes the next.
            for (bool first = true; !turns_.empty(); ++finished_)
                run_turn(dispatcher, lock, std::exchange(first, false));
            --busy_;
        }
    }

    /// While handlers take only microseconds, another thread would just fight for the lock.
    bool others_are_quick(std::unique_lock<std::mutex>& lock) const {
        const auto before = finished_;
        lock.unlock();
        std::this_thread::sleep_for(std::chrono::microseconds{500});
        lock.lock();
        return finished_ - before > 100;
    }

    const Bindings& bindings_;
    std::size_t workers_;
    bool atomic_;
    std::mutex mutex_;
    std::condition_variable_any turn_added_;
    std::vector<Client*> turns_;
    std::size_t busy_ = 0;
    std::size_t finished_ = 0;
    std::vector<std::jthread> threads_;
};

}  // namespace outbox::detail
