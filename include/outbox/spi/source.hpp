#pragma once

#include <outbox/spi/page.hpp>
#include <outbox/spi/received.hpp>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace outbox {

class Logger;

/// A record as a source has it.
struct SourceRecord {
    /// For a record whose producer gave it no id. It is the same on every fetch, and differs from every other record's.
    Uuid fallback_id{};
    std::string_view topic{};
    std::optional<std::string_view> key{};
    std::optional<std::string_view> payload{};
    /// In the stored form.
    std::string headers{};
    /// Where the record is in its topic, on one line.
    std::string place{};
    /// Why the source could not read all of it, or empty. The record then becomes dead.
    std::string_view fault{};
};

struct Fetched {
    /// Each partition's are in order.
    std::vector<SourceRecord> records{};
    /// In the order of their partitions' names. A bookmark can move with no record.
    std::vector<BookmarkMove> moves{};
    /// Keeps what the records view alive. It must go before the session does.
    std::shared_ptr<const void> memory{};
};

/// One instance's share of a source. Only one thread calls it, and no call blocks. After any exception it is destroyed
/// and another is opened.
///
/// Two instances may both take a partition for theirs. The store takes a batch only from the one whose bookmark is
/// current.
class SourceSession {
public:
    struct State {
        std::size_t partitions = 0;
        /// How many records those have that are not in the store yet.
        std::int64_t lag = 0;
        /// Why some records do not come, or empty.
        std::string trouble{};
    };

    SourceSession() = default;
    SourceSession(const SourceSession&) = delete;
    SourceSession& operator=(const SourceSession&) = delete;
    virtual ~SourceSession() = default;

    /// Keeps the session's place in its group. Called after `SourceContext::wake`, and at least once a second, also
    /// while nothing is fetched. True if the session waits for `resume`.
    virtual bool poll() = 0;

    /// Goes on from what the store has. A partition whose last move is not there goes back to its stored bookmark.
    virtual void resume(const Bookmarks& stored) = 0;

    /// The records that have come. Either `confirm` or `resume` follows before the next fetch, unless nothing has.
    virtual Fetched fetch(const Budget& budget) = 0;

    /// The store has all of the last fetch.
    virtual void confirm() = 0;

    [[nodiscard]] virtual State state() const = 0;
};

struct SourceContext {
    /// Patterns, in which `*` is any run of characters.
    std::vector<std::string> topics{};
    std::string group{};
    /// Where a partition starts that neither the store nor the group has a place for. If absent, at its oldest record.
    std::optional<Timestamp> since{};
    /// Asks for a `poll`. Safe from any thread, for as long as the session lives.
    std::function<void()> wake{};
    /// Reports records that were gone before they could be copied. Call it only inside a call to the session.
    std::function<void(const std::string&)> report_gap{};
    /// Outlives the session.
    Logger* logger = nullptr;
};

/// Where records come from, such as a Kafka cluster. See `Outbox::add_source`.
class Source {
public:
    Source() = default;
    Source(const Source&) = delete;
    Source& operator=(const Source&) = delete;
    virtual ~Source() = default;

    /// Does not wait for the server: an outage shows in the session's state. May be called from several threads.
    virtual std::unique_ptr<SourceSession> open(const SourceContext& context) = 0;
};

}  // namespace outbox
