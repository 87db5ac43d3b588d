#include "exactly_once_channel.hpp"

#include "transactions.hpp"
#include "transactions_topic.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

namespace outbox::kafka {

ExactlyOnceChannel::ExactlyOnceChannel(const Surroundings& surroundings)
    : Channel{surroundings, exactly_once_settings(surroundings.options, surroundings.context.reader),
              Sender::Mode::exactly_once},
      options_{surroundings.options},
      context_{surroundings.context},
      token_key_{transactional_id(context_.reader)},
      task_{context_.wake} {}

void ExactlyOnceChannel::poll(std::vector<Result>& results) {
    // A job that is under way has its own outcome, which only it or a recovery can tell.
    if (task_.started()) return;
    sender.collect(results, [this](const Producer::Report& report) {
        if (token_ && report.record->entry == &*token_)
            receipt_ = {options_.transactions_topic, report.partition, report.offset, token_->id};
    });
    aborted_ = sender.resolve(results, true) || aborted_;
    if (token_) take_token(results);
    advance();
}

void ExactlyOnceChannel::advance() {
    if (sender.outgoing().empty() || aborted_) return;
    if (!std::exchange(in_transaction_, true)) begin_transaction(sender.producer().handle());
    sender.pump();
}

std::optional<bool> ExactlyOnceChannel::recover(std::string_view receipt) {
    if (!task_.started()) {
        sender.restart();
        forget_transaction();
        aborted_ = false;
        task_.start(
            [this, producer = sender.producer().handle(), receipt = std::string{receipt}](const std::stop_token& stop) {
                if (!topic_checked_) prepare_transactions_topic(producer, options_.transactions_topic, stop);
                topic_checked_ = true;
                fence_earlier_owners(producer, context_, stop);
                return !receipt.empty() && was_committed(Receipt::decode(receipt), options_, *context_.logger, stop);
            });
    }
    return await_job();
}

std::optional<bool> ExactlyOnceChannel::await_job() {
    auto& producer = sender.producer();
    producer.poll([](auto) {});
    if (const auto outage = producer.wire().outage(true, std::chrono::steady_clock::now()))
        throw Error{"the destination is unavailable: " + *outage};
    return task_.result();
}

std::optional<std::string> ExactlyOnceChannel::seal() {
    if (!token_) {
        // One key for each reader, so compaction keeps just its last committed token.
        token_ = {.id = Uuid::generate(), .topic = options_.transactions_topic, .key = token_key_, .payload = ""};
        token_->lane = lane_of(*token_);
        incoming.push_back(&*token_);
        submit();
    }
    return receipt_ ? std::optional{receipt_->encode()} : std::nullopt;
}

/// The token's result is ours, not the relay's.
void ExactlyOnceChannel::take_token(std::vector<Result>& results) {
    const auto found = std::ranges::find(results, &token_.value(), &Result::entry);
    if (found == results.end()) return;
    if (!receipt_ && found->outcome != Outcome::skipped && found->outcome != Outcome::unavailable) {
        throw Error{fmt::format("cannot write to {}: {}", options_.transactions_topic, found->reason)};
    }
    // The topic may be what failed.
    if (!receipt_) topic_checked_ = false;
    results.erase(found);
}

bool ExactlyOnceChannel::commit() {
    if (!task_.started()) {
        task_.start([producer = sender.producer().handle()](const std::stop_token& stop) {
            commit_transaction(producer, stop);
            return true;
        });
    }
    if (!await_job()) return false;
    if (!std::exchange(renewing_, false) && sender.producer().wire().lost_a_commit()) {
        // Under the same epoch, that request would commit whatever part of the next transaction it met.
        renewing_ = true;
        sender.restart();
        task_.start([this, producer = sender.producer().handle()](const std::stop_token& stop) {
            fence_earlier_owners(producer, context_, stop);
            return true;
        });
        return false;
    }
    forget_transaction();
    return true;
}

void ExactlyOnceChannel::forget_transaction() {
    in_transaction_ = false;
    token_.reset();
    receipt_.reset();
}

void ExactlyOnceChannel::request_stop() {
    task_.request_stop();
    Channel::request_stop();
}

}  // namespace outbox::kafka
