#pragma once

#include "dice.hpp"
#include "history.hpp"

#include <outbox/publisher.hpp>

#include <algorithm>
#include <deque>
#include <memory>
#include <set>
#include <utility>

namespace simulation {

using outbox::Outcome;

/// A destination that takes its time, fails in every way allowed, and goes on with what dead sessions had sent.
class Destination {
public:
    enum class Weather : std::uint8_t { fine, refusing, silent };

    /// One session's traffic. It outlives the session.
    struct Wire {
        struct Item {
            const outbox::Entry* entry;
            outbox::LaneId lane;
            std::size_t index;
            std::size_t size;
        };

        outbox::SessionContext context;
        std::deque<Item> queue{};
        std::vector<outbox::Result> results{};
        std::set<outbox::LaneId> failed{};
        bool open = true;

        std::int64_t epoch = 0;
        std::vector<std::size_t> uncommitted{};
        std::string receipt{};
        bool aborted = false;
        /// A recovery or a commit that has been asked for, and then its answer.
        std::function<std::optional<bool>()> request{};
        std::optional<bool> answer{};
        bool broken = false;
    };

    Destination(Dice& dice, History& history) : dice_{dice}, history_{history} {}

    std::shared_ptr<Wire> connect(const outbox::SessionContext& context) {
        return wires_.emplace_back(std::make_shared<Wire>(Wire{context}));
    }

    /// Moves a few messages or requests along.
    void progress() {
        std::erase_if(wires_, [&](const auto& wire) {
            return !wire->open && ((wire->queue.empty() && !wire->request) || dice_.one_in(30));
        });
        if (weather == Weather::silent) return;
        for (const auto& wire : wires_) {
            if ((wire->queue.empty() && !wire->request) ||
                (faulty && dice_.one_in(wire->open ? 3 : 1) && !dice_.one_in(8)))
                continue;
            for (auto count = faulty ? 1 + dice_.below(4) : 100; count > 0 && !wire->queue.empty(); --count)
                move_one(*wire);
            if (wire->request) {
                wire->answer = weather == Weather::fine ? std::exchange(wire->request, {})() : std::nullopt;
                wire->broken = !wire->answer || (faulty && dice_.one_in(8));
            }
            if (wire->open) wire->context.wake();
        }
    }

    bool recover(Wire& wire, const std::string& receipt) {
        wire.epoch = ++epochs_[wire.context.reader.id];
        wire.uncommitted.clear();
        return committed_.contains(receipt);
    }

    std::optional<bool> commit(Wire& wire) {
        if (wire.epoch != epochs_[wire.context.reader.id]) return std::nullopt;
        for (const auto index : std::exchange(wire.uncommitted, {})) history_.arrive(wire.context.reader.route, index);
        committed_.insert(std::exchange(wire.receipt, {}));
        return true;
    }

    Weather weather = Weather::fine;
    bool faulty = true;
    bool poison_is_mended = false;
    std::string topic_down;

private:
    Outcome decide(std::size_t index) {
        if (weather == Weather::refusing) return Outcome::unavailable;
        if (history_.written[index].message.topic == topic_down) return Outcome::topic_unavailable;
        if (history_.written[index].poison && !poison_is_mended) return Outcome::rejected;
        if (!faulty || !dice_.one_in(8)) return Outcome::delivered;
        constexpr std::array outcomes{Outcome::retry, Outcome::retry, Outcome::later, Outcome::unavailable};
        return dice_.pick(outcomes);
    }

    void move_one(Wire& wire) {
        const auto lane = dice_.pick(wire.queue).lane;
        const auto head = std::ranges::find(wire.queue, lane, &Wire::Item::lane);
        const auto item = *head;
        wire.queue.erase(head);
        const auto outcome = decide(item.index);
        const auto& route = wire.context.reader.route;
        wire.results.push_back({item.entry, outcome, "simulated", std::chrono::milliseconds{300}});
        // A message can also arrive though its answer says otherwise.
        if (outcome == Outcome::delivered || (outcome == Outcome::retry && dice_.one_in(3))) {
            if (wire.context.transactional) {
                wire.uncommitted.push_back(item.index);
            } else {
                history_.arrive(route, item.index);
            }
        }
        if (outcome == Outcome::delivered) return;
        if (outcome == Outcome::retry) ++history_.routes.at(route).charged[item.index];
        wire.failed.insert(lane);
        wire.aborted = wire.context.transactional && (outcome == Outcome::retry || dice_.one_in(2));
        std::erase_if(wire.queue, [&](const auto& other) {
            if (other.lane != lane && !wire.aborted) return false;
            wire.results.push_back({other.entry, Outcome::skipped});
            return true;
        });
    }

    Dice& dice_;
    History& history_;
    std::vector<std::shared_ptr<Wire>> wires_;
    std::map<outbox::ReaderId, std::int64_t> epochs_;
    std::set<std::string> committed_;
};

/// One process's way to the destination.
class SimulatedPublisher final : public outbox::Publisher {
public:
    /// Once `dead` is set, nothing more leaves the process. `most_bytes` bounds what a session may be given.
    SimulatedPublisher(Destination& destination, History& history, const bool& dead, std::size_t most_bytes)
        : destination_{destination}, history_{history}, dead_{dead}, most_bytes_{most_bytes} {}

    [[nodiscard]] std::string kind() const override { return "simulated"; }
    [[nodiscard]] bool transactional() const override { return true; }

    std::unique_ptr<outbox::Session> open(const outbox::SessionContext& context) override {
        return std::make_unique<Open>(*this, destination_.connect(context));
    }

private:
    class Open final : public outbox::Session, outbox::Transactions {
    public:
        Open(SimulatedPublisher& owner, std::shared_ptr<Destination::Wire> wire)
            : owner_{owner}, wire_{std::move(wire)} {}
        ~Open() override { wire_->open = false; }

        void submit(std::span<const outbox::Entry> entries) override {
            if (owner_.dead_) return;
            owner_.history_.expect(wire_->receipt.empty(), "submitted to a sealed transaction");
            for (const auto& entry : entries) {
                if (wire_->aborted || wire_->failed.contains(entry.lane)) {
                    wire_->results.push_back({&entry, Outcome::skipped});
                } else {
                    wire_->queue.push_back({&entry, entry.lane, index_of(entry.payload.value()), entry.size()});
                }
            }
            std::size_t bytes = 0;
            for (const auto& item : wire_->queue) bytes += item.size + 256;
            owner_.history_.expect(bytes <= owner_.most_bytes_, "bounded: more in flight than in_flight_bytes");
        }

        std::vector<outbox::Result> poll() override {
            wire_->failed.clear();
            aborted_ = wire_->aborted;
            return std::exchange(wire_->results, {});
        }

        Transactions& transactions() override { return *this; }

    private:
        std::optional<bool> recover(std::string_view receipt) override {
            wire_->aborted = aborted_ = false;
            wire_->receipt.clear();
            return ask([&to = owner_.destination_, &wire = *wire_, text = std::string{receipt}] {
                return to.recover(wire, text);
            });
        }

        std::optional<std::string> seal() override {
            if (wire_->receipt.empty()) wire_->receipt = std::to_string(owner_.history_.stamp());
            return wire_->receipt;
        }

        bool commit() override {
            return ask([&to = owner_.destination_, &wire = *wire_] { return to.commit(wire); }).has_value();
        }

        [[nodiscard]] bool aborted() const override { return aborted_; }

        std::optional<bool> ask(std::function<std::optional<bool>()> request) {
            if (wire_->broken || owner_.dead_) throw outbox::Error{"the outcome is unknown"};
            if (!wire_->answer) wire_->request = std::move(request);
            return std::exchange(wire_->answer, {});
        }

        SimulatedPublisher& owner_;
        std::shared_ptr<Destination::Wire> wire_;
        bool aborted_ = false;
    };

    Destination& destination_;
    History& history_;
    const bool& dead_;
    std::size_t most_bytes_;
};

}  // namespace simulation
