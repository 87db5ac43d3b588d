#include "world.hpp"

#include "instance.hpp"

#include <outbox/testing/manual_clock.hpp>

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

class World {
public:
    World(std::uint64_t seed, bool verbose) : dice_{seed} {
        options_.relay = {.batch_size = 1 + dice_.below(12), .in_flight_bytes = 2048U << dice_.below(5)};
        options_.breaker = {.window = 10, .minimum = 2, .stall_timeout = 3s, .open_time = 1s};
        options_.logger = default_logger();
        options_.logger->set_level(verbose ? spdlog::level::info : spdlog::level::off);
        options_.observer = std::make_shared<Coroner>(history_);
        options_.clock = clock_;
        history_.exactly_once = mode_ == 1;
        history_.routes = {{"main", {""}}, {"late", {"a.1", INT64_MAX}}};
    }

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
        check_store();
        check_stop();
        return history_.violation;
    }

private:
    struct Writer {
        int number;
        std::unique_ptr<MemoryBackend::Transaction> transaction;
    };

    /// Anything may happen next. This also runs inside the store calls of actors, which then stand still.
    void act() {
        const auto roll = dice_.below(100);
        if (roll < 45) return step_someone();
        if (roll < 62) return destination_.progress();
        if (roll < 76) return clock_->advance(1ms * dice_.below(250));
        if (roll < 86) return enqueue();
        if (roll < 91) return end_a_transaction();
        if (roll < 93) return operate();
        if (roll < 95) return launch();
        if (roll < 97 && !late_.empty()) {
            std::swap(dice_.pick(late_), late_.back());
            const auto request = late_.back();
            late_.pop_back();
            return request();
        }
        disturb();
    }

    void disturb() {
        using enum Destination::Weather;
        constexpr std::array weathers{fine, fine, fine, fine, refusing, silent};
        destination_.weather = dice_.pick(weathers);
        destination_.topic_down = dice_.one_in(4) ? "a.2" : "";
        if (instances_.empty() || !dice_.one_in(4)) return;
        auto& instance = *dice_.pick(instances_);
        if (dice_.one_in(2)) return instance.retire(clock_->now() + 1s);
        instance.dead = true;
    }

    void travel(Instance& instance) {
        if (destination_.faulty && !instance.dead && depth_ < 2) {
            ++depth_;
            const bool freeze = dice_.one_in(150);
            instance.frozen += freeze ? 1 : 0;
            if (freeze) clock_->advance(4s);
            for (auto count = freeze ? 60 : dice_.one_in(4) ? dice_.below(5) : 0; count > 0; --count) act();
            instance.frozen -= freeze ? 1 : 0;
            --depth_;
            instance.dead = instance.dead || dice_.one_in(400);
        }
        if (instance.dead || (destination_.faulty && dice_.one_in(80))) throw StoreError{"lost on the way"};
    }

    /// Later instances are later releases: they widen one route and add another.
    void launch() {
        if (instances_.size() >= 3 && destination_.faulty) return;
        const auto self = std::make_shared<Instance*>();
        const auto delay = [this, self](std::function<void()> request) {
            if ((*self)->dead || !destination_.faulty || !dice_.one_in(60)) return false;
            late_.push_back(std::move(request));
            return true;
        };
        const auto instance = std::make_shared<Instance>(
            *store_, FaultyBackend::Network{[this, self] { travel(**self); }, delay}, options_, dice_.bits());
        *self = instance.get();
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
        const bool newer = !destination_.faulty || (!store_->catalog({}).readers.empty() && dice_.one_in(2));
        add_route("main", newer ? std::vector<std::string>{"a.*", "b"} : std::vector<std::string>{"a.*"},
                  StartFrom::oldest);
        if (newer) add_route("late", {"a.1"}, dice_.one_in(2) ? StartFrom::now : StartFrom::oldest);
        try {
            instance->start();
        } catch (const StoreError&) {
            return;
        }
        auto& since = history_.routes.at("late").since;
        if (newer) since = std::min(since, history_.stamp());
        instances_.push_back(instance);
    }

    /// As its thread would, an actor runs only when it is due or was woken. So a lost wake-up shows as a stall.
    bool step(Instance& instance, Instance::Actor& actor) {
        if (instance.dead || instance.frozen > 0 || actor.busy) return false;
        const bool woken = actor.signal != nullptr && actor.signal->take();
        if (!woken && clock_->now() < actor.next) return false;
        actor.busy = true;
        actor.next = actor.step();
        actor.busy = false;
        return true;
    }

    void step_someone() {
        for (int tries = 0; tries < 8 && !instances_.empty(); ++tries) {
            const auto instance = dice_.pick(instances_);
            if (step(*instance, dice_.pick(instance->actors))) return;
        }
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
            if (!dice_.one_in(4)) instance->announce(News::log);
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
        launch();
    }

    void run_for(Duration time) {
        for (const auto end = clock_->now() + time; clock_->now() < end; clock_->advance(100ms)) {
            bool busy = true;
            for (int round = 0; busy; ++round) {
                if (round == 2000) return history_.expect(false, "spins without waiting");
                busy = false;
                destination_.progress();
                for (const auto& instance : instances_) {
                    // A step can add actors.
                    for (std::size_t i = 0; i != instance->actors.size(); ++i)
                        busy |= step(*instance, instance->actors[i]);
                }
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
    void settle(const char* otherwise, const std::function<bool(std::size_t)>& expected) {
        for (int seconds = 0;; ++seconds) {
            std::optional<std::size_t> missing;
            for (const auto& [name, route] : history_.routes) {
                for (std::size_t i = 0; i < history_.written.size(); ++i) {
                    if (history_.owed(route, i) && !route.arrived.contains(i) && expected(i)) missing = i;
                }
            }
            if (!missing || !history_.violation.empty()) return;
            if (seconds == 120) return history_.expect(false, otherwise, *missing);
            operate();
            reap();
            run_for(1s);
        }
    }

    /// In the end nothing is held, and the purger has taken all but what no route matches.
    void check_store() {
        std::size_t unrouted = 0;
        for (const auto& one : history_.written) unrouted += one.committed && one.message.topic == "unrouted" ? 1U : 0U;
        for (int seconds = 0; history_.violation.empty(); ++seconds) {
            const auto readers = store_->catalog({}).readers;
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

    Dice dice_;
    /// At least once, exactly once, or each instance as it likes.
    std::size_t mode_ = dice_.below(3);
    int partitions_ = 1 + static_cast<int>(dice_.below(4) / 3);
    History history_;
    std::shared_ptr<testing::ManualClock> clock_ = std::make_shared<testing::ManualClock>();
    std::shared_ptr<MemoryBackend> store_ = std::make_shared<MemoryBackend>(clock_);
    Destination destination_{dice_, history_};
    OutboxOptions options_;
    std::vector<Writer> writers_;
    int transactions_ = 0;
    std::vector<std::function<void()>> late_;
    int depth_ = 0;
    std::vector<std::shared_ptr<Instance>> instances_;
};

}  // namespace

std::string run(std::uint64_t seed, bool verbose) { return World{seed, verbose}.run(); }

}  // namespace simulation
