#include "session.hpp"

#include <outbox/detail/text.hpp>

#include <algorithm>
#include <cstdint>

namespace outbox::kafka {
namespace {

using std::chrono::steady_clock;

/// A fatal error comes ahead of the report that explains it, and of those for what was already on the wire.
/// Some records never get one.
constexpr std::chrono::milliseconds last_reports{50};

enum class Blame : std::uint8_t { record, maybe_record, topic, nobody };

Blame blame_for(rd_kafka_resp_err_t error) {
    switch (error) {
        case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
        case RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE:
        case RD_KAFKA_RESP_ERR_INVALID_RECORD:
        case RD_KAFKA_RESP_ERR_INVALID_MSG:
        case RD_KAFKA_RESP_ERR_INVALID_MSG_SIZE:
            return Blame::record;
        case RD_KAFKA_RESP_ERR_UNKNOWN:
        case RD_KAFKA_RESP_ERR_POLICY_VIOLATION:
            return Blame::maybe_record;
        case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
        case RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION:
        case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
        case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_ID:
        case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
        case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
        case RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP:
        case RD_KAFKA_RESP_ERR_UNSUPPORTED_COMPRESSION_TYPE:
            return Blame::topic;
        default:
            return Blame::nobody;
    }
}

}  // namespace

KafkaSession::KafkaSession(std::shared_ptr<const KafkaOptions> options, SessionContext context)
    : options_{std::move(options)},
      context_{std::move(context)},
      settings_{producer_settings(*options_)},
      outgoing_{partitioner_of(settings_)},
      task_{context_.wake} {
    if (context_.transactional) {
        make_transactional(settings_, context_.reader);
    } else {
        producer_ = std::make_unique<Producer>(*options_, settings_, context_);
    }
}

void KafkaSession::submit(std::span<const Entry> entries) {
    if (context_.transactional && !std::exchange(in_transaction_, true)) begin_transaction(producer_->handle());
    outgoing_.add(entries, steady_clock::now());
    pump();
}

std::vector<Result> KafkaSession::poll() {
    std::vector<Result> results;
    if (producer_) {
        producer_->poll([&](auto reports) { take_batch(reports, results); });
        watch_topics();
        spoiled_ = spoiled_ || producer_->fatal() || producer_->outage();
        // A commit that is under way has its own outcome, which only it or a recovery can tell.
        if ((troubled_ || spoiled_) && !task_.started()) resolve(results);
    }
    if (token_) take_token(results);
    pump();
    return results;
}

void KafkaSession::give_up(std::string_view topic) {
    const auto found = outgoing_.topics().find(topic);
    if (found == outgoing_.topics().end() || !producer_) return;
    found->second.outage = "it rejects message after message";
    troubled_ = explained_ = true;
    context_.wake();
}

void KafkaSession::pump() {
    if (outgoing_.empty() || troubled_ || spoiled_) return;
    if (!producer_) producer_ = std::make_unique<Producer>(*options_, settings_, context_);
    const auto send = [&](Record& record) {
        const auto error = producer_->send(record);
        if (error == RD_KAFKA_RESP_ERR_NO_ERROR) return true;
        // With others of its topic under way, the cause may lie with one of those. It is offered again after them.
        if (record.topic->sent == 0) {
            note_failure(record, error, 1);
            context_.wake();
        }
        return false;
    };
    outgoing_.pump(send, steady_clock::now());
    for (auto& [name, topic] : outgoing_.topics()) {
        if (topic.doubted && !topic.ready.empty()) producer_->examine(topic);
    }
}

void KafkaSession::take_batch(std::span<const Producer::Report> reports, std::vector<Result>& results) {
    const auto now = steady_clock::now();
    std::size_t refused_bytes = 0;
    for (const auto [record, error, partition, offset] : reports) {
        Outgoing::returned(*record);
        // With no offset, librdkafka has only inferred success from that of a later batch. That is wrong if the
        // broker had not seen this producer before, so such a record is sent again.
        if (error == RD_KAFKA_RESP_ERR_NO_ERROR && offset >= 0 && record->heads_lane()) {
            if (token_ && record->entry == &*token_)
                receipt_ = {options_->transactions_topic, partition, offset, token_->id};
            results.push_back(outgoing_.confirm(*record, now));
            producer_has_delivered_ = true;
            continue;
        }
        note_failure(*record, error, reports.size());
        // Only a record that never had a partition leaves no trace in the producer, and none does in a transaction.
        spoiled_ = spoiled_ || blame_for(error) != Blame::topic || context_.transactional;
        if (error == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE) refused_bytes += record->entry->size() + 48;
    }
    // The topic's limit is on batches, and is evidently below this one.
    if (refused_bytes > 0) {
        auto& size = settings_.at("batch.size");
        size = std::to_string(std::min<std::size_t>(std::stoull(size, nullptr, 0), refused_bytes / 2));
    }
}

void KafkaSession::note_failure(Record& record, rd_kafka_resp_err_t error, std::size_t batch_size) {
    troubled_ = true;
    const auto blame = blame_for(error);
    if (blame == Blame::nobody) {
        spoiled_ = true;
        return;
    }
    explained_ = true;
    if (blame == Blame::topic) {
        record.topic->outage = rd_kafka_err2str(error);
    } else if (batch_size > 1) {
        outgoing_.suspect(record, std::max<std::size_t>(batch_size / 16, 1));
    } else {
        record.verdict = blame == Blame::record ? Outcome::rejected : Outcome::retry;
        record.reason = rd_kafka_err2str(error);
    }
}

/// librdkafka retries a partition with no leader for ever, while its records take up the room of other topics.
void KafkaSession::watch_topics() {
    const auto now = steady_clock::now();
    const auto timeout = options_->topic_timeout;
    const auto give_up_on = [&](Topic& topic) {
        topic.outage = "it does not confirm, though the cluster answers: a partition may lack a leader or replicas";
        topic.stalled = {now};
        troubled_ = explained_ = true;
    };
    if (Topic* topic = outgoing_.overtaken(timeout)) give_up_on(*topic);
    for (auto& [name, topic] : outgoing_.topics()) {
        if (topic.outage) troubled_ = explained_ = true;
        const auto doubt_at = topic.progress_at + timeout / 2;
        if (topic.sent == 0 || now < doubt_at) continue;
        if (producer_->answered_at() < doubt_at) {
            producer_->ping(topic);
        } else if (now >= producer_->answered_at() + timeout / 2) {
            give_up_on(topic);
        }
    }
}

void KafkaSession::resolve(std::vector<Result>& results) {
    bool sending = false;
    for (const auto& [name, topic] : outgoing_.topics()) {
        sending = sending || topic.sent > 0;
        spoiled_ = spoiled_ || (topic.outage && topic.sent > 0);
    }
    std::optional<Result> others;
    if (spoiled_) {
        if (producer_->fatal() && sending && !context_.transactional) {
            if (!spoiled_at_) spoiled_at_ = steady_clock::now();
            if (steady_clock::now() < *spoiled_at_ + last_reports) return;
        }
        auto outage = producer_->outage().value_or("");
        // A transaction that names a forbidden topic aborts without saying which, so they are tried one by one.
        if (Topic* culprit = outgoing_.on_trial();
            culprit != nullptr && outage.empty() && !explained_ && !producer_->fatal()) {
            culprit->outage = "it cannot join a transaction: check that the relay may write to it";
        } else if (outage.empty() && !explained_) {
            for (auto& [name, topic] : outgoing_.topics()) topic.suspected = context_.transactional;
            // A new producer may well fail just as this one did.
            if (!producer_has_delivered_) outage = producer_->fatal().value_or("the producer failed");
        }
        aborted_ = context_.transactional;
        if (aborted_) others = {nullptr, Outcome::skipped};
        if (!outage.empty()) others = {nullptr, Outcome::unavailable, outage};
        drop_producer();
    }
    outgoing_.answer_failed(results, others);
    if (spoiled_) outgoing_.restart();
    troubled_ = spoiled_ = explained_ = false;
    spoiled_at_.reset();
}

void KafkaSession::drop_producer() {
    producer_.reset();
    producer_has_delivered_ = in_transaction_ = false;
}

std::optional<bool> KafkaSession::recover(std::string_view receipt) {
    if (!task_.started()) {
        drop_producer();
        outgoing_.restart();
        troubled_ = spoiled_ = explained_ = aborted_ = false;
        token_.reset();
        receipt_.reset();
        producer_ = std::make_unique<Producer>(*options_, settings_, context_);
        task_.start([this, receipt = std::string{receipt}](const std::stop_token& stop) {
            if (!topic_checked_) prepare_transactions_topic(producer_->handle(), options_->transactions_topic, stop);
            topic_checked_ = true;
            fence_earlier_owners(producer_->handle(), stop);
            return !receipt.empty() && was_committed(Receipt::decode(receipt), *options_, *context_.log, stop);
        });
    }
    producer_->poll([](auto) {});
    if (const auto& outage = producer_->outage()) throw Error{"the destination is unavailable: " + *outage};
    return task_.result();
}

std::optional<std::string> KafkaSession::seal() {
    if (!token_) {
        // One key for each reader, so compaction keeps just its last committed token.
        token_ = {.id = Uuid::generate(),
                  .topic = options_->transactions_topic,
                  .key = settings_.at("transactional.id"),
                  .payload = ""};
        token_->lane = lane_of(*token_);
        submit({&*token_, 1});
    }
    return receipt_ ? std::optional{receipt_->encode()} : std::nullopt;
}

/// The token's result is ours, not the relay's.
void KafkaSession::take_token(std::vector<Result>& results) {
    const auto found = std::ranges::find(results, &token_.value(), &Result::entry);
    if (found == results.end()) return;
    if (!receipt_ && found->outcome != Outcome::skipped && found->outcome != Outcome::unavailable) {
        throw Error{detail::cat("cannot write to ", options_->transactions_topic, ": ", found->reason)};
    }
    results.erase(found);
}

bool KafkaSession::commit() {
    if (!task_.started()) {
        task_.start([this](const std::stop_token& stop) {
            commit_transaction(producer_->handle(), stop);
            return true;
        });
    }
    if (!task_.result()) return false;
    in_transaction_ = false;
    token_.reset();
    receipt_.reset();
    return true;
}

}  // namespace outbox::kafka
