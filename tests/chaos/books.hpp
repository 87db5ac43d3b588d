#pragma once

#include "journal.hpp"

#include <outbox/message/message.hpp>
#include <outbox/spi/backend.hpp>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace chaos {

/// The Kafka topics' limit on a batch, unless it is raised.
inline constexpr std::size_t size_limit = 60'000;

/// One business transaction.
struct Posting {
    /// One for each line.
    std::vector<Account> accounts{};
    /// Kafka rejects its messages until the limit is raised.
    bool oversized = false;
    outbox::Duration stays_open{};
    bool rolls_back = false;
    /// On PostgreSQL. A crash may erase such a commit, and then its messages must not have been sent.
    bool asynchronous = false;

    [[nodiscard]] outbox::Message message(Account account, LineNumber number) const {
        return {.topic = topic_of(account).name,
                .key = std::to_string(account),
                .payload = cat(number, " ", std::string(oversized ? size_limit : number * 37 % 300, '.'))};
    }
};

/// The business side of a run: it keeps books in the store, and enqueues in the same transactions.
class Books {
public:
    /// Records each line in the journal. After it has thrown, connect again.
    using Writer = std::function<void(const Posting&)>;

    Books() = default;
    Books(const Books&) = delete;
    Books& operator=(const Books&) = delete;
    virtual ~Books() = default;

    virtual Writer connect(Journal& journal) = 0;
    /// The lines that the store has now.
    virtual std::vector<LineNumber> lines() = 0;
    /// What an operator's tool would use.
    [[nodiscard]] virtual std::shared_ptr<outbox::OutboxBackend> backend() const = 0;
};

std::unique_ptr<Books> postgres_books(const std::string& url);
std::unique_ptr<Books> redis_books(const std::string& sentinel_url);

}  // namespace chaos
