#pragma once

#include "support/process.hpp"

#include <outbox/dead_letters.hpp>

#include <cstdint>
#include <functional>
#include <memory>
#include <random>
#include <sstream>
#include <stop_token>
#include <string>
#include <vector>

namespace chaos {

/// One line in a service's own books, and the message that tells of it.
struct Line {
    int account = 0;
    /// Counts up in each account, under its lock.
    std::int64_t number = 0;
    /// Tells apart two lines that got one number because the first never committed.
    std::uint32_t nonce = 0;

    friend auto operator<=>(const Line&, const Line&) = default;

    static Line parse(const std::string& text) {
        Line line;
        std::istringstream{text} >> line.account >> line.number >> line.nonce;
        return line;
    }

    /// How its message's payload starts.
    [[nodiscard]] std::string text() const {
        return std::to_string(account) + ' ' + std::to_string(number) + ' ' + std::to_string(nonce) + ' ';
    }
};

inline constexpr int accounts = 200;
inline constexpr std::size_t oversized = 250'000;

inline std::string topic_of(int account) { return account % 4 == 0 ? "chaos-few" : "chaos-many"; }

/// Now and then a message is too large for its topic, and dies until the limit is raised.
inline std::string payload_of(const Line& line) {
    return line.text() + std::string(line.nonce % 3000 == 0 ? oversized : line.nonce % 300, '.');
}

/// The business side of a run: it keeps books in the store, and enqueues in the same transactions.
class Books {
public:
    Books() = default;
    Books(const Books&) = delete;
    Books& operator=(const Books&) = delete;
    virtual ~Books() = default;

    /// Connects, and writes until `stop` or an error.
    virtual void write(std::mt19937& random, const std::stop_token& stop) = 0;
    virtual std::vector<Line> committed() = 0;
    /// For `outboxctl`, reaching the store at `port`.
    [[nodiscard]] virtual support::Environment environment(int port) const = 0;
    [[nodiscard]] virtual std::shared_ptr<outbox::OutboxBackend> backend() const = 0;

    void replay_dead() const { outbox::DeadLetters{backend()}.replay({}); }
};

std::unique_ptr<Books> postgres_books(int port);
std::unique_ptr<Books> redis_books(int port);

}  // namespace chaos
