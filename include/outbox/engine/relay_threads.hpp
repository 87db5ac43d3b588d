#pragma once

#include <outbox/engine/lease_keeper.hpp>
#include <outbox/service/component.hpp>
#include <outbox/util/entropy.hpp>
#include <outbox/util/worker.hpp>

#include <unistd.h>

#include <algorithm>
#include <array>
#include <deque>
#include <list>
#include <memory>
#include <mutex>
#include <string>

namespace outbox::detail {

/// Registers the routes, and gives the listener, the heartbeat and each relay a thread.
class RelayThreads final : public Component {
public:
    /// Both references outlive this. `on_scheduled` is called on a notification of a message that is due soon.
    RelayThreads(Context& context, const std::deque<Route>& routes, std::function<void()> on_scheduled)
        : context_{context}, routes_{routes}, on_scheduled_{std::move(on_scheduled)} {
        context_.read_ahead = true;
    }

    ~RelayThreads() override { join(); }

    /// Null before the first start.
    [[nodiscard]] std::shared_ptr<LeaseKeeper> keeper() const { return keeper_.get(); }

    void announce(Notification notification) {
        if (notification == Notification::leases) {
            heartbeat_signal_.raise();
        } else if (notification == Notification::scheduled) {
            on_scheduled_();
        } else if (const auto current = keeper()) {
            for (const auto& relay : current->relays()) relay->announce(notification);
        }
    }

    void start(const std::stop_token& cancelled) override {
        join();
        const auto keeper = std::make_shared<LeaseKeeper>(context_, instance_name(), util::random_number(),
                                                          [this](const auto& relay) { run(relay); });
        for (const auto& route : routes_) keeper->add_route(route, cancelled);
        keeper_.set(keeper);
        // The first heartbeat is part of the start, so that health is right as soon as that returns.
        keeper->step(cancelled);
        if (const auto error = keeper->view().error; !error.empty()) {
            join();
            throw StoreError{error};
        }
        auto& clock = *context_.options.clock;
        heartbeat_ = std::make_unique<util::Worker>(clock, heartbeat_signal_, [keeper](const auto& stop) {
            const auto next = keeper->step(stop);
            return keeper->finished() ? std::nullopt : std::optional{next};
        });
        if (!context_.options.relay.enabled || routes_.empty()) return;
        listener_ =
            std::make_unique<util::Worker>(clock, listener_signal_, [this](const auto& stop) { return listen(stop); });
    }

    /// Two thirds of the time are for messages in flight, which is half of a stop's whole timeout. The rest is for
    /// storing progress and releasing the leases.
    bool stop(Cutoff deadline) override {
        if (listener_) listener_->request_stop();
        const auto left = std::chrono::duration_cast<Duration>(deadline - std::chrono::steady_clock::now());
        keeper()->retire(context_.now() + left / 3 * 2);
        heartbeat_signal_.raise();
        if (!heartbeat_->wait_until(deadline)) {
            abandon();
            return false;
        }
        const std::scoped_lock lock{mutex_};
        return (!listener_ || listener_->wait_until(deadline)) &&
               std::ranges::all_of(running_, [&](const auto& one) { return one.worker->wait_until(deadline); });
    }

private:
    struct Running {
        std::shared_ptr<Relay> relay;
        std::unique_ptr<util::Worker> worker;
    };

    static std::string instance_name() {
        std::array<char, 65> host{};
        gethostname(host.data(), host.size() - 1);
        return util::cat(util::printable(host.data()), "/", getpid(), "/", Uuid::generate().text().substr(24));
    }

    void run(const std::shared_ptr<Relay>& relay) {
        const std::scoped_lock lock{mutex_};
        running_.remove_if([](const auto& one) { return one.worker->wait_until({}); });
        const auto step = [this, relay](const auto&) -> std::optional<TimePoint> {
            const auto next = relay->step();
            if (!relay->finished()) return next;
            heartbeat_signal_.raise();
            return std::nullopt;
        };
        running_.push_back({relay, std::make_unique<util::Worker>(*context_.options.clock, relay->signal(), step)});
    }

    TimePoint listen(const std::stop_token& stop) {
        try {
            context_.backend->listen([this](Notification notification) { announce(notification); }, context_.logger,
                                     stop);
        } catch (...) {
            if (!stop.stop_requested()) context_.logger.error("listener", util::current_error());
        }
        return context_.now() + std::chrono::seconds{1};
    }

    void abandon() {
        if (heartbeat_) heartbeat_->request_stop();
        const std::scoped_lock lock{mutex_};
        for (const auto& one : running_) one.relay->abandon();
    }

    void join() {
        listener_.reset();
        heartbeat_.reset();
        abandon();
        running_.clear();
        keeper_.set(nullptr);
    }

    Context& context_;
    const std::deque<Route>& routes_;
    std::function<void()> on_scheduled_;
    util::Guarded<std::shared_ptr<LeaseKeeper>> keeper_;
    Signal heartbeat_signal_;
    Signal listener_signal_;
    std::mutex mutex_;
    std::list<Running> running_;
    std::unique_ptr<util::Worker> heartbeat_;
    std::unique_ptr<util::Worker> listener_;
};

}  // namespace outbox::detail
