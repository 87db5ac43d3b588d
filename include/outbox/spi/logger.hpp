#pragma once

#include <outbox/base/clock.hpp>
#include <outbox/util/text.hpp>

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

namespace outbox {

/// A logger for standard error that is in no registry.
inline std::shared_ptr<spdlog::logger> default_logger() {
    return std::make_shared<spdlog::logger>("outbox", std::make_shared<spdlog::sinks::stderr_sink_mt>());
}

/// The library's way to a spdlog logger: every line is printable UTF-8, and failures are rate-limited. Thread-safe.
class Logger {
public:
    Logger(std::shared_ptr<spdlog::logger> logger, std::shared_ptr<Clock> clock)
        : logger_{std::move(logger)}, clock_{std::move(clock)} {}

    void debug(std::string_view text) { write(spdlog::level::debug, text); }
    void info(std::string_view text) { write(spdlog::level::info, text); }

    /// A `subject` gets one line in ten seconds, which says how many were left out. Each distinct subject is
    /// kept for good, so it must not contain ids or counts.
    void warn(std::string_view subject, std::string_view text) { limited(spdlog::level::warn, subject, text); }
    void error(std::string_view subject, std::string_view text) { limited(spdlog::level::err, subject, text); }

private:
    struct Limit {
        TimePoint quiet_until{};
        std::size_t left_out = 0;
    };

    void write(spdlog::level::level_enum level, std::string_view text) {
        if (!logger_->should_log(level)) return;
        const auto line = util::printable(text, 2000);
        logger_->log(spdlog::source_loc{}, level, spdlog::string_view_t{line});
    }

    void limited(spdlog::level::level_enum level, std::string_view subject, std::string_view text) {
        if (!logger_->should_log(level)) return;
        std::unique_lock lock{mutex_};
        auto& limit = limits_[std::string{subject}];
        const auto now = clock_->now();
        if (now < limit.quiet_until) {
            ++limit.left_out;
            return;
        }
        limit.quiet_until = now + std::chrono::seconds{10};
        const auto left_out = std::exchange(limit.left_out, 0);
        lock.unlock();
        write(level, util::cat(subject, ": ", text, left_out > 0 ? util::cat(" (and ", left_out, " more)") : ""));
    }

    std::shared_ptr<spdlog::logger> logger_;
    std::shared_ptr<Clock> clock_;
    std::mutex mutex_;
    std::map<std::string, Limit> limits_;
};

}  // namespace outbox
