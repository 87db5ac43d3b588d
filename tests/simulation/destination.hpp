#pragma once

#include "dice.hpp"
#include "history.hpp"

#include <outbox/spi/publisher.hpp>

#include <algorithm>
#include <deque>
#include <memory>
#include <set>
#include <utility>

namespace simulation {

using outbox::Outcome;

/// A destination that takes its time, fails in every way allowed, and goes on with what dead sessions had sent.
/// If it is fenced, it refuses a session once a later one of the same reader has taken a token.
class Destination {
public:
    enum class Weather : std::uint8_t { fine, refusing, silent };

    /// How sessions without exactly-once keep their late requests from doing harm.
    enum class Guard : std::uint8_t {
        none,
        /// They outlast a stall, as on an ordinary Kafka topic.
        patience,
        /// They take a token, as on a Redis stream.
        token,
        /// They take a token, and send in a transaction for each topic, as on a compacted Kafka topic.
        staging,
    };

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
        /// Nothing on it moves, whatever becomes of its session meanwhile.
        bool held_up = false;
        int wipes_at_open = 0;
        int wipes_at_fence = 0;

        std::int64_t epoch = 0;
        /// It has its token, and still had the lease afterwards.
        bool may_send = true;
        std::vector<std::size_t> uncommitted{};
        std::string receipt{};
        bool aborted = false;
        /// A token, a recovery or a commit that has been asked for, and then its answer.
        std::function<std::optional<bool>()> request{};
        std::optional<bool> answer{};
        bool broken = false;

        std::map<std::string, std::vector<std::size_t>> staged{};
        bool commit_asked = false;
        std::vector<outbox::Settlement> settlements{};

        [[nodiscard]] bool idle() const { return queue.empty() && !request && !commit_asked; }
    };

    Destination(Dice& dice, History& history) : dice_{dice}, history_{history} {}

    std::shared_ptr<Wire> connect(const outbox::SessionContext& context) {
        ++sessions_opened;
        const bool needs_token = fenced() && !context.transactional;
        return wires_.emplace_back(std::make_shared<Wire>(Wire{.context = context,
                                                               .wipes_at_open = history_.wipes,
                                                               .wipes_at_fence = history_.wipes,
                                                               .may_send = !needs_token}));
    }

    [[nodiscard]] bool fenced() const { return guard == Guard::token || guard == Guard::staging; }
    [[nodiscard]] bool guards(const Wire& wire, Guard how) const { return guard == how && !wire.context.transactional; }

    /// Holds up what is on one wire, or lets it go on.
    void hold_or_free_one() {
        if (wires_.empty()) return;
        auto& wire = *dice_.pick(wires_);
        wire.held_up = !wire.held_up;
    }

    void hold_all() {
        for (const auto& wire : wires_) wire->held_up = true;
    }

    void free_open_wires() {
        for (const auto& wire : wires_) wire->held_up = wire->held_up && !wire->open;
    }

    /// All that dead sessions had sent lands now, after everything else.
    void land_late_requests() {
        for (const auto& wire : wires_) {
            if (!wire->open) serve(*wire, wire->queue.size());
        }
        std::erase_if(wires_, [](const auto& wire) { return !wire->open; });
    }

    /// Moves a few messages or requests along.
    void progress() {
        std::erase_if(wires_, [&](const auto& wire) {
            return !wire->open && (wire->idle() || (!wire->held_up && dice_.one_in(30)));
        });
        if (weather == Weather::silent) return;
        for (const auto& wire : wires_) {
            if (wire->idle() || wire->held_up || (faulty && dice_.one_in(wire->open ? 3 : 1) && !dice_.one_in(8)))
                continue;
            serve(*wire, faulty ? 1 + dice_.below(4) : 100);
        }
    }

    void fence(Wire& wire) {
        wire.epoch = ++epochs_[wire.context.reader.id];
        wire.wipes_at_fence = history_.wipes;
    }

    bool recover(Wire& wire, const std::string& receipt) {
        fence(wire);
        wire.uncommitted.clear();
        return committed_.contains(receipt);
    }

    std::optional<bool> commit(Wire& wire) {
        if (is_shut_out(wire)) return std::nullopt;
        for (const auto index : std::exchange(wire.uncommitted, {})) arrive(wire, index);
        committed_.insert(std::exchange(wire.receipt, {}));
        return true;
    }

    Weather weather = Weather::fine;
    Guard guard = Guard::none;
    int sessions_opened = 0;
    bool faulty = true;
    bool poison_is_mended = false;
    std::string topic_down;

private:
    [[nodiscard]] bool is_shut_out(const Wire& wire) { return wire.epoch != epochs_[wire.context.reader.id]; }

    void arrive(const Wire& wire, std::size_t index) {
        history_.arrive(wire.context.reader.route, {.index = index,
                                                    .reader = wire.context.reader.id,
                                                    .fenced_across_wipe = wire.wipes_at_fence != wire.wipes_at_open});
    }

    void serve(Wire& wire, std::size_t count) {
        if (weather == Weather::refusing && guards(wire, Guard::patience)) return;
        if (fenced() && !wire.context.transactional && wire.may_send && is_shut_out(wire)) {
            wire.broken = true;
            wire.queue.clear();
            wire.staged.clear();
        }
        // A settlement covers all that its poll answers, so nothing is staged between the two.
        for (; wire.may_send && wire.settlements.empty() && count > 0 && !wire.queue.empty(); --count) move_one(wire);
        if (std::exchange(wire.commit_asked, false)) commit_staged(wire);
        if (wire.request) {
            wire.answer = weather == Weather::fine ? std::exchange(wire.request, {})() : std::nullopt;
            wire.broken = !wire.answer || (faulty && dice_.one_in(8));
        }
        if (wire.open && (wire.may_send || wire.answer || wire.broken)) wire.context.wake();
    }

    /// A transaction that is reported as failed may have committed all the same.
    void commit_staged(Wire& wire) {
        for (const auto& [topic, indexes] : std::exchange(wire.staged, {})) {
            const bool committed = weather == Weather::fine && !(faulty && dice_.one_in(6));
            if (committed || dice_.one_in(3)) {
                for (const auto index : indexes) arrive(wire, index);
            }
            wire.settlements.push_back({topic, committed, "simulated"});
            if (!committed) skip_queued(wire, topic);
        }
    }

    void skip_queued(Wire& wire, const std::string& topic) const {
        std::erase_if(wire.queue, [&](const Wire::Item& item) {
            if (history_.written[item.index].message.topic != topic) return false;
            wire.results.push_back({item.entry, Outcome::skipped});
            return true;
        });
    }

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
        if (guards(wire, Guard::staging)) {
            if (outcome == Outcome::delivered) {
                wire.results.back().outcome = Outcome::staged;
                wire.staged[history_.written[item.index].message.topic].push_back(item.index);
            }
        } else if (outcome == Outcome::delivered || (outcome == Outcome::retry && dice_.one_in(3))) {
            // A message can also arrive though its answer says otherwise.
            if (wire.context.transactional) {
                wire.uncommitted.push_back(item.index);
            } else {
                arrive(wire, item.index);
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
                const auto fails_it = [&](const auto& one) { return !one.committed && one.topic == entry.topic; };
                if (wire_->aborted || wire_->failed.contains(entry.lane) ||
                    std::ranges::any_of(wire_->settlements, fails_it)) {
                    wire_->results.push_back({&entry, Outcome::skipped});
                } else {
                    wire_->queue.push_back({&entry, entry.lane, index_of(entry.payload.value()), entry.size()});
                }
            }
            std::size_t bytes = 0;
            for (const auto& item : wire_->queue) bytes += item.size + 256;
            owner_.history_.expect(bytes <= owner_.most_bytes_, "bounded: more in flight than in_flight_bytes");
            if (!wire_->may_send) take_token();
        }

        std::vector<outbox::Result> poll() override {
            if (wire_->broken && !wire_->context.transactional) throw outbox::Error{"the session is shut out"};
            wire_->failed.clear();
            aborted_ = wire_->aborted;
            return std::exchange(wire_->results, {});
        }

        void commit_staged() override { wire_->commit_asked = !owner_.dead_ && !wire_->staged.empty(); }
        std::vector<outbox::Settlement> take_settlements() override { return std::exchange(wire_->settlements, {}); }

        [[nodiscard]] bool outlasts_stalls() const override {
            return owner_.destination_.guards(*wire_, Destination::Guard::patience) && !wire_->queue.empty();
        }

        [[nodiscard]] std::string outage() const override {
            return outlasts_stalls() && owner_.destination_.weather == Destination::Weather::refusing ? "simulated"
                                                                                                      : "";
        }

        Transactions& transactions() override { return *this; }

    private:
        /// Asks for the lease before the request and after its answer, or it could shut out its successor and then
        /// send. It goes on by itself, as a session with a thread of its own does while its relay is stuck.
        void take_token() {
            if (!wire_->context.holds_lease()) throw outbox::Error{"the lease is gone"};
            ask([&to = owner_.destination_, &wire = *wire_]() -> std::optional<bool> {
                to.fence(wire);
                wire.may_send = wire.open && wire.context.holds_lease();
                return wire.may_send ? std::optional{true} : std::nullopt;
            });
        }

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
