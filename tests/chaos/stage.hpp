#pragma once

#include "books.hpp"
#include "support/kafka.hpp"
#include "support/proxy.hpp"
#include "support/server.hpp"

#include <outbox/detail/text.hpp>

#include <array>
#include <csignal>
#include <deque>
#include <functional>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

namespace chaos {

struct Settings {
    double minutes = 1;
    unsigned seed = 1;
    int brokers = 3;
    bool exactly_once = false;
    std::string backend = "postgres";
};

/// Something that can go wrong, and what puts it right.
struct Fault {
    /// Faults on one target do not overlap.
    std::string target;
    std::string name;
    std::function<void()> cause;
    std::function<void()> heal;
};

/// The servers, the proxies in front of them and three relay processes, all of its own and on loopback.
class Stage {
public:
    explicit Stage(const Settings& settings)
        : settings_{settings},
          store_{settings.backend, settings.backend == "redis" ? std::vector<std::string>{"appendfsync always"}
                                                               : std::vector<std::string>{}},
          kafka_{"kafka", {std::to_string(settings.brokers)}} {
        std::vector<std::string> direct;
        std::vector<std::string> proxied;
        for (int id = 1; id <= settings.brokers; ++id) {
            const auto port = [&](const char* name) { return kafka_.port(std::to_string(id) + '/' + name); };
            broker_proxies_.emplace_back(port("inner_port"), port("proxy_port"));
            direct.push_back(support::loopback(port("port")));
            proxied.push_back(support::loopback(port("proxy_port")));
        }
        brokers = outbox::detail::join(direct, ",");
        admin_ = std::make_unique<support::KafkaAdmin>(brokers);
        for (const auto& topic : topics) admin_->create_topic({{"max.message.bytes", "200000"}}, 12, topic);
        books = (settings.backend == "redis" ? redis_books : postgres_books)(store_.port());
        environment_ = books->environment(store_proxy_.port());
        environment_["OUTBOX_KAFKA_BROKERS"] = outbox::detail::join(proxied, ",");
        revive();
    }

    /// Starts the relays that are not running, as a supervisor would. Throws if one has crashed by itself.
    void revive() {
        for (auto& relay : relays_) {
            if (relay && relay->running()) continue;
            if (relay && relay->wait() > 1 && relay->wait() != 128 + SIGKILL && relay->wait() != 128 + SIGTERM) {
                throw std::runtime_error{
                    outbox::detail::cat("a relay crashed with status ", relay->wait(), ": ", relay->output())};
            }
            std::vector<std::string> command{"outboxctl", "relay"};
            if (settings_.exactly_once) command.emplace_back("--exactly-once");
            relay = std::make_unique<support::Process>(command, environment_);
        }
    }

    void raise_size_limit(bool raised) {
        for (const auto& topic : topics) admin_->configure(topic, "max.message.bytes", raised ? "1048588" : "200000");
    }

    void print_logs() const {
        for (const auto& relay : relays_) std::cout << "--- a relay's log\n" << relay->output();
    }

    std::vector<Fault> faults() {
        std::vector<Fault> all;
        // Most faults go to whichever relay has the route.
        for (const auto& [name, number] : {std::pair{"kill -9", SIGKILL}, {"SIGTERM", SIGTERM}, {"SIGSTOP", SIGSTOP}}) {
            const auto thaw = [this] { std::ranges::for_each(relays_, [](auto& relay) { relay->signal(SIGCONT); }); };
            all.insert(all.end(), 3, {"relay", name, [this, signal = number] { latest_owner().signal(signal); }, thaw});
        }
        add_server_faults(all, "store", store_, "", store_proxy_);
        for (std::size_t i = 0; i < broker_proxies_.size(); ++i) {
            add_server_faults(all, "kafka", kafka_, std::to_string(i + 1), broker_proxies_[i]);
        }
        const auto forbid = [this](bool on) {
            return [=, this] { admin_->forbid(topics[0], RD_KAFKA_ACL_OPERATION_WRITE, on); };
        };
        all.push_back({"kafka", "forbid a topic", forbid(true), forbid(false)});
        const auto replay = [this] {
            raise_size_limit(true);
            support::best_effort([this] { books->replay_dead(); });
        };
        all.insert(all.end(), 2,
                   {"kafka", "raise the size limit and replay", replay, [this] { raise_size_limit(false); }});
        return all;
    }

    const std::array<std::string, 2> topics{topic_of(0), topic_of(1)};
    std::string brokers;
    std::unique_ptr<Books> books;

private:
    static void add_server_faults(std::vector<Fault>& all, const std::string& target, support::Server& server,
                                  const std::string& part, support::Proxy& proxy) {
        const auto tell = [&server, part](const char* verb) {
            return [&server, part, verb] { server.tell(verb, part); };
        };
        const auto of = part.empty() ? "" : " broker " + part;
        all.push_back({target, "kill -9" + of, tell("kill"), tell("start")});
        all.push_back({target, "restart" + of, tell("stop"), tell("start")});
        all.push_back({target, "SIGSTOP" + of, tell("freeze"), tell("thaw")});
        all.push_back({target, "cut" + of, [&proxy] { proxy.cut(); }, [] {}});
        all.push_back(
            {target, "black-hole" + of, [&proxy] { proxy.black_hole(true); }, [&proxy] { proxy.black_hole(false); }});
    }

    /// Log lines start with the time, so the greatest such line is the latest.
    support::Process& latest_owner() {
        return **std::ranges::max_element(relays_, {}, [](const auto& relay) {
            const auto log = relay->output();
            const auto at = log.rfind("runs here");
            return at == std::string::npos ? "" : log.substr(log.rfind('\n', at) + 1, 30);
        });
    }

    Settings settings_;
    support::Server store_;
    support::Server kafka_;
    support::Proxy store_proxy_{store_.port()};
    std::deque<support::Proxy> broker_proxies_;
    std::unique_ptr<support::KafkaAdmin> admin_;
    support::Environment environment_;
    std::array<std::unique_ptr<support::Process>, 3> relays_;
};

}  // namespace chaos
