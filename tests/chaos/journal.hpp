#pragma once

#include "report.hpp"

#include <array>
#include <charconv>
#include <cstdint>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace chaos {

struct Topic {
    const char* name;
    /// A late record must not land on it.
    bool fenced;
    /// Otherwise it goes to a Redis stream.
    bool kafka;
};

inline constexpr std::array<Topic, 4> topics{{{.name = "chaos-first", .fenced = false, .kafka = true},
                                              {.name = "chaos-second", .fenced = false, .kafka = true},
                                              {.name = "chaos-compacted", .fenced = true, .kafka = true},
                                              {.name = "chaos-stream", .fenced = true, .kafka = false}}};
inline constexpr std::size_t kafka_topics = 3;
inline constexpr std::size_t compacted_topic = 2;
inline constexpr std::size_t stream_topic = 3;

/// An account is the key of its messages, which all have one topic.
using Account = std::size_t;

inline const Topic& topic_of(Account account) { return topics.at(account % topics.size()); }

/// Names one line in the books, and the message that tells of it. A writer takes it under the account's lock, so in
/// each account the numbers rise in the order of the commits.
using LineNumber = std::size_t;

/// Reads the number at the start of `text`. With none there, it gives one that no line has.
inline LineNumber line_number(std::string_view text) {
    LineNumber number = SIZE_MAX;
    std::from_chars(text.data(), text.data() + text.size(), number);
    return number;
}

/// What the writer was told of its transaction.
enum class Answer : std::uint8_t {
    /// It rolled back, or was refused.
    not_written,
    acknowledged,
    /// The books decide: its message is sent if and only if they have the line.
    see_books,
    /// Redis may have applied it for a while, so its message may be sent even if the books do not have the line.
    unknown,
};

struct Line {
    Account account = 0;
    WallTime begun{};
    WallTime answered = WallTime::max();
    Answer answer = Answer::not_written;
    /// The books had it, and no wipe took its message before that was delivered. So the message must arrive.
    bool kept = false;
    /// A crash or a wipe gave Redis cause to forget it.
    bool at_risk = false;
};

/// The writers' own record of every line that they tried to write. It outlasts the store. Thread-safe.
class Journal {
public:
    LineNumber begin(Account account) {
        const std::scoped_lock lock{mutex_};
        lines_.push_back({.account = account, .begun = std::chrono::system_clock::now()});
        return lines_.size() - 1;
    }

    void answer(std::span<const LineNumber> numbers, Answer answer) {
        const std::scoped_lock lock{mutex_};
        for (const auto number : numbers) {
            lines_.at(number).answer = answer;
            lines_.at(number).answered = std::chrono::system_clock::now();
        }
    }

    void found_in_books(std::span<const LineNumber> numbers) {
        const std::scoped_lock lock{mutex_};
        for (const auto number : numbers) lines_.at(number).kept = true;
    }

    /// Redis has just lost data. That excuses the lines of `undelivered`, and those that were being written between
    /// `since` and now, but for any that the books turn out to have.
    void excuse(WallTime since, std::span<const LineNumber> undelivered = {}) {
        const std::scoped_lock lock{mutex_};
        const auto put_at_risk = [](Line& line) {
            line.kept = false;
            line.at_risk = true;
        };
        for (const auto number : undelivered) put_at_risk(lines_.at(number));
        for (auto& line : lines_) {
            if (line.answered >= since) put_at_risk(line);
        }
    }

    /// By number.
    [[nodiscard]] std::vector<Line> lines() const {
        const std::scoped_lock lock{mutex_};
        return lines_;
    }

private:
    mutable std::mutex mutex_;
    std::vector<Line> lines_;
};

}  // namespace chaos
