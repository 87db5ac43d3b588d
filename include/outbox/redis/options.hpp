#pragma once

#include <outbox/base/credentials.hpp>
#include <outbox/base/time.hpp>

#include <cstddef>
#include <string>
#include <vector>

namespace outbox {

/// For `rediss://`. The server's certificate and host name are always verified.
struct RedisTls {
    /// If empty, the system's authorities.
    std::string ca_file{};
    /// For servers that ask for a client certificate.
    std::string certificate_file{};
    std::string key_file{};
    /// The name to expect, where it is not the host connected to, as with Cluster nodes known by address.
    std::string server_name{};
};

/// How to reach Redis 7 or later, or Valkey. A Cluster is recognised by itself.
struct RedisOptions {
    /// `redis[s]://[[user]:password@]host[:port][,host[:port]...][/database]`. Several hosts are seeds: the
    /// nodes of a Cluster, the Sentinels, or a primary and its replicas.
    std::string url{};
    /// Starts every key. Unless it holds a hash tag of its own, it becomes one: `{outbox}:log`.
    std::string prefix = "outbox";
    /// Overrides the user and password of `url`.
    CredentialProvider credentials{};
    /// If set, the hosts of `url` are Sentinels, and this names the primary that they watch.
    std::string sentinel_primary{};
    /// For the Sentinels themselves, if they ask for a password.
    CredentialProvider sentinel_credentials{};
    RedisTls tls{};
    /// How often an idle relay reads while notifications are not getting through.
    Duration fallback_poll = std::chrono::milliseconds{50};
    /// The most connections for reading and writing. A backend's heartbeat and listener each have one more.
    std::size_t pool_size = 4;
    Duration connect_timeout = std::chrono::seconds{2};
    /// How long a server may stay silent, and how long a call keeps trying through a failover or a slot's move.
    Duration timeout = std::chrono::seconds{5};
};

}  // namespace outbox
