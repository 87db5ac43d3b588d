#pragma once

#include <outbox/util/text.hpp>

#include <array>
#include <chrono>
#include <cstdint>
#include <ctime>
#include <map>
#include <mutex>
#include <ostream>
#include <string>
#include <vector>

namespace chaos {

using outbox::util::cat;
using WallTime = std::chrono::system_clock::time_point;

/// In the form of the relays' logs.
inline std::string time_text(WallTime time) {
    const auto seconds = std::chrono::system_clock::to_time_t(time);
    std::tm parts{};
    std::array<char, 16> text{};
    const auto size = std::strftime(text.data(), text.size(), "%T.", localtime_r(&seconds, &parts));
    const auto milliseconds = time.time_since_epoch() / std::chrono::milliseconds{1} % 1000;
    return std::string{text.data(), size} + std::to_string(1000 + milliseconds).substr(1);
}

/// The ways in which a run fails.
enum class Violation : std::uint8_t { lost, phantom, reordered, stale, duplicated, stuck, purged_early };

inline constexpr std::array violation_names{"lost",       "phantom", "reordered",   "stale",
                                            "duplicated", "stuck",   "purged early"};

/// What was done in a run, and what went wrong. Thread-safe.
class Report {
public:
    /// Events are also printed to `live` as they happen.
    explicit Report(std::ostream& live) : live_{live} {}

    void note(const std::string& event) {
        const std::scoped_lock lock{mutex_};
        const auto line = cat(time_text(std::chrono::system_clock::now()), " ", event, "\n");
        events_ += line;
        live_ << line << std::flush;
    }

    void add(Violation kind, const std::string& details) {
        const std::scoped_lock lock{mutex_};
        violations_[kind].push_back(details);
    }

    [[nodiscard]] std::size_t count(Violation kind) const {
        const std::scoped_lock lock{mutex_};
        return violations_.contains(kind) ? violations_.at(kind).size() : 0;
    }

    [[nodiscard]] bool clean() const {
        const std::scoped_lock lock{mutex_};
        return violations_.empty();
    }

    /// The first `limit` of each kind, one on each line.
    [[nodiscard]] std::string violations(std::size_t limit) const {
        const std::scoped_lock lock{mutex_};
        std::string text;
        for (const auto& [kind, all] : violations_) {
            for (std::size_t i = 0; i < all.size() && i < limit; ++i)
                text += cat(violation_names.at(static_cast<std::size_t>(kind)), ": ", all[i], "\n");
        }
        return text;
    }

    [[nodiscard]] std::string events() const {
        const std::scoped_lock lock{mutex_};
        return events_;
    }

private:
    mutable std::mutex mutex_;
    std::ostream& live_;
    std::string events_;
    std::map<Violation, std::vector<std::string>> violations_;
};

}  // namespace chaos
