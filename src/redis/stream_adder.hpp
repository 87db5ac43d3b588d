#pragma once

// Adding entries to one stream, with a fence or without.

#include "connection.hpp"
#include "memory_allowance.hpp"
#include "scripts.hpp"

#include <outbox/redis/stream_fields.hpp>
#include <outbox/spi/logger.hpp>
#include <outbox/spi/reader.hpp>

#include <functional>

namespace outbox::redis {

/// Entries on their way to one stream.
struct StreamBatch {
    StreamBatch(std::string name, std::span<const Entry* const> entries, const StreamFields& fields);

    std::string stream;
    /// An `XADD` for each, between `MULTI` and `EXEC`.
    std::vector<RedisWords> transaction;
};

/// Redis's reason, if it refused for one that concerns only this stream. Other failures throw `StoreError`.
using Refusal = std::optional<std::string>;

/// Whatever refuses one entry refuses them all, so none gets ahead of a failure.
Refusal add_unfenced(Connection& connection, const StreamBatch& batch, const std::stop_token& stop);

/// They must outlive the connections that run them.
struct FenceScripts {
    struct Script {
        explicit Script(std::string_view body) : plain{writer_script(body)}, past_limit{draining_script(body)} {}

        /// A full Redis refuses it before it starts.
        std::string plain;
        std::string past_limit;
    };

    Script token{lua::stream_token};
    Script add{lua::stream_add};
    std::string rights = writer_script(lua::stream_rights);
};

/// Whether the user may fence that stream. Changes nothing.
Refusal examine_fencing(Connection& connection, const FenceScripts& scripts, const std::string& stream,
                        const std::stop_token& stop);

/// Adds entries for one session of a reader, so that no late request of an earlier session, or of this one, can
/// land behind them. For one thread at a time.
class FencedAdder {
public:
    /// `logger` may be null.
    FencedAdder(const FenceScripts& scripts, ReaderId reader, std::function<bool()> holds_lease,
                Timeline store_timeline, Logger* logger)
        : scripts_{scripts},
          reader_{std::to_string(reader)},
          holds_lease_{std::move(holds_lease)},
          allowance_{store_timeline},
          logger_{logger} {}

    /// As `add_unfenced`. Throws `StoreError` once the lease is gone. If the user may not fence, it adds with no
    /// fence, and logs the missing rights.
    Refusal add(Connection& connection, const StreamBatch& batch, const std::stop_token& stop);

private:
    void check_lease() const;
    /// These two return an error as a reply.
    Reply add_fenced(Connection& connection, const StreamBatch& batch, const std::stop_token& stop);
    Reply run(Connection& connection, const FenceScripts::Script& script, std::span<const std::string> keys,
              const std::function<RedisWords()>& arguments, const std::stop_token& stop);
    /// These two return nothing if the token is not the latest.
    std::optional<Reply> add_by_script(Connection& connection, const StreamBatch& batch, const std::string& key,
                                       const std::string& token, const std::stop_token& stop);
    std::optional<Reply> add_watching(Connection& connection, const StreamBatch& batch, const std::string& key,
                                      const std::string& token, const std::stop_token& stop) const;

    const FenceScripts& scripts_;
    std::string reader_;
    std::function<bool()> holds_lease_;
    MemoryAllowance allowance_;
    Logger* logger_;
    /// For streams that the user may not fence, when to try again.
    std::map<std::string, Cutoff> unfenced_until_;
    /// By the key of their fences. Only those under which every request has been answered.
    std::map<std::string, std::string> tokens_;
};

}  // namespace outbox::redis
