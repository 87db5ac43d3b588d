#include "fenced_channel.hpp"

#include "transactions.hpp"

#include <outbox/util/current_error.hpp>

namespace outbox::kafka {
namespace {

using std::chrono::steady_clock;

/// A producer has threads and connections, and a route may have many topics that are seldom written.
constexpr std::chrono::minutes longest_idleness{5};

}  // namespace

FencedChannel::FencedChannel(const Surroundings& surroundings, Settings settings, std::string topic,
                             ProducerQuota& quota)
    : Channel{surroundings, fenced_settings(std::move(settings), surroundings.context.reader, topic),
              Sender::Mode::fenced},
      context_{surroundings.context},
      topic_{std::move(topic)},
      quota_{quota},
      task_{context_.wake} {}

void FencedChannel::poll(std::vector<Result>& results) {
    if (state_ == State::unfenced && sender.outgoing().empty()) return quota_.withdraw(this);
    const auto before = results.size();
    take_job_result();
    sender.collect(results);
    for (auto& result : std::span{results}.subspan(before)) {
        if (result.outcome != Outcome::delivered) continue;
        result.outcome = Outcome::staged;
        staged_ = true;
    }
    if (state_ == State::fencing && transactions_are_forbidden(sender.producer().handle())) {
        forbidden_ = true;
        return;
    }
    if (task_.started()) {
        sender.watch(topic(), state_since_,
                     "its transaction does not start or end, though the cluster answers: a partition of it or of "
                     "__transaction_state may lack a leader or replicas");
        if (topic().outage) sender.spoil(*topic().outage);
    }
    if (sender.troubled() && !std::exchange(closing_, true)) {
        // An outage ends every channel's producer at once, and each takes a while.
        request_stop();
        return context_.wake();
    }
    if (sender.troubled()) resolve(results);
    advance();
}

void FencedChannel::take_job_result() {
    if (!task_.started()) return;
    try {
        if (!task_.result()) return;
    } catch (const Error&) {
        // Without the lease, the relay is about to close the session.
        if (!context_.holds_lease()) throw;
        return sender.spoil(util::current_error());
    }
    if (state_ == State::committing) {
        settlement_ = {topic_};
        staged_ = commit_wanted_ = false;
    }
    quota_.note_success();
    const bool had_its_turn = std::exchange(state_, State::between_transactions) == State::committing;
    state_since_ = steady_clock::now();
    if (sender.troubled()) return;
    if (sender.producer().wire().lost_a_commit() || (had_its_turn && quota_.contended())) drop_producer();
}

void FencedChannel::drop_producer() {
    task_.cancel();
    sender.restart();
    staged_ = commit_wanted_ = forbidden_ = closing_ = false;
    if (std::exchange(state_, State::unfenced) == State::unfenced) return;
    quota_.release();
    context_.wake();
}

void FencedChannel::resolve(std::vector<Result>& results) {
    // The job uses the producer, and any trouble costs that here.
    task_.cancel();
    sender.spoil(topic().outage.value_or("a record was refused"));
    sender.resolve(results, staged_);
    if (staged_) settlement_ = {topic_, false, sender.failure()};
    drop_producer();
}

void FencedChannel::advance() {
    if (sender.troubled() || task_.started() || forbidden_) return;
    if (commit_wanted_) {
        if (sender.sending()) return;
        return start(State::committing, [producer = sender.producer().handle()](const std::stop_token& stop) {
            commit_transaction(producer, stop);
            return true;
        });
    }
    if (sender.outgoing().empty()) {
        const bool unwanted = quota_.contended() || steady_clock::now() >= state_since_ + longest_idleness;
        if (state_ != State::unfenced && !staged_ && unwanted) drop_producer();
    } else if (state_ == State::unfenced) {
        if (!quota_.acquire(this)) return;
        start(State::fencing, [this, producer = sender.producer().handle()](const std::stop_token& stop) {
            fence_earlier_owners(producer, context_, stop);
            return true;
        });
    } else {
        if (state_ == State::between_transactions) begin();
        sender.pump();
    }
}

void FencedChannel::begin() {
    try {
        begin_transaction(sender.producer().handle());
        state_ = State::in_transaction;
    } catch (const Error&) {
        sender.spoil(util::current_error());
        context_.wake();
    }
}

void FencedChannel::start(State state, std::function<bool(const std::stop_token&)> job) {
    state_ = state;
    state_since_ = steady_clock::now();
    task_.start(std::move(job));
}

void FencedChannel::commit_staged() {
    commit_wanted_ = staged_;
    if (staged_) advance();
}

std::vector<const Entry*> FencedChannel::take_back() {
    drop_producer();
    return sender.outgoing().take_back();
}

void FencedChannel::park(std::string reason, std::vector<Result>& results) {
    sender.give_up(topic(), std::move(reason));
    resolve(results);
}

void FencedChannel::request_stop() {
    task_.request_stop();
    Channel::request_stop();
}

}  // namespace outbox::kafka
