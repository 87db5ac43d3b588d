#pragma once

// The servers of a run. All are its own, on loopback, and the relays reach each through a proxy.

#include "support/kafka.hpp"
#include "support/proxy.hpp"
#include "support/server.hpp"

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace chaos {

/// One server process, and the proxy in front of it.
struct Node {
    support::Server* server = nullptr;
    /// Its folder within a cluster's.
    std::string part{};
    support::Proxy* proxy = nullptr;

    void tell(const std::string& verb) const { server->tell(verb, part); }
};

/// A store or a destination. One fault at a time may use it.
class Service {
public:
    Service() = default;
    Service(const Service&) = delete;
    Service& operator=(const Service&) = delete;
    virtual ~Service() = default;

    /// Those that clients talk to now.
    virtual std::vector<Node> nodes() = 0;
    /// Whether it can take another fault without losing data. It may throw if not.
    virtual bool recovered() = 0;
};

class KafkaCluster final : public Service {
public:
    static constexpr int partitions = 6;

    enum class Request : std::uint8_t {
        none,
        /// Its client stays connected, and so waits for an answer.
        compacted_records,
        /// Its client is cut off, and so repeats it on a new connection.
        end_of_transaction,
    };

    /// With the run's topics.
    explicit KafkaCluster(int brokers);

    std::vector<Node> nodes() override;
    bool recovered() override;

    void raise_size_limit(const std::string& topic, bool raised);
    void forbid(const std::string& topic, bool forbidden);

    /// A proxy holds the next such request until it is released. False if none came within `limit`.
    bool intercept(Request request, std::chrono::seconds limit);

    /// The brokers, directly or through the proxies.
    [[nodiscard]] std::string addresses(bool proxied) const;
    [[nodiscard]] const std::filesystem::path& folder() const { return cluster_.folder(); }

private:
    bool tap(std::size_t proxy, std::string_view piece);

    support::Server cluster_;
    std::atomic<Request> wanted_ = Request::none;
    std::deque<support::Proxy> proxies_;
    std::unique_ptr<support::KafkaAdmin> admin_;
};

/// A primary and an asynchronous replica.
class Pair : public Service {
public:
    std::vector<Node> nodes() final { return {{.server = &primary().server, .proxy = &primary().proxy}}; }
    /// Swaps the roles as an operator would, so that nothing acknowledged may be lost.
    virtual void switch_over() = 0;

protected:
    struct Member {
        /// `arguments` is given the proxy's port.
        Member(const std::string& kind, const std::function<std::vector<std::string>(int)>& arguments)
            : server{kind, arguments(proxy.port())} {
            proxy.retarget(server.port());
        }

        support::Proxy proxy{0};
        support::Server server;
    };

    Member& primary() { return members.at(swapped ? 1 : 0); }
    Member& replica() { return members.at(swapped ? 0 : 1); }

    std::deque<Member> members;
    std::atomic<bool> swapped = false;
};

class PostgresPair final : public Pair {
public:
    PostgresPair();

    bool recovered() override;
    void switch_over() override;

    /// With both hosts, directly or through the proxies.
    [[nodiscard]] std::string url(bool proxied) const;
};

/// Sentinel knows each server by its proxy, so replication and every client pass through those. It fails over only
/// when it is told to: on a slow machine it would do so at random, and Redis would forget writes with no fault to
/// blame.
class SentinelPair final : public Pair {
public:
    SentinelPair();

    /// Everything that the primary had at the call is then on the replica.
    bool recovered() override;
    /// Also for a primary that is down. Sentinel makes the old one a replica some seconds after it answers again.
    void switch_over() override;

    /// Sent to the primary, past its proxy.
    std::string command(const std::vector<std::string>& words);
    /// Kills the primary and deletes its data.
    void lose_disk();

    [[nodiscard]] std::string url() const;
    [[nodiscard]] support::Server& sentinel() { return *sentinel_; }

private:
    std::unique_ptr<support::Server> sentinel_;
};

}  // namespace chaos
