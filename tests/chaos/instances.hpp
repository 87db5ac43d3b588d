#pragma once

#include "patience.hpp"
#include "report.hpp"
#include "support/process.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

namespace chaos {

/// The `outboxctl relay` processes of a run, each with settings of its own. Thread-safe.
class Instances {
public:
    static constexpr std::size_t count = 4;
    /// The one with its relay off. It sets the longest retention, so the others have to learn that from the store.
    static constexpr std::size_t keeper = 0;
    static constexpr auto longest_retention = 20s;

    Instances(support::Environment shared, Report& report) : shared_{std::move(shared)}, report_{report} {
        slots_[keeper].settings = {{"OUTBOX_RELAY_ENABLED", "false"},
                                   {"OUTBOX_PURGER_RETENTION", cat(longest_retention.count(), "s")}};
        slots_[1].settings = {{"OUTBOX_PURGER_RETENTION", "1s"}};
        slots_[2].settings = {{"OUTBOX_RELAY_BATCH_SIZE", "50"}};
        slots_[3].settings = {{"OUTBOX_PURGER_RETENTION", "5s"}, {"OUTBOX_RELAY_BATCH_SIZE", "500"}};
    }

    /// Starts those that are wanted and not running, as a supervisor would. Throws if one has crashed by itself.
    /// A process dies with the thread that started it, so only the main thread may call this.
    void supervise() {
        const std::scoped_lock lock{mutex_};
        for (std::size_t i = 0; i < count; ++i) {
            auto& slot = slots_.at(i);
            if (slot.process && !slot.process->running()) bury(i);
            if (slot.process || !slot.wanted || steady_clock::now() < slot.started_at + 1s) continue;
            auto environment = slot.settings;
            environment.insert(shared_.begin(), shared_.end());
            slot.process =
                std::make_unique<support::Process>(std::vector<std::string>{"outboxctl", "relay"}, environment);
            slot.started_at = steady_clock::now();
        }
    }

    void want(std::size_t i, bool wanted) {
        const std::scoped_lock lock{mutex_};
        slots_.at(i).wanted = wanted;
    }

    void signal(std::size_t i, int number) {
        const std::scoped_lock lock{mutex_};
        if (const auto& process = slots_.at(i).process) process->signal(number);
    }

    /// Whether its process was launched after `since`, and has got through its start.
    [[nodiscard]] bool started(std::size_t i, steady_clock::time_point since = {}) const {
        const std::scoped_lock lock{mutex_};
        return slots_.at(i).started_at > since && log_of(i).find("] started\n") != std::string::npos;
    }

    /// The one that took the route last. The store may be down, so this goes by the logs.
    [[nodiscard]] std::size_t owner(const std::string& route) const {
        const std::scoped_lock lock{mutex_};
        std::pair<std::string, std::size_t> latest;
        for (std::size_t i = keeper + 1; i < count; ++i) {
            const auto log = log_of(i);
            const auto at = log.rfind(cat("route ", route, " runs here"));
            // A line starts with its time.
            latest = std::max(latest, {at == std::string::npos ? "" : log.substr(log.rfind('\n', at) + 1, 30), i});
        }
        return latest.second;
    }

    /// Of every process that has run.
    [[nodiscard]] std::string logs() const {
        const std::scoped_lock lock{mutex_};
        auto text = ended_logs_;
        for (std::size_t i = 0; i < count; ++i) text += cat("--- instance ", i, ", at the end\n", log_of(i));
        return text;
    }

private:
    struct Slot {
        support::Environment settings{};
        bool wanted = false;
        std::unique_ptr<support::Process> process{};
        steady_clock::time_point started_at{};
    };

    [[nodiscard]] std::string log_of(std::size_t i) const {
        return slots_.at(i).process ? slots_.at(i).process->output() : "";
    }

    void bury(std::size_t i) {
        const auto process = std::move(slots_.at(i).process);
        const int status = process->wait();
        const auto event = cat("instance ", i, " ended with status ", status);
        report_.note("    " + event);
        ended_logs_ += cat("--- ", event, "\n", process->output());
        if (status > 1 && status != 128 + SIGKILL && status != 128 + SIGTERM)
            throw std::runtime_error{cat(event, ": ", process->output())};
    }

    mutable std::mutex mutex_;
    support::Environment shared_;
    Report& report_;
    std::array<Slot, count> slots_;
    std::string ended_logs_;
};

}  // namespace chaos
