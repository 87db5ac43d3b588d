#pragma once

#include "dice.hpp"
#include "instance.hpp"

#include <outbox/testing/manual_clock.hpp>

namespace simulation {

using namespace std::chrono_literals;

/// What every simulated run has: instances that are stepped at random, and a network to the store that delays, loses
/// and freezes.
class Scenario {
public:
    explicit Scenario(std::uint64_t seed) : dice_{seed} {}
    Scenario(const Scenario&) = delete;
    Scenario& operator=(const Scenario&) = delete;
    virtual ~Scenario() = default;

protected:
    /// Anything may happen next. This also runs inside the store calls of actors, which then stand still.
    virtual void act() = 0;
    [[nodiscard]] virtual bool faulty() const = 0;

    /// It is not started, and not among `instances_`.
    std::shared_ptr<Instance> make_instance(outbox::OutboxBackend& store, const outbox::OutboxOptions& options) {
        const auto self = std::make_shared<Instance*>();
        const auto delay = [this, self](std::function<void()> request) {
            if ((*self)->dead || !faulty() || !dice_.one_in(60)) return false;
            late_.push_back(std::move(request));
            return true;
        };
        auto instance = std::make_shared<Instance>(
            store, FaultyBackend::Network{[this, self] { travel(**self); }, delay}, options, dice_.bits());
        *self = instance.get();
        return instance;
    }

    /// False if there is none.
    bool land_a_late_request() {
        if (late_.empty()) return false;
        std::swap(dice_.pick(late_), late_.back());
        const auto request = late_.back();
        late_.pop_back();
        request();
        return true;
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

    /// False if no actor was due.
    bool step_everyone() {
        bool any = false;
        for (const auto& instance : instances_) {
            // A step can add actors.
            for (std::size_t i = 0; i != instance->actors.size(); ++i) any |= step(*instance, instance->actors[i]);
        }
        return any;
    }

    Dice dice_;
    std::shared_ptr<outbox::testing::ManualClock> clock_ = std::make_shared<outbox::testing::ManualClock>();
    std::vector<std::shared_ptr<Instance>> instances_;

private:
    void travel(Instance& instance) {
        if (faulty() && !instance.dead && depth_ < 2) {
            ++depth_;
            const bool freeze = dice_.one_in(150);
            instance.frozen += freeze ? 1 : 0;
            if (freeze) clock_->advance(4s);
            for (auto count = freeze ? 60 : dice_.one_in(4) ? dice_.below(5) : 0; count > 0; --count) act();
            instance.frozen -= freeze ? 1 : 0;
            --depth_;
            instance.dead = instance.dead || dice_.one_in(400);
        }
        if (instance.dead || (faulty() && dice_.one_in(80))) throw outbox::StoreError{"lost on the way"};
    }

    std::vector<std::function<void()>> late_;
    int depth_ = 0;
};

}  // namespace simulation
