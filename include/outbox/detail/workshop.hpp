#pragma once

#include <outbox/detail/dispatch.hpp>

#include <condition_variable>
#include <list>
#include <thread>
#include <unordered_map>

namespace outbox::detail {

/// The threads that run handlers, shared by all their sessions: different lanes in parallel, and each in order.
class Workshop {
public:
    Workshop(const Bindings& bindings, std::size_t workers, bool atomic, Duration slow_after)
        : bindings_{bindings}, workers_{workers}, atomic_{atomic}, slow_after_{slow_after} {}

    /// The session must not outlive this.
    std::unique_ptr<Session> open(const SessionContext& context) {
        const std::scoped_lock lock{mutex_};
        while (threads_.size() < workers_) threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
        return std::make_unique<Desk>(*this, context);
    }

private:
    class Desk;

    struct Lane {
        Desk* desk = nullptr;
        /// Ready or running. Null once it has failed, until that is reported.
        const Entry* head = nullptr;
        std::list<const Entry*> behind{};
    };

    /// All its state is under the workshop's lock.
    class Desk final : public Session {
    public:
        Desk(Workshop& shop, SessionContext context) : shop_{shop}, context_{std::move(context)} {}
        Desk(const Desk&) = delete;
        Desk& operator=(const Desk&) = delete;

        ~Desk() override {
            wind_down();
            closing_.request_stop();
            std::unique_lock lock{shop_.mutex_};
            shop_.idle_.wait(lock, [this] { return running_.empty(); });
        }

        void submit(std::span<const Entry> entries) override {
            const std::scoped_lock lock{shop_.mutex_};
            for (const auto& entry : entries) {
                const auto [at, added] = lanes_.try_emplace(entry.lane, Lane{this, &entry});
                if (added) {
                    shop_.ready_.push_back(&at->second);
                } else {
                    at->second.behind.push_back(&entry);
                }
            }
            shop_.arrived_.notify_one();
        }

        std::vector<Result> poll() override {
            const std::scoped_lock lock{shop_.mutex_};
            for (const auto id : std::exchange(failed_, {})) {
                skip_behind(lanes_.at(id));
                lanes_.erase(id);
            }
            watch_running();
            return std::exchange(results_, {});
        }

        void wind_down() override {
            const std::scoped_lock lock{shop_.mutex_};
            const auto before = results_.size();
            std::erase_if(shop_.ready_, [this](Lane* lane) {
                if (lane->desk != this) return false;
                results_.push_back({lane->head, Outcome::skipped});
                skip_behind(*lane);
                lanes_.erase(LaneId{lane->head->lane});
                return true;
            });
            for (auto& [id, lane] : lanes_) skip_behind(lane);
            if (results_.size() > before) context_.wake();
        }

        [[nodiscard]] std::optional<std::string> own_watch() const override { return trouble_; }

        /// Runs the lane's head, without the lock meanwhile.
        void run(Lane& lane, Dispatcher& dispatcher, std::unique_lock<std::mutex>& lock) {
            running_.push_back({&lane, {}});
            lock.unlock();
            auto result = dispatcher.dispatch(*lane.head, stop_, *context_.log);
            lock.lock();
            running_.erase(std::ranges::find(running_, &lane, &Running::lane));
            const auto id = std::exchange(lane.head, nullptr)->lane;
            const bool delivered = result.outcome == Outcome::delivered;
            results_.push_back(std::move(result));
            if (!delivered) {
                failed_.push_back(id);
            } else if (lane.behind.empty()) {
                lanes_.erase(id);
            } else {
                lane.head = lane.behind.front();
                lane.behind.pop_front();
                shop_.ready_.push_back(&lane);
            }
            // A wake-up costs more than a quick handler does, and the relay polls by itself meanwhile.
            if (!delivered || lanes_.size() == running_.size() || results_.size() == 1000) context_.wake();
            if (running_.empty() && stop_.stop_requested()) shop_.idle_.notify_all();
        }

    private:
        struct Running {
            Lane* lane;
            /// When a poll first saw it, which spares the workers the clock.
            std::optional<Cutoff> seen_at;
        };

        void skip_behind(Lane& lane) {
            for (const auto* entry : std::exchange(lane.behind, {})) results_.push_back({entry, Outcome::skipped});
        }

        /// What queues behind a slow handler is handed back, or it would fill the memory that other lanes need.
        void watch_running() {
            trouble_.clear();
            const auto now = std::chrono::steady_clock::now();
            for (auto& [lane, seen_at] : running_) {
                const auto time = now - seen_at.emplace(seen_at.value_or(now));
                if (time < shop_.slow_after_) continue;
                trouble_ = cat("the handler of ", lane->head->id.text(), " has been running for ",
                               time / std::chrono::seconds{1}, " s");
                if (lane->behind.empty()) continue;
                results_.push_back({lane->behind.front(), Outcome::later, {}, std::chrono::seconds{1}});
                lane->behind.pop_front();
                skip_behind(*lane);
            }
        }

        Workshop& shop_;
        SessionContext context_;
        std::stop_source closing_;
        const std::stop_token stop_ = closing_.get_token();
        std::unordered_map<LaneId, Lane> lanes_;
        std::vector<Running> running_;
        std::vector<LaneId> failed_;
        std::vector<Result> results_;
        std::string trouble_;
    };

    void work(const std::stop_token& stop) {
        Dispatcher dispatcher{bindings_, atomic_};
        std::unique_lock lock{mutex_};
        while (arrived_.wait(lock, stop, [this] { return !ready_.empty(); })) {
            if (busy_ > 0 && others_are_quick(lock)) continue;
            ++busy_;
            if (ready_.size() > 1) arrived_.notify_one();
            for (; !ready_.empty(); ++finished_) {
                Lane* lane = ready_.front();
                ready_.pop_front();
                lane->desk->run(*lane, dispatcher, lock);
            }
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
    Duration slow_after_;
    std::mutex mutex_;
    std::condition_variable_any arrived_;
    std::condition_variable idle_;
    std::deque<Lane*> ready_;
    std::size_t busy_ = 0;
    std::size_t finished_ = 0;
    std::vector<std::jthread> threads_;
};

}  // namespace outbox::detail
