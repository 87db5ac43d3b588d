#pragma once

#include "journal.hpp"
#include "report.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace chaos {

/// Compares the writers' journal with what consumers saw. It knows nothing of the outbox.
class Checker {
public:
    Checker(std::vector<Line> lines, bool exactly_once, Report& report)
        : lines_{std::move(lines)},
          arrived_(lines_.size()),
          missing_{static_cast<std::size_t>(std::ranges::count_if(lines_, &Line::kept))},
          exactly_once_{exactly_once},
          report_{report} {}

    /// In the order of each account's records at its destination.
    void see(LineNumber number, WallTime landed) {
        if (number >= lines_.size())
            return report_.add(Violation::phantom, "a record that no writer made landed at " + time_text(landed));
        const auto& line = lines_[number];
        auto& key = keys_[line.account];
        key.recent.emplace_back(number, landed);
        if (key.recent.size() > 12) key.recent.pop_front();
        if (arrived_[number]) {
            see_repeat(number);
        } else {
            see_first(number, key);
        }
        if (topic_of(line.account).fenced) check_freshness(number, key);
        if (line.kept) key.newest = std::max(key.newest, std::optional{number});
    }

    /// Whether every message has arrived, and every key of a fenced destination ends on its newest.
    [[nodiscard]] bool complete() const {
        return missing_ == 0 && std::ranges::all_of(keys_, [](const auto& key) { return key.second.late.empty(); });
    }

    /// Call it once, when nothing more will arrive.
    void conclude() {
        for (const auto& [account, key] : keys_) {
            if (!key.late.empty()) report_.add(Violation::stale, key.late);
        }
        for (LineNumber number = 0; number < lines_.size(); ++number) {
            const auto& line = lines_[number];
            if (!line.kept && line.answer != Answer::acknowledged) continue;
            ++committed;
            if (!line.kept && !line.at_risk) {
                report_.add(Violation::lost, describe(number) + " was acknowledged, and the store does not have it");
            } else if (line.kept && !arrived_[number]) {
                report_.add(Violation::lost, describe(number) + " never arrived");
            } else if (!arrived_[number]) {
                ++forgotten;
            }
        }
    }

    std::size_t committed = 0;
    /// Acknowledged, and then taken by a crash or a wipe of Redis before the message was delivered.
    std::size_t forgotten = 0;
    std::size_t repeated_in_kafka = 0;
    std::size_t repeated_in_stream = 0;

private:
    struct Key {
        /// Of the lines that must arrive. Nobody owes a resend of any other.
        std::optional<LineNumber> newest{};
        /// Describes a record that landed after `newest`, until `newest` lands again.
        std::string late{};
        std::deque<std::pair<LineNumber, WallTime>> recent{};
    };

    void see_first(LineNumber number, const Key& key) {
        const auto& line = lines_[number];
        arrived_[number] = true;
        if (line.answer == Answer::not_written || (line.answer == Answer::see_books && !line.kept))
            report_.add(Violation::phantom, describe(number) + " did not commit" + history(key));
        if (!line.kept) return;
        --missing_;
        if (number < key.newest)
            report_.add(Violation::reordered, cat(describe(number), " came after line ", *key.newest, history(key)));
    }

    void see_repeat(LineNumber number) {
        const auto account = lines_[number].account;
        if (!topic_of(account).kafka) {
            ++repeated_in_stream;
            return;
        }
        ++repeated_in_kafka;
        if (exactly_once_) report_.add(Violation::duplicated, describe(number) + history(keys_[account]));
    }

    /// A resend goes back, and then repeats everything up to the newest record. A late record goes back and no more.
    /// It is stale even if a later write covers it up, since that write might never have come.
    void check_freshness(LineNumber number, Key& key) {
        if (number < key.newest) {
            key.late =
                cat(describe(number), " landed after line ", *key.newest, ", which was not sent again", history(key));
        } else if (!key.late.empty()) {
            if (number != key.newest) report_.add(Violation::stale, key.late);
            key.late.clear();
        }
    }

    [[nodiscard]] std::string describe(LineNumber number) const {
        const auto& line = lines_[number];
        return cat("line ", number, " (", topic_of(line.account).name, ", key ", line.account, ", written at ",
                   time_text(line.begun), ")");
    }

    static std::string history(const Key& key) {
        std::string text = "; the key's latest records:";
        for (const auto& [number, landed] : key.recent) text += cat(" ", number, "@", time_text(landed));
        return text;
    }

    std::vector<Line> lines_;
    std::vector<bool> arrived_;
    std::size_t missing_;
    bool exactly_once_;
    Report& report_;
    std::map<Account, Key> keys_;
};

}  // namespace chaos
