// The real source copier, relays and handler sessions, between a simulated broker and a ledger.

#include "broker.hpp"
#include "ledger.hpp"
#include "scenario.hpp"
#include "world.hpp"

#include <outbox/testing/samples.hpp>

namespace simulation {
namespace {

using namespace outbox;

/// `Handlers`, but the run decides when a handler has its turn.
class SteppedHandlers final : public Publisher {
public:
    explicit SteppedHandlers(Handler handler) {
        bindings_.add({detail::Binding::Role::otherwise, "*", {}, std::move(handler)});
    }

    [[nodiscard]] std::string kind() const override { return std::string{handlers_kind}; }
    std::unique_ptr<Session> open(const SessionContext& context) override {
        return std::make_unique<detail::HandlerSession>(pool_, context, 1h);
    }

    bool run_turn() { return pool_.run_turn(); }

private:
    detail::Bindings bindings_;
    detail::HandlerPool pool_{bindings_, 0, true};
};

class ConsumingWorld final : Scenario {
public:
    ConsumingWorld(std::uint64_t seed, bool verbose) : Scenario{seed} {
        options_.relay = {.batch_size = 1 + dice_.below(12), .in_flight_bytes = 4096U << dice_.below(5)};
        options_.purger.retention = 1h;
        options_.logger = default_logger();
        options_.logger->set_level(verbose ? spdlog::level::info : spdlog::level::off);
        options_.clock = clock_;
    }

    ConsumingWorld(const ConsumingWorld&) = delete;
    ConsumingWorld& operator=(const ConsumingWorld&) = delete;
    ~ConsumingWorld() override { instances_.clear(); }

    std::string run() {
        for (int i = 0; i < 600; ++i) {
            act();
            reap();
        }
        faulty_ = false;
        broker_->rebalance(false);
        settle("an effect is missing", true);
        while (land_a_late_request()) run_for(100ms);
        check_copies();
        if (dice_.one_in(3)) check_killer();
        return ledger_.violation;
    }

private:
    [[nodiscard]] bool faulty() const override { return faulty_; }
    [[nodiscard]] Timestamp now() const { return Timestamp{clock_->now().time_since_epoch()}; }

    void act() override {
        const auto roll = dice_.below(100);
        if (roll < 45) return step_someone();
        if (roll < 65 && !instances_.empty()) return void(run_handler(*dice_.pick(instances_)));
        if (roll < 78) return clock_->advance(1ms * dice_.below(250));
        if (roll < 87) return produce(std::to_string(dice_.below(4)));
        if (roll < 89 && !produced_.empty()) return broker_->append(dice_.pick(produced_));
        if (roll < 92) return schedule_or_cancel();
        if (roll < 94) return broker_->rebalance(true);
        if (roll < 96 && land_a_late_request()) return;
        if (roll < 97) return void(DeadLetters{store_}.replay({}));
        if (roll < 99 && instances_.size() < 3) return launch();
        if (instances_.empty()) return;
        const auto instance = dice_.pick(instances_);
        instance->dead = instance->dead || dice_.one_in(2);
        instance->retire(clock_->now() + 1s);
    }

    /// A record with an id may come again, as after its relay's crash.
    void produce(const std::string& key, bool kills = false) {
        const auto index = ledger_.items.size();
        ledger_.items.push_back({.key = key, .kills = kills});
        Broker::Record record{key, std::to_string(index), {}};
        if (dice_.one_in(2)) {
            record.id = Uuid::derive(1, 0, index);
            produced_.push_back(record);
        }
        broker_->append(record);
    }

    void schedule_or_cancel() {
        if (dice_.one_in(2) && !deadlines_.empty()) {
            auto& item = ledger_.items[dice_.pick(deadlines_)];
            MemoryBackend::Transaction transaction{*store_};
            const bool won = transaction.cancel(item.id);
            if (dice_.one_in(4)) return;
            transaction.commit();
            item.cancelled = item.cancelled || won;
            return ledger_.expect(!won || !item.done, "a cancel won after its deadline had fired");
        }
        const auto delay = 1ms * dice_.below(4000);
        deadlines_.push_back(ledger_.items.size());
        const auto id = store_->schedule(
            {"n", {"order", std::to_string(dice_.below(3))}, delay, std::to_string(deadlines_.back())});
        ledger_.items.push_back({.id = id, .due_at = now() + delay});
    }

    void handle(Instance& instance, const Event& event) {
        const auto index = index_of(event.payload.value());
        instance.dead = ledger_.items.at(index).kills;
        if (instance.dead) return void(++crashes_);
        const auto roll = faulty_ ? dice_.below(30) : 30;
        if (roll < 2) throw std::runtime_error{"simulated"};
        if (roll == 2) throw Later{300ms};
        if (roll == 3) throw Unavailable{"simulated"};
        ledger_.take_effect(index, event.id, now());
        if (roll == 4) throw Unavailable{"the commit's outcome is unknown"};
    }

    static bool run_handler(Instance& instance) {
        auto& handlers = static_cast<SteppedHandlers&>(*instance.routes.front().publisher);
        return !instance.dead && instance.frozen == 0 && handlers.run_turn();
    }

    void launch() {
        const auto instance = make_instance(*store_, options_);
        auto& self = *instance;
        self.moves_deadlines = true;
        const auto handlers =
            std::make_shared<SteppedHandlers>([this, &self](const Event& event) { handle(self, event); });
        for (const auto& [name, topics] : {std::pair{"in", "outbox.in.in.*"}, {"deadlines", "outbox.deadline.*"}}) {
            self.routes.push_back({name,
                                   handlers,
                                   {.topics = {topics},
                                    .start_from = StartFrom::oldest,
                                    .partitions = partitions_,
                                    .max_attempts = 3,
                                    .backoff = {.first = 200ms, .cap = 2s},
                                    .breaker = std::make_shared<CircuitBreaker>()}});
        }
        try {
            self.start();
        } catch (const StoreError&) {
            return;
        }
        const auto copier = std::make_shared<detail::SourceCopier>(self.context, "in", broker_,
                                                                   SourceOptions{.max_pending = most_pending_},
                                                                   [&self] { self.announce(Notification::log); });
        self.actors.push_back({[copier] { return copier->step({}); }, &copier->signal()});
        instances_.push_back(instance);
    }

    void reap() {
        std::erase_if(instances_, [](const auto& instance) { return instance->dead || instance->keeper.finished(); });
        if (instances_.empty()) launch();
    }

    void run_for(Duration time) {
        for (const auto end = clock_->now() + time; clock_->now() < end; clock_->advance(100ms)) {
            reap();
            for (int round = 0;; ++round) {
                if (round == 5000) return ledger_.expect(false, "spins without waiting");
                bool busy = step_everyone();
                for (const auto& instance : instances_) busy |= run_handler(*instance);
                if (!busy) break;
            }
        }
    }

    /// With a small `max_pending` a backlog takes long, so the limit is on the time without progress.
    void settle(const char* otherwise, bool replays) {
        for (int seconds = 0; ledger_.first_owed() < ledger_.items.size() && ledger_.violation.empty(); ++seconds) {
            ledger_.expect(seconds < 120, otherwise, ledger_.first_owed());
            if (replays) DeadLetters{store_}.replay({});
            const auto done = std::ranges::count(ledger_.items, true, &Ledger::Item::done);
            run_for(1s);
            if (std::ranges::count(ledger_.items, true, &Ledger::Item::done) > done) seconds = 0;
        }
    }

    /// The inbox would hide a record that the source has copied twice.
    void check_copies() {
        run_for(6s);
        std::set<std::string> seen;
        for (const auto& payload : testing::retained(*store_))
            ledger_.expect(seen.insert(payload).second, "copied twice", index_of(payload));
    }

    /// Guarantee 6: a message that ends the process holds only its own lane.
    void check_killer() {
        DeadLetters dead{store_};
        dead.discard({});
        const auto killer = ledger_.items.size() + dice_.below(40);
        for (int i = 0; i < 40; ++i) produce(util::cat("key ", i), ledger_.items.size() == killer);
        settle("a message that ends the process held others", false);
        for (int seconds = 0; seconds < 60 && dead.count() == 0; ++seconds) run_for(1s);
        const auto letters = dead.list();
        ledger_.expect(letters.size() == 1 && letters.front().message.payload == std::to_string(killer),
                       "the message that ends the process is not the one that is dead", killer);
        ledger_.expect(crashes_ <= 8, "too many crashes", killer);
    }

    bool faulty_ = true;
    int partitions_ = 1 + static_cast<int>(dice_.below(2));
    std::size_t most_pending_ = 3U << dice_.below(5);
    OutboxOptions options_;
    std::shared_ptr<MemoryBackend> store_ = std::make_shared<MemoryBackend>(clock_);
    std::shared_ptr<Broker> broker_ = std::make_shared<Broker>(dice_);
    Ledger ledger_;
    std::vector<Broker::Record> produced_;
    std::vector<std::size_t> deadlines_;
    int crashes_ = 0;
};

}  // namespace

std::string run_consuming(std::uint64_t seed, bool verbose) { return ConsumingWorld{seed, verbose}.run(); }

}  // namespace simulation
