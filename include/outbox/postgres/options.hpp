#pragma once

#include <outbox/base/credentials.hpp>
#include <outbox/base/time.hpp>

#include <cstddef>
#include <string>

namespace outbox {

struct PostgresOptions {
    /// A libpq URL or keyword string. With several hosts, the one that takes writes is used.
    std::string url{};
    std::string schema = "outbox";
    /// Overrides the user and password of both URLs.
    CredentialProvider credentials{};
    /// If false, the start fails when the schema is missing or out of date.
    bool migrate = true;
    /// Whether an idle relay asks writers for a `NOTIFY`. If false, relays poll at `fallback_poll`.
    bool listen = true;
    /// A direct connection for `LISTEN`, where `url` goes through a pooler.
    std::string listen_url{};
    /// How often an idle relay reads while notifications are off or not getting through.
    Duration fallback_poll = std::chrono::milliseconds{50};
    /// The most connections for reading and writing. The heartbeat and the listener each have one more.
    std::size_t pool_size = 4;
    Duration connect_timeout = std::chrono::seconds{5};
    /// A connection is dropped when a statement runs, or the server stays silent, for this long.
    Duration timeout = std::chrono::seconds{10};
    /// Health names a transaction that has enqueued and then stayed open for this long.
    Duration long_transaction = std::chrono::seconds{30};
};

}  // namespace outbox
