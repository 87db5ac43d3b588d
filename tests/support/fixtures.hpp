#pragma once

// What most tests share.

#include <outbox/testing/samples.hpp>
#include "stores.hpp"

#include <outbox/outbox.hpp>
#include <outbox/testing/eventually.hpp>
#include <outbox/testing/recording_publisher.hpp>
#include <outbox/testing/store.hpp>

#include <spdlog/sinks/base_sink.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace support {

using namespace outbox;
using namespace outbox::testing;
using namespace std::chrono_literals;
using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::StartsWith;

/// A script that answers `outcome` for one payload, and delivers the rest.
inline RecordingPublisher::Script failing(const std::string& payload, Outcome outcome) {
    return
        [=](const Entry& entry) { return entry.payload == payload ? Result{nullptr, outcome, "no good"} : Result{}; };
}

/// Keeps the log and counts the events.
class Witness final : public Observer, public spdlog::sinks::base_sink<std::mutex> {
public:
    [[nodiscard]] std::string text() {
        const std::scoped_lock lock{mutex_};
        return log_;
    }

    [[nodiscard]] bool logged(std::string_view part) { return text().find(part) != std::string::npos; }

    void on_delivered(const Reader&, std::size_t count) override { delivered += count; }
    void on_retry(const Reader&, const Entry&, std::string_view) override { ++retried; }
    void on_dead(const Reader&, const Entry&, std::string_view) override { ++dead; }
    void on_messages_expired(const Reader&, std::size_t count) override { expired += count; }
    void on_parked(const Reader&, std::string_view, bool now) override { parked += now ? 1 : -1; }
    void on_lease(const Reader&, bool held) override { leases += held ? 1 : -1; }
    void on_breaker(std::string_view, CircuitBreaker::Transition transition) override {
        if (transition.to == BreakerState::open) ++opened;
    }
    void on_received(std::string_view, std::size_t copied, std::size_t dropped) override {
        received += copied;
        repeats += dropped;
    }
    void on_purged(std::size_t count) override { purged += count; }
    void on_repaired(std::size_t count) override { repaired += count; }
    void on_durability_violation(const Finding&) override { ++violations; }
    void on_tick_failed(std::string_view, std::string_view) override { ++failed_ticks; }

    std::atomic<std::size_t> delivered, retried, dead, opened, purged, repaired, violations, failed_ticks;
    std::atomic<std::size_t> received, repeats, expired;
    std::atomic<int> parked, leases;

protected:
    void sink_it_(const spdlog::details::log_msg& message) override {
        spdlog::memory_buf_t line;
        formatter_->format(message, line);
        log_.append(line.data(), line.size());
    }

    void flush_() override {}

private:
    std::string log_;
};

inline OutboxOptions witnessed(const std::shared_ptr<Witness>& witness, OutboxOptions options = {}) {
    options.logger = std::make_shared<spdlog::logger>("outbox", witness);
    options.observer = witness;
    return options;
}

/// An outbox with a witness, as one process would run.
struct Instance {
    explicit Instance(std::shared_ptr<OutboxBackend> backend, OutboxOptions options = {})
        : box{std::move(backend), witnessed(seen, std::move(options))} {}

    /// Started, with one route named `r`.
    Instance(std::shared_ptr<OutboxBackend> backend, std::shared_ptr<Publisher> publisher, RouteOptions route = {},
             OutboxOptions options = {})
        : Instance{std::move(backend), std::move(options)} {
        box.add_route("r", std::move(publisher), std::move(route));
        box.start();
    }

    Instance(const Instance&) = delete;
    Instance& operator=(const Instance&) = delete;

    ~Instance() {
        if (std::uncaught_exceptions() > 0) std::fputs(seen->text().c_str(), stderr);
    }

    [[nodiscard]] std::string complaints() const { return util::join(box.health().reasons, "; "); }

    [[nodiscard]] bool complains_of(std::string_view part) const {
        return eventually([&] { return complaints().find(part) != std::string::npos; });
    }

    [[nodiscard]] bool recovers() const {
        return eventually([&] { return box.health().status == Health::Status::up; });
    }

    [[nodiscard]] bool has_dead(std::size_t count) const {
        return eventually([&] { return box.dead_letters().list({}, count + 1).size() == count; });
    }

    std::shared_ptr<Witness> seen = std::make_shared<Witness>();
    Outbox box;
};

inline bool arrives(const RecordingPublisher& publisher, std::size_t count, Duration timeout = 30s) {
    return eventually([&] { return publisher.deliveries().size() >= count; }, timeout);
}

/// What handlers have seen. Thread-safe.
class Journal {
public:
    void note(std::string_view text) {
        const std::scoped_lock lock{mutex_};
        lines_.emplace_back(text);
    }

    /// Notes each payload after `prefix`.
    Handler handler(const std::string& prefix = "") {
        return [this, prefix](const Event& event) { note(util::cat(prefix, event.payload.value_or(""))); };
    }

    [[nodiscard]] Strings lines() const {
        const std::scoped_lock lock{mutex_};
        return lines_;
    }

    /// The lines, once there are that many or it is plain that there will not be.
    [[nodiscard]] Strings await(std::size_t count, Duration timeout = 30s) const {
        eventually(
            [&] {
                const std::scoped_lock lock{mutex_};
                return lines_.size() >= count;
            },
            timeout);
        return lines();
    }

    [[nodiscard]] bool reaches(std::size_t count) const { return await(count).size() >= count; }

private:
    mutable std::mutex mutex_;
    Strings lines_;
};

inline bool says(const Process& process, std::string_view text) {
    return eventually([&] { return process.output().find(text) != std::string::npos; }, 60s);
}

/// Runs the test once for each backend.
inline std::unique_ptr<Store> each_backend() { return make_store(GENERATE("memory", "postgres", "redis")); }

inline std::unique_ptr<Store> announced_store(const std::string& kind) {
    UNSCOPED_INFO("on " << kind);
    return make_store(kind);
}

/// Runs the test once for each backend, and for each way that Redis is deployed.
inline std::unique_ptr<Store> each_store() {
    return announced_store(GENERATE("memory", "postgres", "redis", "redis-cluster", "redis-sentinel", "redis-tls"));
}

/// Runs the test once for each backend with a real server.
inline std::unique_ptr<Store> each_real_store() { return announced_store(GENERATE("postgres", "redis")); }

/// How long `work` takes.
template <class Work>
Duration timed(const Work& work) {
    const Clock clock;
    const auto start = clock.now();
    work();
    return clock.now() - start;
}

}  // namespace support
