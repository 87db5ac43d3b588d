#include "world.hpp"

#include "scenario.hpp"
#include "store.hpp"

#include <list>

namespace simulation {
namespace {

using namespace outbox;
using namespace std::chrono_literals;

constexpr int max_attempts = 2;

/// Guarantee 5: only the destination's own verdicts can kill a message.
struct Coroner final : Observer {
    explicit Coroner(History& all) : history{all} {}

    void on_dead(const Reader& reader, const Entry& entry, std::string_view /*reason*/) override {
        const auto index = index_of(entry.payload.value());
        history.expect(history.written[index].poison || history.routes.at(reader.route).charged[index] >= max_attempts,
                       "an outage cost attempts", index);
    }

    History& history;
};

class World final : Scenario {
public:
    World(std::uint64_t seed, bool verbose) : Scenario{seed} {
        options_.relay = {.batch_size = 1 + dice_.below(12), .in_flight_bytes = 2048U << dice_.below(5)};
        options_.breaker = {.window = 10, .minimum = 2, .stall_timeout = 3s, .open_time = 1s};
        options_.logger = default_logger();
        options_.logger->set_level(verbose ? spdlog::level::info : spdlog::level::off);
        options_.observer = std::make_shared<Coroner>(history_);
        options_.clock = clock_;
        history_.exactly_once = mode_ == 1;
        using enum Destination::Guard;
        constexpr std::array guards{none, patience, token, token, staging, staging};
        destination_.guard = dice_.pick(guards);
        history_.routes = {{"main", {""}}, {"late", {"a.1", INT64_MAX}}};
    }

    World(const World&) = delete;
    World& operator=(const World&) = delete;
    ~World() override { instances_.clear(); }

    std::string run() {
        for (int i = 0; i < 500; ++i) {
            act();
            reap();
        }
        calm_down();
        // Guarantee 6: with a topic down and poison about, everything else arrives.
        destination_.topic_down = "a.2";
        settle("one bad message or topic held others", [&](std::size_t index) { return !is_stuck(index); });
        destination_.topic_down.clear();
        destination_.poison_is_mended = true;
        settle("lost", [](std::size_t) { return true; });
        check_late_requests();
        if (destination_.guard == Destination::Guard::patience && mode_ == 0) check_stall();
        constexpr std::array scenes{&World::check_hand_over, &World::check_burst, &World::check_full_store,
                                    &World::check_wipe, &World::check_frozen_owner};
        std::invoke(dice_.pick(scenes), this);
        check_late_requests();
        check_store();
        check_stop();
        return history_.violation;
    }

private:
    struct Writer {
        int number;
        std::unique_ptr<MemoryBackend::Transaction> transaction;
    };

    [[nodiscard]] bool faulty() const override { return destination_.faulty; }

    void act() override {
        const auto roll = dice_.below(100);
        if (roll < 45) return step_someone();
        if (roll < 62) return destination_.progress();
        if (roll < 76) return clock_->advance(1ms * dice_.below(250));
        if (roll < 86) return enqueue();
        if (roll < 91) return end_a_transaction();
        if (roll < 93) return operate();
        if (roll < 95) return launch();
        if (roll < 97 && land_a_late_request()) return;
        disturb();
    }

    void disturb() {
        using enum Destination::Weather;
        constexpr std::array weathers{fine, fine, fine, fine, refusing, silent};
        destination_.weather = dice_.pick(weathers);
        destination_.topic_down = dice_.one_in(4) ? "a.2" : "";
        if (dice_.one_in(2)) destination_.hold_or_free_one();
        if (can_fill_) {
            constexpr std::array<std::optional<std::size_t>, 4> rooms{std::nullopt, 0, 0, 8000};
            store_->room_left = dice_.pick(rooms);
        }
        if (dice_.one_in(30)) store_->switch_over();
        if (history_.wipes == 0 && dice_.one_in(60)) wipe();
        if (dice_.one_in(40)) commit_burst(dice_.one_in(2) ? "a.1" : "b", 5, true);
        if (instances_.empty() || !dice_.one_in(4)) return;
        const auto instance = dice_.pick(instances_);
        if (dice_.one_in(2)) {
            instance->dead = true;
            return;
        }
        // A deploy starts the new instance first.
        if (dice_.one_in(2)) launch();
        instance->retire(clock_->now() + 1s);
    }

    void wipe() {
        while (!writers_.empty()) end_a_transaction();
        for (auto& one : history_.written) one.wiped = true;
        ++history_.wipes;
        store_->wipe();
        store_->promised_retention = {};
    }

    /// Later instances are later releases: they widen one route and add another.
    void launch() {
        if (instances_.size() >= 3 && destination_.faulty) return;
        auto options = options_;
        constexpr std::array<std::optional<Duration>, 6> retentions{std::nullopt, std::nullopt, 0s, 0s, 2s, 6s};
        options.purger.retention = dice_.pick(retentions);
        const auto instance = make_instance(*store_, options);
        const auto add_route = [&](const std::string& name, std::vector<std::string> topics, StartFrom start_from) {
            const auto publisher = std::make_shared<SimulatedPublisher>(destination_, history_, instance->dead,
                                                                        options_.relay.in_flight_bytes + 400);
            instance->routes.push_back({name,
                                        publisher,
                                        {.topics = std::move(topics),
                                         .start_from = start_from,
                                         .partitions = partitions_,
                                         .exactly_once = mode_ == 1 || (mode_ == 2 && dice_.one_in(2)),
                                         .max_attempts = max_attempts,
                                         .backoff = {.first = 200ms, .cap = 2s},
                                         .park_after_rejections = 2,
                                         .breaker = std::make_shared<CircuitBreaker>(options_.breaker)}});
        };
        const bool newer = !destination_.faulty || (!store_->read_catalog({}).readers.empty() && dice_.one_in(2));
        add_route("main", newer ? std::vector<std::string>{"a.*", "b"} : std::vector<std::string>{"a.*"},
                  StartFrom::oldest);
        if (newer) add_route("late", {"a.1"}, dice_.one_in(2) ? StartFrom::now : StartFrom::oldest);
        const int wipes = history_.wipes;
        try {
            instance->start();
        } catch (const StoreError&) {
            return;
        } catch (const ConfigError&) {
            // A newer release can be the first to register after a wipe, and then an older one is too narrow.
            return history_.expect(history_.wipes > 0, "a route was refused");
        }
        if (wipes == history_.wipes)
            store_->promised_retention = std::max(store_->promised_retention, options.purger.retention.value_or(0s));
        instances_.push_back(instance);
    }

    void reap() {
        std::erase_if(instances_, [](const auto& instance) { return instance->dead || instance->keeper.finished(); });
        if (instances_.empty()) launch();
    }

    void enqueue() {
        if (writers_.empty() || (writers_.size() < 4 && dice_.one_in(2))) {
            writers_.push_back({++transactions_, std::make_unique<MemoryBackend::Transaction>(*store_)});
        }
        constexpr std::array topics{"a.1", "a.1", "a.1", "a.2", "a.2", "b", "b", "unrouted"};
        Message message{dice_.pick(topics), std::to_string(dice_.below(3)),
                        std::to_string(history_.written.size()) + std::string(dice_.below(100), ' ')};
        if (dice_.one_in(8)) message.key.reset();
        const auto& writer = dice_.pick(writers_);
        history_.written.push_back({message, writer.number, history_.stamp(), {}, dice_.one_in(20)});
        writer.transaction->enqueue(message);
    }

    /// In a transaction of its own.
    void commit(Message message, bool poison = false) {
        message.payload = std::to_string(history_.written.size());
        history_.written.push_back({message, ++transactions_, history_.stamp(), history_.stamp(), poison});
        store_->enqueue(message);
        for (const auto& instance : instances_) instance->announce(Notification::log);
    }

    /// Commits messages on keys of their own, and returns the index of the first.
    std::size_t commit_burst(const std::string& topic, std::size_t count, bool poison = false) {
        const auto first = history_.written.size();
        for (auto index = first; index < first + count; ++index)
            commit({topic, "key " + std::to_string(index)}, poison);
        return first;
    }

    void end_a_transaction() {
        if (writers_.empty()) return;
        std::swap(dice_.pick(writers_), writers_.back());
        if (!dice_.one_in(6)) {
            writers_.back().transaction->commit();
            for (auto& one : history_.written) {
                if (one.transaction == writers_.back().number) one.committed = history_.stamp();
            }
        }
        writers_.pop_back();
        for (const auto& instance : instances_) {
            if (!dice_.one_in(4)) instance->announce(Notification::log);
        }
    }

    /// Replays or discards what is dead. Poison that is not mended is left alone once things are calm.
    void operate() {
        DeadLetters dead{store_};
        for (const auto& letter : dead.list()) {
            const auto index = index_of(letter.message.payload.value());
            if (!destination_.faulty && history_.written[index].poison && !destination_.poison_is_mended) continue;
            const DeadFilter one{.route = letter.route, .id = letter.id};
            if (dice_.one_in(5)) {
                history_.routes.at(letter.route).discarded.insert(index);
                dead.discard(one);
            } else {
                dead.replay(one);
            }
        }
    }

    void calm_down() {
        while (!writers_.empty()) end_a_transaction();
        destination_.faulty = false;
        destination_.weather = Destination::Weather::fine;
        destination_.free_open_wires();
        launch();
    }

    void run_for(Duration time) {
        for (const auto end = clock_->now() + time; clock_->now() < end; clock_->advance(100ms)) {
            bool busy = true;
            for (int round = 0; busy; ++round) {
                if (round == 2000) return history_.expect(false, "spins without waiting");
                destination_.progress();
                busy = step_everyone();
            }
        }
    }

    [[nodiscard]] bool is_stuck(std::size_t index) const {
        for (std::size_t other = 0; other < history_.written.size(); ++other) {
            if (history_.written[other].poison && history_.same_lane(index, other)) return true;
        }
        return history_.written[index].message.topic == destination_.topic_down;
    }

    /// With no new traffic, all that is owed and `expected` must arrive.
    void settle(const char* otherwise, const std::function<bool(std::size_t)>& expected, int most_seconds = 120) {
        for (int seconds = 0;; ++seconds) {
            std::optional<std::size_t> missing;
            for (const auto& [name, route] : history_.routes) {
                for (std::size_t i = 0; i < history_.written.size(); ++i) {
                    if (history_.owed(route, i) && !route.arrived.contains(i) && expected(i)) missing = i;
                }
            }
            if (!missing || !history_.violation.empty()) return;
            if (seconds == most_seconds) return history_.expect(false, otherwise, *missing);
            operate();
            reap();
            run_for(1s);
        }
    }

    /// Runs until nothing is held or left to read, so that every repeat has been sent and all leases have settled.
    void come_to_rest() {
        const auto at_rest = [&](const ReaderState& state) {
            return !state.owner.empty() && state.held_lanes == 0 && state.parked.empty() &&
                   store_->read(state.cursor, {}, {}).entries.empty();
        };
        for (int seconds = 0, quiet = 0; quiet < 4 && history_.violation.empty(); ++seconds) {
            history_.expect(seconds < 60, "does not come to rest");
            operate();
            reap();
            run_for(1s);
            quiet = std::ranges::all_of(store_->read_catalog({}).readers, at_rest) ? quiet + 1 : 0;
        }
    }

    /// Guarantee 3: what was held up on a wire lands last of all, and a fenced destination takes none of it.
    void check_late_requests() {
        come_to_rest();
        destination_.land_late_requests();
        if (destination_.fenced()) history_.expect_newest_last(store_->reader_ids());
    }

    /// A session that can outlast a stall or an outage is not replaced, so it has no successor to land behind.
    void check_stall() {
        using enum Destination::Weather;
        const auto sessions = destination_.sessions_opened;
        destination_.weather = dice_.one_in(2) ? silent : refusing;
        commit_burst("a.1", 5);
        run_for(8s);
        destination_.weather = fine;
        settle("nothing flows after a stall", [](std::size_t) { return true; }, 5);
        history_.expect(destination_.sessions_opened == sessions, "a stall replaced a session that could outlast it");
        come_to_rest();
    }

    /// An owner freezes with a key's first value, or its request for a token, on the wire. That lands after a
    /// successor has sent the second value.
    void check_frozen_owner() {
        if (dice_.one_in(2)) {
            store_->switch_over();
            run_for(3s);
        }
        destination_.hold_all();
        commit({"a.1", "frozen"});
        run_for(200ms);
        const auto old = instances_;
        for (const auto& instance : old) ++instance->frozen;
        commit({"a.1", "frozen"});
        launch();
        settle("nobody takes over from a frozen owner", [](std::size_t) { return true; }, 8);
        destination_.free_open_wires();
        run_for(500ms);
        for (const auto& instance : old) --instance->frozen;
    }

    /// A deploy repeats nothing, and does not wait for a lease to run out.
    void check_hand_over() {
        const auto old = instances_;
        const auto first = commit_burst("a.1", 20);
        launch();
        for (int i = 0; i < 10; ++i) {
            step_someone();
            if (dice_.one_in(3)) destination_.progress();
        }
        for (const auto& instance : old) instance->retire(clock_->now() + 1s);
        commit_burst("a.1", 5);
        settle("a hand-over is slow", [](std::size_t) { return true; }, 2);
        for (const auto& [name, route] : history_.routes) {
            const auto records =
                std::ranges::count_if(route.records, [&](const auto& one) { return one.index >= first; });
            history_.expect(records == 25, "a hand-over repeated messages", first);
        }
    }

    /// Guarantee 6: however many are rejected, the healthy messages behind them wait at most 5 s.
    void check_burst() {
        // Without room for what it rejects, such a topic is only probed.
        store_->room_left.reset();
        destination_.poison_is_mended = false;
        const auto first = commit_burst("a.1", 20 + dice_.below(100), true);
        run_for(1s * dice_.below(3));
        for (const auto* topic : {"a.1", "b"}) commit_burst(topic, 1);
        settle(
            "a burst of rejections held healthy messages",
            [&](std::size_t index) { return index < first || !history_.written[index].poison; }, 5);
        destination_.poison_is_mended = true;
        settle("lost after a burst", [](std::size_t) { return true; });
    }

    /// A full store gets only the copies that probe a parked topic, and the other topics go on.
    void check_full_store() {
        store_->room_left = 0;
        destination_.topic_down = "a.2";
        for (int i = 0; i < 8; ++i) {
            commit_burst("a.2", 10);
            commit_burst("b", 1);
        }
        settle(
            "a parked topic held others in a full store",
            [&](std::size_t index) { return history_.written[index].message.topic != "a.2"; }, 5);
        run_for(2s);
        history_.expect(store_->copies_of("a.2") <= static_cast<std::size_t>(partitions_) * spi::Parking::probe_size,
                        "a full store grew");
        destination_.topic_down.clear();
        settle("lost in a full store", [](std::size_t) { return true; });
    }

    /// No instance starts, so those that are running have to put the routes and the retention back.
    void check_wipe() {
        const auto readers = store_->reader_ids();
        const auto retention = store_->promised_retention;
        wipe();
        store_->promised_retention = retention;
        for (const auto* topic : {"a.1", "b"}) commit_burst(topic, 3);
        settle("nothing flows after a wipe", [](std::size_t) { return true; }, 5);
        history_.expect(store_->reader_ids() == readers, "readers changed their ids in a wipe");
    }

    /// In the end nothing is held, and the purger has taken all but what no route matches.
    void check_store() {
        std::size_t unrouted = 0;
        for (const auto& one : history_.written)
            unrouted += one.committed && !one.wiped && one.message.topic == "unrouted" ? 1U : 0U;
        for (int seconds = 0; history_.violation.empty(); ++seconds) {
            const auto readers = store_->read_catalog({}).readers;
            const auto kept = store_->read({}, {}, {}).entries.size();
            history_.expect(kept >= unrouted, "purged what no route had taken");
            if (kept == unrouted && std::ranges::all_of(readers, [](const auto& one) { return one.held_lanes == 0; }))
                return;
            history_.expect(seconds < 60, "the store does not empty");
            operate();
            reap();
            run_for(1s);
        }
    }

    /// Guarantee 7: a stop is on time, though messages are in flight to a silent destination.
    void check_stop() {
        destination_.weather = Destination::Weather::silent;
        for (int i = 0; i < 5; ++i) enqueue();
        while (!writers_.empty()) end_a_transaction();
        run_for(200ms);
        for (const auto& instance : instances_) instance->retire(clock_->now() + 500ms);
        run_for(600ms);
        for (const auto& instance : instances_)
            history_.expect(instance->dead || instance->keeper.finished(), "stop is late");
    }

    /// At least once, exactly once, or each instance as it likes.
    std::size_t mode_ = dice_.below(3);
    int partitions_ = 1 + static_cast<int>(dice_.below(4) / 3);
    History history_;
    std::shared_ptr<SimulatedStore> store_ = std::make_shared<SimulatedStore>(clock_, history_);
    bool can_fill_ = dice_.one_in(2);
    Destination destination_{dice_, history_};
    OutboxOptions options_;
    std::vector<Writer> writers_;
    int transactions_ = 0;
};

}  // namespace

std::string run_delivery(std::uint64_t seed, bool verbose) { return World{seed, verbose}.run(); }

}  // namespace simulation
