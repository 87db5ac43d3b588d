#include "exactly_once_channel.hpp"

#include "transactions.hpp"
#include "transactions_topic.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

namespace outbox::kafka {

ExactlyOnceChannel::ExactlyOnceChannel(const ChannelContext& context)
    : Channel{context, exactly_once_settings(context.options, context.session.reader), Sender::Mode::exactly_once},
      options_{context.options},
      context_{context.session},
      token_key_{transactional_id(context_.reader)},
      task_{context_.wake} {}

void ExactlyOnceChannel::poll(std::vector<Result>& results) {
    // While a recovery or a commit is under way, only that job or a later recovery can tell its outcome.
    if (task_.started()) return;
    sender.poll(results, [this](const Producer::Report& report) {
        if (token_ && report.record->entry == &*token_)
            receipt_ = {.topic = options_.transactions_topic,
                        .partition = report.partition,
                        .offset = report.offset,
                        .token = token_->id};
    });
    aborted_ = sender.answer_failures(results, true) || aborted_;
    if (token_) take_token_result(results);
    advance();
}

void ExactlyOnceChannel::advance() {
    if (sender.outgoing().empty() || aborted_) return;
    if (!std::exchange(in_transaction_, true)) begin_transaction(sender.producer().handle());
    sender.send_ready();
}

std::optional<bool> ExactlyOnceChannel::recover(std::string_view receipt) {
    if (!task_.started()) start_recovery(receipt);
    return poll_job();
}

void ExactlyOnceChannel::start_recovery(std::string_view receipt) {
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

/// Returns nothing while the job runs. Throws if the job failed or the cluster is unreachable.
std::optional<bool> ExactlyOnceChannel::poll_job() {
    auto& producer = sender.producer();
    producer.poll([](auto) {});
    if (const auto outage = producer.monitor().outage(true, std::chrono::steady_clock::now()))
        throw Error{"the destination is unavailable: " + *outage};
    return task_.result();
}

std::optional<std::string> ExactlyOnceChannel::seal() {
    if (!token_) {
        // Each reader has one key, so compaction keeps only the reader's last committed token.
        token_ = {.id = Uuid::generate(), .topic = options_.transactions_topic, .key = token_key_, .payload = ""};
        token_->lane = lane_of(*token_);
        incoming.push_back(&*token_);
        submit();
    }
    return receipt_ ? std::optional{receipt_->encode()} : std::nullopt;
}

/// Removes the token's result from `results`, because the relay did not submit the token.
void ExactlyOnceChannel::take_token_result(std::vector<Result>& results) {
    const auto found = std::ranges::find(results, &token_.value(), &Result::entry);
    if (found == results.end()) return;
    if (!receipt_ && found->outcome != Outcome::skipped && found->outcome != Outcome::unavailable) {
        throw Error{fmt::format("cannot write to {}: {}", options_.transactions_topic, found->reason)};
    }
    // The transactions topic may be the cause of the failure, so the next recovery checks it again.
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
    if (!poll_job()) return false;
    if (!std::exchange(replacing_producer_, false) && sender.producer().monitor().has_unanswered_commit()) {
        replace_producer();
        return false;
    }
    forget_transaction();
    return true;
}

/// An unanswered commit request may still arrive. Under the same producer epoch, it would commit whatever part of the
/// next transaction was written by then. A new producer has a new epoch.
void ExactlyOnceChannel::replace_producer() {
    replacing_producer_ = true;
    sender.restart();
    task_.start([this, producer = sender.producer().handle()](const std::stop_token& stop) {
        fence_earlier_owners(producer, context_, stop);
        return true;
    });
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
