#pragma once

// What most tests share.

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
using Strings = std::vector<std::string>;

/// The numbers from `first` up to but not including `end`, as text.
inline Strings numbers(int first, int end) {
    Strings all;
    for (int i = first; i < end; ++i) all.push_back(std::to_string(i));
    return all;
}

inline std::vector<Message> messages(const std::string& topic, const std::optional<std::string>& key,
                                     const Strings& payloads) {
    std::vector<Message> all;
    for (const auto& payload : payloads) all.push_back({topic, key, payload});
    return all;
}

/// One message for each payload, which is also its key.
inline std::vector<Message> keyed(const std::string& topic, const Strings& payloads) {
    std::vector<Message> all;
    for (const auto& payload : payloads) all.push_back({topic, payload, payload});
    return all;
}

inline std::string all_bytes() {
    std::string bytes;
    for (int i = 0; i < 256; ++i) bytes += static_cast<char>(i);
    return bytes;
}

/// Every pairing of absent, empty, NUL-holding and all bytes, as key and as payload and header value.
inline std::vector<Message> awkward_messages(const std::string& topic) {
    const std::vector<std::optional<std::string>> values{std::nullopt, "", std::string{"a\0b", 3}, all_bytes()};
    std::vector<Message> all;
    for (const auto& key : values) {
        for (const auto& value : values) all.push_back({topic, key, value, {{"h", value}, {"other", "x"}, {"h", key}}});
    }
    return all;
}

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
    void on_parked(const Reader&, std::string_view, bool now) override { parked += now ? 1 : -1; }
    void on_lease(const Reader&, bool held) override { leases += held ? 1 : -1; }
    void on_breaker(std::string_view, CircuitBreaker::Transition transition) override {
        if (transition.to == BreakerState::open) ++opened;
    }
    void on_purged(std::size_t count) override { purged += count; }
    void on_repaired(std::size_t count) override { repaired += count; }
    void on_durability_violation(const Finding&) override { ++violations; }
    void on_tick_failed(std::string_view, std::string_view) override { ++failed_ticks; }

    std::atomic<std::size_t> delivered, retried, dead, opened, purged, repaired, violations, failed_ticks;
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

    [[nodiscard]] std::string complaints() const { return detail::join(box.health().reasons, "; "); }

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

/// The payloads that the log still has.
inline Strings retained(OutboxBackend& backend) {
    const auto page = backend.read({}, {.messages = 100'000}, {});
    Strings all;
    for (const auto& entry : page.entries) all.emplace_back(entry.payload.value_or(""));
    return all;
}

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
