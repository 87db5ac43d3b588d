#include "faults.hpp"

#include "backlog.hpp"

#include <outbox/admin/dead_letters.hpp>

#include <map>

namespace chaos {
namespace {

using std::chrono::system_clock;

void linger_until(const Turn& turn, steady_clock::time_point end) {
    while (steady_clock::now() < end && !turn.time_up.stop_requested()) std::this_thread::sleep_for(50ms);
}

/// Mostly for less than the relays' timeouts, and now and then for more.
void linger(Turn& turn, steady_clock::duration at_least = {}) {
    const auto most = turn.random() % 6 == 0 ? 30'000U : 6000U;
    linger_until(turn, steady_clock::now() + at_least + (1ms * (turn.random() % most)));
}

/// Builds the list of faults. They refer to the stage, and not to this.
class FaultList {
public:
    explicit FaultList(Stage& stage) : stage_{stage} {}

    void add(const std::string& name, const std::set<std::string>& targets, const std::function<void(Turn&)>& run,
             std::size_t frequency = 1) {
        names.push_back(name);
        const auto& only = stage_.settings.only;
        const auto named = [&](const std::string& part) { return name.find(part) != std::string::npos; };
        if (!only.empty() && std::ranges::none_of(only, named)) return;
        const auto run_and_recover = [targets, run, all = services()](Turn& turn) {
            run(turn);
            for (const auto& item : all) {
                if (!targets.contains(item.first)) continue;
                await("the recovery of the " + item.first,
                      [&] { return turn.time_up.stop_requested() || item.second->recovered(); });
            }
        };
        faults.insert(faults.end(), frequency, {.name = name, .targets = targets, .run = run_and_recover});
    }

    /// By the name of the target.
    [[nodiscard]] std::map<std::string, Service*> services() const {
        return {{"store", &stage_.store()}, {"kafka", &stage_.kafka}, {"stream", &stage_.stream}};
    }

    std::vector<Fault> faults;
    /// Also of those that were left out.
    std::vector<std::string> names;

private:
    Stage& stage_;
};

/// Signals the owner of the route that sends to `target`, or with any other target of either route.
std::size_t signal_owner(Stage& stage, Turn& turn, int signal, const std::string& target = "") {
    const bool stream = target == "stream" || (target != "kafka" && turn.random() % 3 == 0);
    const std::string route = stream ? "stream" : "kafka";
    const auto owner = stage.instances.owner(route);
    stage.report.note(cat("    signal ", signal, " to instance ", owner, ", which has the route ", route));
    stage.instances.signal(owner, signal);
    return owner;
}

void add_instance_faults(FaultList& list, Stage& stage) {
    for (const auto& [name, number] : {std::pair{"kill", SIGKILL}, {"stop", SIGTERM}, {"freeze", SIGSTOP}}) {
        const auto run = [&stage, signal = number](Turn& turn) {
            const auto owner = signal_owner(stage, turn, signal);
            linger(turn);
            stage.instances.signal(owner, SIGCONT);
        };
        list.add(cat("relay-", name), {"relays"}, run, 3);
    }
    list.add("rolling-deploy", {"relays", "keeper"}, [&stage](Turn& turn) {
        for (std::size_t i = 0; i < Instances::count && !turn.time_up.stop_requested(); ++i) {
            const auto since = steady_clock::now();
            stage.instances.signal(i, SIGTERM);
            wait_for([&] { return turn.time_up.stop_requested() || stage.instances.started(i, since); }, 20s);
        }
    });
    list.add("longest-retention-away", {"keeper"}, [&stage](Turn& turn) {
        stage.instances.want(Instances::keeper, false);
        stage.instances.signal(Instances::keeper, SIGKILL);
        linger(turn, 10s);
        stage.instances.want(Instances::keeper, true);
    });
}

/// The requests on the present connections arrive late. Meanwhile the owner gets `signal`, unless that is 0.
void deliver_late(Stage& stage, Turn& turn, const std::string& target, Service& service, int signal) {
    // Left to chance, the few requests that a Kafka connection has under way would seldom be for the compacted topic.
    if (target == "kafka") stage.kafka.intercept(KafkaCluster::Request::compacted_records, 5s);
    const auto nodes = service.nodes();
    for (const auto& node : nodes) node.proxy->hold();
    // Long enough for a request to be under way, and then for a successor to send newer ones.
    linger_until(turn, steady_clock::now() + 500ms);
    const auto owner = signal == 0 ? std::nullopt : std::optional{signal_owner(stage, turn, signal, target)};
    linger(turn, 7s);
    for (const auto& node : nodes) {
        stage.report.note(cat("    releasing ", node.proxy->held(), " bytes"));
        node.proxy->release();
    }
    if (owner) stage.instances.signal(*owner, SIGCONT);
}

void add_server_faults(FaultList& list, Stage& stage, const std::string& target, Service& service) {
    using Action = std::function<void(const Node&)>;
    const auto add = [&](const char* name, const Action& cause, const Action& heal) {
        list.add(cat(target, "-", name), {target}, [&stage, &service, cause, heal](Turn& turn) {
            const auto nodes = service.nodes();
            const auto& node = nodes[turn.random() % nodes.size()];
            if (nodes.size() > 1) stage.report.note("    on broker " + node.part);
            cause(node);
            linger(turn);
            heal(node);
        });
    };
    const auto tell = [](const char* verb) { return [verb](const Node& node) { node.tell(verb); }; };
    const auto black_hole = [](bool on) { return [on](const Node& node) { node.proxy->black_hole(on); }; };
    add("kill", tell("kill"), tell("start"));
    add("restart", tell("stop"), tell("start"));
    add("freeze", tell("freeze"), tell("thaw"));
    add("cut", [](const Node& node) { node.proxy->cut(); }, [](const Node&) {});
    add("black-hole", black_hole(true), black_hole(false));
    for (const auto& [name, number] : {std::pair{"late", 0}, {"late-deploy", SIGTERM}, {"late-freeze", SIGSTOP}}) {
        const auto run = [&stage, &service, target, signal = number](Turn& turn) {
            deliver_late(stage, turn, target, service, signal);
        };
        list.add(cat(target, "-", name), {target, number == 0 ? target : "relays"}, run);
    }
}

/// The end of one transaction reaches the broker during a later one, where it must end nothing.
void end_transactions_late(Stage& stage, Turn& turn) {
    int count = 0;
    for (; count < 10 && !turn.time_up.stop_requested(); ++count) {
        if (!stage.kafka.intercept(KafkaCluster::Request::end_of_transaction, 5s)) break;
        std::this_thread::sleep_for(200ms + (1ms * (turn.random() % 1000)));
        for (const auto& node : stage.kafka.nodes()) node.proxy->release();
    }
    stage.report.note(cat("    ", count, " came late"));
}

void add_switchovers(FaultList& list, Stage& stage) {
    const auto there_and_back = [&stage](Pair& pair) {
        return [&stage, &pair](Turn& turn) {
            pair.switch_over();
            linger(turn);
            await("the old primary to follow", [&] { return turn.time_up.stop_requested() || pair.recovered(); });
            if (turn.time_up.stop_requested()) return;
            stage.report.note("    switching back");
            pair.switch_over();
        };
    };
    list.add("store-switchover", {"store"}, there_and_back(stage.store()));
    list.add("stream-switchover", {"stream"}, there_and_back(stage.stream));
    list.add("sentinel-kill", {"store", "stream"}, [&stage](Turn& turn) {
        auto& sentinel = (stage.redis && turn.random() % 2 == 0 ? *stage.redis : stage.stream).sentinel();
        sentinel.crash();
        linger(turn);
        sentinel.start();
    });
}

/// Writes a message on a key of its own, and reports it if it is not delivered within `limit`. A restart of a relay or
/// a replay would end such a stall, so the check at the end of the run cannot see it.
void expect_delivery(Stage& stage, std::size_t topic, steady_clock::duration limit, const std::string& when) {
    const Account account = 2000 + topic;
    insist("a write", [&] { stage.books->connect(stage.journal)({.accounts = {account}}); });
    const auto written = system_clock::now();
    const auto delivered = [&] {
        std::this_thread::sleep_for(500ms);
        return std::ranges::count(backlog(*stage.books->backend(), false), cat(account), &Undelivered::key) == 0;
    };
    if (const auto reason = wait_for(delivered, limit); !reason.empty()) {
        stage.report.add(Violation::stuck,
                         cat("a message for ", topics.at(topic).name, ", written at ", time_text(written), " ", when,
                             ", was not delivered in ", limit / 1s, " s: ", reason));
    }
}

void write_oversized(Stage& stage, std::size_t topic) {
    Posting burst{.oversized = true};
    for (Account i = 0; i < 200; ++i) burst.accounts.push_back(1000 + (i * topics.size()) + topic);
    insist("a burst", [&] { stage.books->connect(stage.journal)(burst); });
}

void replay_dead(Stage& stage, Turn& turn, std::size_t topic) {
    if (turn.time_up.stop_requested()) return;
    const std::string name = topics.at(topic).name;
    stage.kafka.raise_size_limit(name, true);
    // The store may be down. What stays dead is replayed another time.
    wait_for([&] { return outbox::DeadLetters{stage.books->backend()}.replay({.topic = name}), true; }, 0s);
    linger(turn);
    stage.kafka.raise_size_limit(name, false);
}

void add_topic_faults(FaultList& list, Stage& stage) {
    for (std::size_t topic = 0; topic < kafka_topics; ++topic) {
        list.add(cat("replay-", topics.at(topic).name), {"kafka"},
                 [&stage, topic](Turn& turn) { replay_dead(stage, turn, topic); });
    }
    list.add("forbid-topic", {"kafka"}, [&stage](Turn& turn) {
        const std::string topic = topics.at(turn.random() % kafka_topics).name;
        stage.report.note("    on " + topic);
        stage.kafka.forbid(topic, true);
        linger(turn);
        stage.kafka.forbid(topic, false);
    });
    list.add("burst-amid-faults", {"kafka"}, [&stage](Turn& turn) {
        const auto topic = turn.random() % kafka_topics;
        write_oversized(stage, topic);
        linger(turn, 3s);
        replay_dead(stage, turn, topic);
    });
    // The limits are for a slow machine. They tell a stall from a delay, and measure nothing.
    list.add("burst-alone", {"kafka", "store", "relays"}, [&stage](Turn& turn) {
        const auto topic = turn.random() % kafka_topics;
        expect_delivery(stage, topic, 3min, "with every fault healed");
        if (turn.time_up.stop_requested()) return;
        write_oversized(stage, topic);
        expect_delivery(stage, topic, 1min, "after a burst of rejected records");
        replay_dead(stage, turn, topic);
    });
}

/// Redis may forget only what the replica did not have yet: no older write, and none that began after the crash.
void fail_over(Stage& stage, Turn& turn, const char* verb, bool lagging) {
    const auto since = system_clock::now();
    await("the replica to catch up", [&] { return stage.redis->recovered(); });
    const auto old = stage.redis->nodes().front();
    if (lagging) {
        // Replication stops. The clients time out, and connect again.
        old.proxy->hold();
        linger_until(turn, steady_clock::now() + 8s);
    }
    old.tell(verb);
    stage.journal.excuse(since);
    if (lagging) old.proxy->cut();
    old.proxy->release();
    stage.redis->switch_over();
    linger(turn);
    old.tell("thaw");
    old.tell("start");
}

/// Redis may forget only what it had still to send. Delivery must resume with no restart.
void wipe(Stage& stage, Turn& turn, bool flush, bool frozen_owner) {
    auto& store = *stage.books->backend();
    const auto owner = frozen_owner ? std::optional{signal_owner(stage, turn, SIGSTOP)} : std::nullopt;
    stage.purge_watch.suspend(true);
    WallTime since;
    std::vector<LineNumber> undelivered;
    insist("a list of what the store has", [&] {
        since = system_clock::now();
        stage.journal.found_in_books(stage.books->lines());
        undelivered.clear();
        for (const auto& message : backlog(store, true)) undelivered.push_back(line_number(message.payload));
    });
    if (flush) {
        await("FLUSHALL", [&] { return stage.redis->command({"FLUSHALL"}) == "OK"; });
    } else {
        stage.redis->lose_disk();
    }
    stage.journal.excuse(since, undelivered);
    stage.report.note(cat("    wiped, with ", undelivered.size(), " messages undelivered"));
    stage.redis->nodes().front().tell("start");
    if (owner) {
        linger(turn, 5s);
        stage.instances.signal(*owner, SIGCONT);
    }
    expect_delivery(stage, stream_topic, 1min, "after a wipe");
    // If the keeper does not store its retention again, the watch will show it.
    const auto kept_again = [&] { return store.read_catalog({}).retentions.log == Instances::longest_retention; };
    wait_for([&] { return turn.time_up.stop_requested() || kept_again(); }, 30s);
    stage.purge_watch.suspend(turn.time_up.stop_requested());
}

void add_redis_losses(FaultList& list, Stage& stage) {
    const std::set<std::string> targets{"store", "stream", "relays", "keeper"};
    list.add("wipe-flush", targets, [&stage](Turn& turn) { wipe(stage, turn, true, false); });
    list.add("wipe-disk", targets, [&stage](Turn& turn) { wipe(stage, turn, false, false); });
    list.add("wipe-frozen-owner", targets, [&stage](Turn& turn) { wipe(stage, turn, turn.random() % 2 == 0, true); });
    // Exactly-once may repeat messages when the store goes back in time.
    if (stage.settings.exactly_once) return;
    list.add("failover-kill", {"store"}, [&stage](Turn& turn) { fail_over(stage, turn, "kill", false); });
    list.add("failover-lagging", {"store"}, [&stage](Turn& turn) { fail_over(stage, turn, "kill", true); });
    list.add("failover-freeze", {"store"}, [&stage](Turn& turn) { fail_over(stage, turn, "freeze", false); });
}

}  // namespace

std::vector<Fault> faults(Stage& stage) {
    FaultList list{stage};
    add_instance_faults(list, stage);
    for (const auto& [target, service] : list.services()) add_server_faults(list, stage, target, *service);
    list.add("kafka-late-commits", {"kafka"}, [&stage](Turn& turn) { end_transactions_late(stage, turn); });
    add_switchovers(list, stage);
    add_topic_faults(list, stage);
    if (stage.redis) add_redis_losses(list, stage);
    if (list.faults.empty())
        throw std::runtime_error{"--only matches no fault. Choose from: " + outbox::util::join(list.names, ", ")};
    return std::move(list.faults);
}

}  // namespace chaos
