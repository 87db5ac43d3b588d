#pragma once

#include <outbox/consume/event.hpp>
#include <outbox/message/patterns.hpp>
#include <outbox/spi/logger.hpp>
#include <outbox/spi/publisher.hpp>
#include <outbox/spi/received.hpp>
#include <outbox/util/current_error.hpp>

#include <atomic>
#include <deque>
#include <map>
#include <mutex>

namespace outbox::detail {

struct Binding {
    enum class Role : std::uint8_t { specific, otherwise, always };

    Role role;
    std::string pattern;
    std::optional<std::string> type;
    Handler handler;
};

/// The handlers that have been registered. It only grows, so a binding stays at its address. Thread-safe.
class Bindings {
public:
    void add(Binding binding) {
        const std::scoped_lock lock{mutex_};
        all_.push_back(std::move(binding));
        count_ = all_.size();
    }

    [[nodiscard]] std::size_t count() const { return count_; }

    /// Those that may take an event of the topic: the specific ones, then the general ones.
    [[nodiscard]] std::vector<const Binding*> for_topic(std::string_view topic) const {
        const std::scoped_lock lock{mutex_};
        std::vector<const Binding*> found;
        for (const auto& one : all_) {
            if (one.role != Binding::Role::specific || matches(one.pattern, topic)) found.push_back(&one);
        }
        std::ranges::stable_sort(found, {}, &Binding::role);
        return found;
    }

private:
    mutable std::mutex mutex_;
    std::deque<Binding> all_;
    std::atomic<std::size_t> count_ = 0;
};

/// Runs an event's handlers and says what became of it. For one thread.
class Dispatcher {
public:
    Dispatcher(const Bindings& bindings, bool atomic) : bindings_{bindings}, atomic_{atomic} {}

    Result dispatch(const Entry& entry, const std::stop_token& stop, Logger& logger) {
        const Event event{spi::as_produced(entry), stop};
        const auto& candidates = look_up(event.topic);
        if (candidates.empty()) return {&entry, Outcome::topic_unavailable, "it has no handler"};
        std::optional<Result> failure;
        bool taken = false;
        bool succeeded = false;
        for (const auto* binding : candidates) {
            if (binding->type && *binding->type != event.type()) continue;
            if (binding->role == Binding::Role::otherwise && taken) continue;
            taken = taken || binding->role == Binding::Role::specific;
            try {
                binding->handler(event);
                succeeded = true;
            } catch (...) {
                auto result = current_failure(entry);
                if (!failure || leniency(result) > leniency(*failure)) failure = std::move(result);
            }
        }
        if (!succeeded && !failure)
            return {&entry, Outcome::retry, "no handler takes the type " + util::quote(event.type())};
        // A handler that asked for later, or was unavailable, must still get the event, even if another one succeeded.
        const bool put_off =
            failure && (failure->outcome == Outcome::later || failure->outcome == Outcome::unavailable);
        if (failure && (atomic_ || !succeeded || put_off)) return *failure;
        if (failure)
            logger.warn("a handler failed, and another succeeded", util::cat(entry.id.text(), ": ", failure->reason));
        return {&entry};
    }

private:
    static Result current_failure(const Entry& entry) {
        try {
            throw;
        } catch (const Later& later) {
            return {&entry, Outcome::later, later.what(), later.delay};
        } catch (const Reject&) {
            return {&entry, Outcome::rejected, util::current_error()};
        } catch (const Unavailable&) {
            return {&entry, Outcome::unavailable, util::current_error()};
        } catch (...) {
            return {&entry, Outcome::retry, util::current_error()};
        }
    }

    /// If several handlers fail, the mildest outcome counts, so that one handler's rejection costs no other its retry.
    static int leniency(const Result& result) {
        constexpr std::array order{Outcome::rejected, Outcome::retry, Outcome::later, Outcome::unavailable};
        return static_cast<int>(std::ranges::find(order, result.outcome) - order.begin());
    }

    const std::vector<const Binding*>& look_up(std::string_view topic) {
        if (const auto count = bindings_.count(); std::exchange(known_, count) != count || cache_.size() > 10'000)
            cache_.clear();
        const auto found = cache_.find(topic);
        return found != cache_.end() ? found->second : cache_.emplace(topic, bindings_.for_topic(topic)).first->second;
    }

    const Bindings& bindings_;
    bool atomic_;
    std::size_t known_ = 0;
    std::map<std::string, std::vector<const Binding*>, std::less<>> cache_;
};

}  // namespace outbox::detail
