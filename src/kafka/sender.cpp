#include "sender.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cstdint>
#include <utility>

namespace outbox::kafka {
namespace {

using std::chrono::steady_clock;

/// How long to wait for delivery reports after a fatal error. The error comes before the report that explains it, and
/// before the reports of other requests in flight. Some records never get a report.
constexpr std::chrono::milliseconds last_reports_wait{50};

/// How long a topic may stall behind a broker that is alive but silent, before the topic is parked anyway.
constexpr std::chrono::minutes max_broker_silence{1};

/// Roughly what a record's framing and its id header add to an entry's size.
constexpr std::size_t record_overhead_bytes = 48;

/// A success with no offset is one that librdkafka inferred from the success of a later batch. That inference is wrong
/// if the broker had not seen this producer before, so such a record is sent again.
bool confirms_delivery(const Producer::Report& report) {
    return report.error == RD_KAFKA_RESP_ERR_NO_ERROR && report.offset >= 0 && report.record->is_lane_head();
}

/// Whether the reports of a batch show which of its records are invalid.
bool singles_out_records(std::span<const Producer::Report> reports) {
    return reports.size() == 1 ||
           std::ranges::count(reports, RD_KAFKA_RESP_ERR__INVALID_DIFFERENT_RECORD, &Producer::Report::error) > 0;
}

/// Whether a topic that has owed an answer `since` that time is itself at fault, and not the cluster or the network.
bool is_topic_at_fault(const Producer& producer, Cutoff since, Cutoff now, Duration half_timeout) {
    const bool cluster_answers = now <= producer.answered_at() + half_timeout;
    // When the cluster comes back from an outage, the topic gets time to show that it is back too.
    const bool had_time = now >= std::max(producer.answering_since(), since + half_timeout) + half_timeout;
    return cluster_answers && had_time && (!producer.has_silent_broker(now) || now >= since + max_broker_silence);
}

}  // namespace

Sender::Sender(const ChannelContext& context, Settings settings, Mode mode)
    : context_{context},
      settings_{std::move(settings)},
      mode_{mode},
      outgoing_{partitioner_of(settings_),
                [this](std::string_view topic) {
                    return TopicLimits{context_.topic_configs.get(topic), compresses(settings_)};
                },
                [this](const Entry& entry) { return context_.session.has_expired(entry); }} {}

Producer& Sender::producer() {
    if (!producer_) producer_ = std::make_unique<Producer>(context_.options, settings_, context_.session);
    return *producer_;
}

bool Sender::has_in_flight() {
    return std::ranges::any_of(outgoing_.topics(), [](const auto& item) { return item.second.in_flight > 0; });
}

void Sender::add(std::span<const Entry* const> entries) {
    outgoing_.add(entries, steady_clock::now());
    // Risky records are dealt with in a poll, and there may be no delivery report to cause that poll.
    if (std::ranges::any_of(outgoing_.topics(), [](const auto& item) { return !item.second.risky.empty(); }))
        context_.session.wake();
}

void Sender::send_ready() {
    if (outgoing_.empty() || has_failure()) return;
    Producer& target = producer();
    const auto send = [&](Record& record) {
        const auto error = target.send(record);
        if (error == RD_KAFKA_RESP_ERR_NO_ERROR) return true;
        // If other records of the topic are in flight, one of them may be the cause. This one is offered again later.
        if (record.topic->in_flight == 0) {
            note_failure(record, error, cause_of(error), 1);
            context_.session.wake();
        }
        return false;
    };
    outgoing_.send_ready(send, steady_clock::now());
    if (outgoing_.has_expired_head()) context_.session.wake();
    for (auto& [name, topic] : outgoing_.topics()) {
        if (topic.needs_check && topic.unanswered > 0) target.check_topic(topic);
    }
}

void Sender::poll(std::vector<Result>& results, const OnConfirmed& on_confirmed) {
    for_each_producer([&](Producer& each) {
        each.poll([&](auto reports) { handle_batch(reports, results, on_confirmed); });
        if (each.fatal()) fail_producer(*each.fatal());
    });
    if (producer_) {
        check_topics();
        check_request_size();
        check_cluster();
    }
    if (!has_failure()) outgoing_.answer_expired(results);
    for (auto& [name, topic] : outgoing_.topics()) {
        if (topic.risky.empty() || has_failure()) continue;
        std::erase_if(topic.risky, [&](Record* record) { return reject_or_send_risky(*record, results); });
    }
}

/// Returns false if the record must wait.
bool Sender::reject_or_send_risky(Record& record, std::vector<Result>& results) {
    const Topic& topic = *record.topic;
    if (auto reason = record.rejection()) {
        // If a page's rejections came before its deliveries, the relay would think that the topic rejects everything.
        if (topic.in_flight > 0 && topic.newest_confirmed < record.submitted_at()) return false;
        outgoing_.reject_risky(record, std::move(*reason), results);
        return true;
    }
    if (!topic.limits.violates_config(*record.entry)) return send_risky(record);
    // The configuration is older than the record, and may have changed.
    context_.topic_configs.refresh(topic.name);
    return false;
}

/// Returns false if the record must wait.
bool Sender::send_risky(Record& record) {
    record.risky = record.topic->limits.is_risky(*record.entry);
    // With transactions there is no unbatched producer, because it would write outside the transaction.
    if (record.risky && mode_ == Mode::idempotent) return send_unbatched(record);
    record.topic->ready.push_back(&record);
    return true;
}

/// Returns false if the record must wait.
bool Sender::send_unbatched(Record& record) {
    Topic& topic = *record.topic;
    if (topic.needs_check || topic.failed || has_failure()) return false;
    if (!unbatched_producer_)
        unbatched_producer_ =
            std::make_unique<Producer>(context_.options, unbatched_settings(settings_), context_.session);
    if (topic.in_flight == 0) topic.progress_at = steady_clock::now();
    if (const auto error = unbatched_producer_->send(record); error != RD_KAFKA_RESP_ERR_NO_ERROR) {
        note_failure(record, error, cause_of(error), 1);
        fail_producer(rd_kafka_err2str(error));
        return false;
    }
    Outgoing::mark_in_flight(record);
    return true;
}

void Sender::handle_batch(std::span<const Producer::Report> reports, std::vector<Result>& results,
                          const OnConfirmed& on_confirmed) {
    const auto now = steady_clock::now();
    const bool singled_out = singles_out_records(reports);
    std::size_t refused_bytes = 0;
    for (const auto& report : reports) {
        Record& record = *report.record;
        Outgoing::mark_reported(record);
        if (confirms_delivery(report)) {
            if (on_confirmed) on_confirmed(report);
            results.push_back(outgoing_.confirm(record, now));
            producer_has_delivered_ = true;
            continue;
        }
        const auto cause = cause_of(report.error, record, singled_out);
        const bool was_unbatched = record.risky && mode_ == Mode::idempotent;
        if (was_unbatched && (cause == FailureCause::batch_size || cause == FailureCause::this_record)) {
            reject_unbatched(report, cause, now, results);
            continue;
        }
        note_failure(record, report.error, cause, reports.size());
        // The producer survives only the failure of a record that never had a partition, and not in a transaction.
        if (cause != FailureCause::topic || mode_ != Mode::idempotent) fail_producer(rd_kafka_err2str(report.error));
        if (cause == FailureCause::batch_size && reports.size() > 1)
            refused_bytes += record.entry->size() + record_overhead_bytes;
    }
    if (refused_bytes > 0) shrink_batches(refused_bytes, *reports.front().record->topic);
}

void Sender::reject_unbatched(const Producer::Report& report, FailureCause cause, Cutoff now,
                              std::vector<Result>& results) {
    Record& record = *report.record;
    record.topic->progress_at = now;
    if (cause == FailureCause::batch_size)
        record.topic->limits.note_too_large(*record.entry, record.submitted_at(), now);
    record.too_large = cause == FailureCause::batch_size;
    record.reason = rd_kafka_err2str(report.error);
    outgoing_.reject_risky(record, record.explain_failure(), results);
}

void Sender::note_failure(Record& record, rd_kafka_resp_err_t error, FailureCause cause, std::size_t batch_records) {
    Topic& topic = *record.topic;
    if (cause == FailureCause::unknown) return fail_producer(rd_kafka_err2str(error));
    if (cause == FailureCause::topic) return mark_unavailable(topic, rd_kafka_err2str(error));
    health_.note_record_or_topic_failure();
    // The refusal may mean that the topic's configuration has changed.
    if (topic.limits.config().policy != CleanupPolicy::unreadable) context_.topic_configs.refresh(topic.name);
    note_refused_batch(record, error, cause, batch_records);
}

/// Decides whether a record of a refused batch is sent again, becomes a suspect, or has failed.
void Sender::note_refused_batch(Record& record, rd_kafka_resp_err_t error, FailureCause cause,
                                std::size_t batch_records) {
    const bool alone = batch_records == 1;
    if (cause == FailureCause::other_record || (cause == FailureCause::batch_size && !alone)) return;
    if (cause != FailureCause::this_record && !alone)
        return outgoing_.mark_suspect(record, std::max<std::size_t>(batch_records / 16, 1));
    auto& limits = record.topic->limits;
    if (cause == FailureCause::batch_size)
        limits.note_too_large(*record.entry, record.submitted_at(), steady_clock::now());
    if (cause == FailureCause::this_record) limits.note_invalid(*record.entry);
    record.failure = cause == FailureCause::possibly_a_record ? Outcome::retry : Outcome::rejected;
    record.reason = rd_kafka_err2str(error);
    record.too_large = cause == FailureCause::batch_size;
}

/// A record that is larger than a batch is sent alone, so smaller batches isolate the records that are too large.
void Sender::shrink_batches(std::size_t refused_bytes, const Topic& topic) {
    const auto limit = topic.limits.config().max_bytes;
    limit_batches(settings_, limit < refused_bytes ? limit : refused_bytes / 2);
}

void Sender::mark_unavailable(Topic& topic, std::string reason) {
    topic.outage = std::move(reason);
    health_.note_record_or_topic_failure();
}

/// librdkafka retries a partition with no leader for ever, while its records take up the room of other topics.
void Sender::check_topics() {
    constexpr std::string_view reason =
        "it does not confirm, though the cluster answers: a partition may lack a leader or replicas";
    if (const Record* overtaken = outgoing_.find_overtaken(context_.options.topic_timeout))
        check_stall(*overtaken->topic, overtaken->submitted_at(), reason);
    for (auto& [name, topic] : outgoing_.topics()) {
        if (topic.outage) health_.note_record_or_topic_failure();
        if (topic.in_flight > 0) check_stall(topic, topic.progress_at, reason);
    }
}

/// After half of `topic_timeout` this starts to ping the cluster. The second half shows whether the cluster answers.
void Sender::check_stall(Topic& topic, Cutoff since, std::string_view reason) {
    const auto now = steady_clock::now();
    const auto half_timeout = context_.options.topic_timeout / 2;
    if (now < since + half_timeout) return;
    Producer& current = producer();
    if (now >= current.answered_at() + half_timeout / 4) current.ping(topic);
    if (!is_topic_at_fault(current, since, now, half_timeout)) return;
    topic.stalled = {.at = now};
    mark_unavailable(topic, std::string{reason});
}

void Sender::check_request_size() {
    std::size_t disconnects = 0;
    for_each_producer([&](Producer& each) { disconnects += each.monitor().produce_disconnects(); });
    Record* largest = oversize_detector_.find_oversized(disconnects, outgoing_, settings_);
    if (largest == nullptr) return;
    if (const auto batch_size = number_in(settings_, "batch.size"); bytes_in_kafka(*largest->entry) <= batch_size) {
        shrink_batches(batch_size, *largest->topic);
    } else {
        largest->topic->limits.note_too_large(*largest->entry, largest->submitted_at(), steady_clock::now());
        // With compression another record's request may have been larger, so this record is first tried as a risky one.
        if (!compresses(settings_) || largest->risky) largest->failure = Outcome::rejected;
        largest->reason = "the broker closes the connection on it: see socket.request.max.bytes";
        largest->too_large = true;
    }
    health_.note_record_or_topic_failure();
    fail_producer("the broker closes the connection on a large request");
}

void Sender::check_cluster() {
    const bool idle = !has_in_flight();
    std::optional<std::string> outage;
    bool requests_may_arrive = false;
    for_each_producer([&](Producer& each) {
        auto& monitor = each.monitor();
        if (idle) monitor.note_idle();
        requests_may_arrive = requests_may_arrive || monitor.may_have_requests_in_flight();
        if (!outage) outage = monitor.outage(!outgoing_.empty(), steady_clock::now());
    });
    // A producer with transactions need not be kept, because its successor fences its late requests.
    const bool keep_producer = requests_may_arrive && mode_ == Mode::idempotent;
    outage_ = keep_producer ? outage.value_or("") : "";
    if (outage && !keep_producer) health_.note_unreachable(*outage);
}

bool Sender::answer_failures(std::vector<Result>& results, bool skip_rest) {
    if (!has_failure()) return false;
    // The only way to get a topic's records back from a producer is to destroy the producer.
    for (const auto& [name, topic] : outgoing_.topics()) {
        if (topic.outage && topic.in_flight > 0) fail_producer(*topic.outage);
    }
    if (!health_.must_be_replaced()) {
        outgoing_.answer_failed(results, std::nullopt);
        health_.reset();
        return false;
    }
    if (awaits_last_reports()) return false;

    std::optional<Result> fallback;
    if (const auto outage = diagnose_failure()) {
        fallback = Result{.outcome = Outcome::unavailable, .reason = *outage};
    } else if (skip_rest) {
        fallback = Result{.outcome = Outcome::skipped};
    }
    destroy_producers();
    outgoing_.answer_failed(results, fallback);
    restart();
    return true;
}

bool Sender::awaits_last_reports() {
    if (!producer().fatal() || !has_in_flight() || mode_ != Mode::idempotent) return false;
    if (!awaiting_reports_since_) awaiting_reports_since_ = steady_clock::now();
    return steady_clock::now() < *awaiting_reports_since_ + last_reports_wait;
}

/// Returns the reason if the producer's failure counts as an outage of the cluster. If a topic is the likely cause of
/// an unexplained failure, that topic gets the outage instead.
std::optional<std::string> Sender::diagnose_failure() {
    if (health_.state() == ProducerState::unreachable) return health_.reason();
    if (health_.state() != ProducerState::failed_unexplained) return std::nullopt;
    if (Topic* topic = find_topic_that_aborts()) {
        const auto error = producer().fatal().value_or(producer().monitor().last_error());
        topic->outage = fmt::format("it cannot join a transaction ({}): check that the relay may write to it",
                                    error.empty() ? health_.reason() : error);
        return std::nullopt;
    }
    // A transaction with a forbidden topic aborts without naming the topic, so the topics are tested one by one.
    for (auto& [name, topic] : outgoing_.topics()) topic.suspected = mode_ == Mode::exactly_once;
    if (producer_has_delivered_) return std::nullopt;
    return producer().fatal().value_or("the producer failed");
}

/// The topic to blame for an unexplained failure, or null.
Topic* Sender::find_topic_that_aborts() {
    // A fenced producer has one topic. If the producer delivered nothing, its successor is likely to fail too.
    if (mode_ == Mode::fenced && !producer_has_delivered_) return &outgoing_.topics().begin()->second;
    return producer().fatal() ? nullptr : outgoing_.topic_under_test();
}

void Sender::destroy_producers() {
    request_stop();
    producer_.reset();
    unbatched_producer_.reset();
    for (auto& [name, topic] : outgoing_.topics()) topic.in_flight = 0;
}

void Sender::restart() {
    destroy_producers();
    outgoing_.restart();
    health_.reset();
    oversize_detector_ = {};
    producer_has_delivered_ = false;
    awaiting_reports_since_.reset();
    outage_.clear();
}

void Sender::request_stop() {
    for_each_producer([](Producer& each) { each.request_stop(); });
}

}  // namespace outbox::kafka
