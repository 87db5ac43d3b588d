#include "services.hpp"

#include "books.hpp"
#include "patience.hpp"
#include "support/postgres.hpp"
#include "support/redis.hpp"

#include <fstream>

namespace chaos {
namespace {

using Words = std::vector<std::string>;
using support::loopback;

std::string sql(const support::Server& server, const std::string& statement) {
    return support::Sql{support::postgres_url(server.port()), ""}(statement);
}

std::string redis(const support::Server& server, const Words& words) {
    return support::RedisSession{server.port()}(words);
}

bool has(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }

}  // namespace

KafkaCluster::KafkaCluster(int brokers) : cluster_{"kafka", {std::to_string(brokers)}} {
    for (int id = 1; id <= brokers; ++id) {
        proxies_.emplace_back(cluster_.port(cat(id, "/inner_port")), cluster_.port(cat(id, "/proxy_port")),
                              [this, proxy = proxies_.size()](std::string_view piece) { return tap(proxy, piece); });
    }
    admin_ = std::make_unique<support::KafkaAdmin>(addresses(false));
    for (const auto& topic : std::span{topics}.first(kafka_topics)) {
        // The checker needs every record, and reports when each one landed.
        const support::KafkaSettings settings{{"cleanup.policy", topic.fenced ? "compact" : "delete"},
                                              {"min.compaction.lag.ms", "86400000"},
                                              {"message.timestamp.type", "LogAppendTime"},
                                              {"max.message.bytes", std::to_string(size_limit)}};
        insist("a new topic", [&] { admin_->create_topic(settings, partitions, topic.name); });
    }
}

std::vector<Node> KafkaCluster::nodes() {
    std::vector<Node> all;
    all.reserve(proxies_.size());
    for (auto& proxy : proxies_) all.push_back({.server = &cluster_, .part = cat(all.size() + 1), .proxy = &proxy});
    return all;
}

bool KafkaCluster::recovered() { return admin_->partitions(topics.front().name) == partitions; }

void KafkaCluster::raise_size_limit(const std::string& topic, bool raised) {
    insist("a change of the size limit",
           [&] { admin_->configure(topic, "max.message.bytes", std::to_string(raised ? 1'048'588 : size_limit)); });
}

void KafkaCluster::forbid(const std::string& topic, bool forbidden) {
    insist("a change of the ACLs", [&] { admin_->forbid(topic, RD_KAFKA_ACL_OPERATION_WRITE, forbidden); });
}

bool KafkaCluster::intercept(Request request, std::chrono::seconds limit) {
    wanted_ = request;
    wait_for([this] { return wanted_ == Request::none; }, limit);
    return wanted_.exchange(Request::none) == Request::none;
}

bool KafkaCluster::tap(std::size_t proxy, std::string_view piece) {
    auto wanted = wanted_.load();
    if (wanted == Request::none || piece.size() < 6) return false;
    // A request starts with four bytes of length and two of its kind: 0 is Produce, and 26 is EndTxn.
    const bool ends = wanted == Request::end_of_transaction;
    const bool matches = piece[4] == 0 && piece[5] == (ends ? 26 : 0) &&
                         (ends || piece.find(topics[compacted_topic].name) != std::string_view::npos);
    if (!matches || !wanted_.compare_exchange_strong(wanted, Request::none)) return false;
    if (!ends) proxies_[proxy].hold();
    return ends;
}

std::string KafkaCluster::addresses(bool proxied) const {
    Words all;
    for (const auto& proxy : proxies_)
        all.push_back(loopback(proxied ? proxy.port() : cluster_.port(cat(all.size() + 1, "/port"))));
    return outbox::util::join(all, ",");
}

PostgresPair::PostgresPair() {
    const auto& first = members.emplace_back("postgres", [](int) { return Words{}; }).server;
    for (const auto* setting : {"wal_keep_size = '1GB'", "wal_retrieve_retry_interval = '500ms'"})
        sql(first, cat("ALTER SYSTEM SET ", setting));
    sql(first, "SELECT pg_reload_conf()");
    members.emplace_back("standby", [&](int) { return Words{first.folder()}; });
}

bool PostgresPair::recovered() {
    return sql(primary().server, "SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'") == "1";
}

void PostgresPair::switch_over() {
    auto& old = primary().server;
    sql(old,
        cat("ALTER SYSTEM SET primary_conninfo = 'host=127.0.0.1 user=postgres port=", replica().server.port(), "'"));
    // A clean stop waits until the standby has all of the WAL.
    old.stop();
    await("the standby's promotion", [&] {
        return sql(replica().server, "SELECT CASE WHEN pg_is_in_recovery() THEN pg_promote() ELSE true END") == "t";
    });
    swapped = !swapped;
    std::ofstream{old.folder() / "data/standby.signal"}.close();
    old.start();
}

std::string PostgresPair::url(bool proxied) const {
    Words hosts;
    for (const auto& member : members) hosts.push_back(loopback(proxied ? member.proxy.port() : member.server.port()));
    return cat("postgresql://postgres@", outbox::util::join(hosts, ","), "/postgres?target_session_attrs=read-write");
}

SentinelPair::SentinelPair() {
    const auto settings = [this](int proxy_port) {
        Words lines{"appendfsync always", cat("replica-announce-port ", proxy_port)};
        if (!members.empty()) lines.push_back(cat("replicaof 127.0.0.1 ", members.front().proxy.port()));
        return lines;
    };
    members.emplace_back("redis", settings);
    members.emplace_back("redis", settings);
    // Sentinel looks for replicas as it starts, and then only every 10 s.
    await("the Redis replica", [this] { return recovered(); });
    sentinel_ = std::make_unique<support::Server>("sentinel", Words{cat(primary().proxy.port()), "3600000"});
}

bool SentinelPair::recovered() {
    if (!has(redis(replica().server, {"INFO", "replication"}), "master_link_status:up")) return false;
    // After a full copy, a server's own file is out of date until it has been rewritten.
    for (const auto& member : members) {
        const auto info = redis(member.server, {"INFO", "persistence"});
        if (!has(info, "aof_rewrite_in_progress:0") || !has(info, "aof_rewrite_scheduled:0")) return false;
    }
    return support::RedisSession{primary().server.port()}.pipeline({{"INCR", "mark"}, {"WAIT", "1", "2000"}}).back() ==
           "1";
}

void SentinelPair::switch_over() {
    await("Sentinel to start a failover", [this] {
        const auto answer = redis(*sentinel_, {"SENTINEL", "FAILOVER", "primary"});
        return answer == "OK" ? true : throw std::runtime_error{answer};
    });
    await("Sentinel to name the new primary", [this] {
        return redis(*sentinel_, {"SENTINEL", "GET-MASTER-ADDR-BY-NAME", "primary"}) ==
               cat("127.0.0.1 ", replica().proxy.port());
    });
    swapped = !swapped;
}

std::string SentinelPair::command(const Words& words) { return redis(primary().server, words); }

void SentinelPair::lose_disk() {
    auto& server = primary().server;
    server.crash();
    for (const auto* name : {"appendonlydir", "dump.rdb"}) std::filesystem::remove_all(server.folder() / name);
}

std::string SentinelPair::url() const { return support::redis_url(sentinel_->port()); }

}  // namespace chaos
