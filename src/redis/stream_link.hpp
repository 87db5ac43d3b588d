#pragma once

#include "stream_backlog.hpp"
#include "stream_group.hpp"
#include "stream_tally.hpp"

#include <memory>
#include <string>
#include <vector>

namespace outbox::redis {

/// One reader's connection. It collects what has become of entries, and tells Redis ahead of the next commands.
class StreamLink {
public:
    /// The references outlive the link.
    StreamLink(StreamGroup& group, const std::vector<std::string>& streams, StreamTally& tally)
        : group_{group}, streams_{streams}, tally_{tally} {}

    void acknowledge(const StreamPlace& place) { acknowledged_[place.stream].push_back(place.id.text()); }

    /// The count is kept in Redis, for whoever claims the entry next.
    void set_attempts(const StreamPlace& place, int attempts) { failed_.push_back({place, attempts}); }

    void add_poison(const StreamPlace& place, int attempts, std::string reason) {
        poison_.push_back({.place = place, .attempts = attempts, .reason = std::move(reason)});
    }

    /// As of the last exchange or claim.
    [[nodiscard]] bool has_poison(std::size_t stream) const { return has_poison_[stream]; }
    void set_has_poison(std::size_t stream, bool has) { has_poison_[stream] = has; }

    /// Tells Redis all of the above, and runs `commands` in the same round trip as the acknowledgements.
    /// Throws `StoreError`, and then keeps what it has yet to tell. That is `RepliesTooLarge` past `most_bytes`.
    std::vector<Reply> exchange(std::vector<RedisWords> commands, const std::stop_token& stop,
                                std::size_t most_bytes = SIZE_MAX);

    void disconnect() { connection_.reset(); }

private:
    struct Failure {
        StreamPlace place;
        int attempts = 0;
        std::string reason{};
    };

    void store_failures(const std::stop_token& stop);

    StreamGroup& group_;
    const std::vector<std::string>& streams_;
    StreamTally& tally_;
    std::unique_ptr<Connection> connection_;
    /// These two have an item for each stream.
    std::vector<RedisWords> acknowledged_ = std::vector<RedisWords>(streams_.size());
    std::vector<bool> has_poison_ = std::vector<bool>(streams_.size());
    std::vector<Failure> failed_;
    std::vector<Failure> poison_;
};

}  // namespace outbox::redis
