#include "fenced_channel.hpp"

#include "transactions.hpp"

#include <outbox/util/current_error.hpp>

namespace outbox::kafka {
namespace {

using std::chrono::steady_clock;

/// An idle producer is dropped after this time. It has threads and connections, and a route may have many topics that
/// are seldom written.
constexpr std::chrono::minutes max_idle_time{5};

}  // namespace

FencedChannel::FencedChannel(const ChannelContext& context, Settings settings, std::string topic, ProducerQuota& quota)
    : Channel{context, fenced_settings(std::move(settings), context.session.reader, topic), Sender::Mode::fenced},
      context_{context.session},
      topic_{std::move(topic)},
      quota_{quota},
      task_{context_.wake} {}

void FencedChannel::poll(std::vector<Result>& results) {
    if (state_ == State::unfenced && sender.outgoing().empty()) return quota_.withdraw(this);
    take_job_result();
    poll_sender(results);
    if (state_ == State::fencing && transactions_are_forbidden(sender.producer().handle())) {
        forbidden_ = true;
        return;
    }
    if (task_.started()) check_job_for_stall();
    if (sender.has_failure() && !std::exchange(closing_, true)) {
        // An outage fails every channel at once, and each takes a while to stop. So they all start to stop in this
        // poll.
        request_stop();
        return context_.wake();
    }
    if (sender.has_failure()) answer_failures(results);
    advance();
}

/// A confirmed record is only staged until its transaction commits.
void FencedChannel::poll_sender(std::vector<Result>& results) {
    const auto before = results.size();
    sender.poll(results);
    for (auto& result : std::span{results}.subspan(before)) {
        if (result.outcome != Outcome::delivered) continue;
        result.outcome = Outcome::staged;
        staged_ = true;
    }
}

void FencedChannel::check_job_for_stall() {
    sender.check_stall(topic(), state_since_,
                       "its transaction does not start or end, though the cluster answers: a partition of it or of "
                       "__transaction_state may lack a leader or replicas");
    if (topic().outage) sender.fail_producer(*topic().outage);
}

void FencedChannel::take_job_result() {
    if (!task_.started()) return;
    try {
        if (!task_.result()) return;
    } catch (const Error&) {
        // Without the lease, the relay is about to close the session.
        if (!context_.holds_lease()) throw;
        return sender.fail_producer(util::current_error());
    }
    if (state_ == State::committing) {
        settlement_ = {.topic = topic_};
        staged_ = commit_wanted_ = false;
    }
    quota_.note_success();
    const bool had_its_turn = std::exchange(state_, State::between_transactions) == State::committing;
    state_since_ = steady_clock::now();
    if (sender.has_failure()) return;
    // An unanswered commit request could still arrive and end the next transaction. A new producer fences it.
    if (sender.producer().monitor().has_unanswered_commit() || (had_its_turn && quota_.contended())) drop_producer();
}

void FencedChannel::drop_producer() {
    task_.cancel();
    sender.restart();
    staged_ = commit_wanted_ = forbidden_ = closing_ = false;
    if (std::exchange(state_, State::unfenced) == State::unfenced) return;
    quota_.release();
    context_.wake();
}

void FencedChannel::answer_failures(std::vector<Result>& results) {
    // In a transaction every failure costs the producer, so the job that uses the producer must end first.
    task_.cancel();
    sender.fail_producer(topic().outage.value_or("a record was refused"));
    sender.answer_failures(results, staged_);
    if (staged_) settlement_ = {.topic = topic_, .committed = false, .reason = sender.failure_reason()};
    drop_producer();
}

void FencedChannel::advance() {
    if (sender.has_failure() || task_.started() || forbidden_) return;
    if (commit_wanted_) {
        if (!sender.has_in_flight()) start_commit();
    } else if (sender.outgoing().empty()) {
        drop_producer_if_idle();
    } else if (state_ == State::unfenced) {
        if (quota_.acquire(this)) start_fencing();
    } else {
        if (state_ == State::between_transactions) begin();
        sender.send_ready();
    }
}

void FencedChannel::drop_producer_if_idle() {
    if (state_ == State::unfenced || staged_) return;
    if (quota_.contended() || steady_clock::now() >= state_since_ + max_idle_time) drop_producer();
}

void FencedChannel::start_fencing() {
    start(State::fencing, [this, producer = sender.producer().handle()](const std::stop_token& stop) {
        fence_earlier_owners(producer, context_, stop);
        return true;
    });
}

void FencedChannel::start_commit() {
    start(State::committing, [producer = sender.producer().handle()](const std::stop_token& stop) {
        commit_transaction(producer, stop);
        return true;
    });
}

void FencedChannel::begin() {
    try {
        begin_transaction(sender.producer().handle());
        state_ = State::in_transaction;
    } catch (const Error&) {
        sender.fail_producer(util::current_error());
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
    sender.mark_unavailable(topic(), std::move(reason));
    answer_failures(results);
}

void FencedChannel::request_stop() {
    task_.request_stop();
    Channel::request_stop();
}

}  // namespace outbox::kafka
