#include "sender.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cstdint>
#include <utility>

namespace outbox::kafka {
namespace {

using std::chrono::steady_clock;

/// A fatal error comes ahead of the report that explains it, and of those for what was already on the wire.
/// Some records never get one.
constexpr std::chrono::milliseconds last_reports{50};

/// How long a topic may stall behind a broker that is alive and silent, before it is parked all the same.
constexpr std::chrono::minutes longest_silence{1};

/// A broker closes the connection on a request that is over its limit. It takes this many closings to believe that.
/// Below the usual limit, other records must also have got through meanwhile: else it may be an outage.
constexpr int telling_cut_offs = 4;
constexpr std::size_t least_request_limit = 65'536;
constexpr std::size_t usual_request_limit = 1'000'000;

Blame blame_for(rd_kafka_resp_err_t error) {
    switch (error) {
        case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
        case RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE:
            return Blame::size;
        case RD_KAFKA_RESP_ERR_INVALID_RECORD:
            return Blame::record;
        case RD_KAFKA_RESP_ERR__INVALID_DIFFERENT_RECORD:
            return Blame::neighbour;
        case RD_KAFKA_RESP_ERR_INVALID_MSG:
        case RD_KAFKA_RESP_ERR_INVALID_MSG_SIZE:
            return Blame::some_record;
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

/// A batch in which every record is called invalid may be invalid as a whole, or for a cause in its topic, such as
/// the timestamps. One record without a key is known to be at fault if its topic has refused another.
Blame blame_for(const Producer::Report& report, bool singled_out) {
    const auto blame = blame_for(report.error);
    const bool keyless_again = report.record->doubtful && !report.record->entry->key;
    return blame == Blame::record && !singled_out && !keyless_again ? Blame::some_record : blame;
}

}  // namespace

Sender::Sender(const Surroundings& surroundings, Settings settings, Mode mode)
    : surroundings_{surroundings},
      settings_{std::move(settings)},
      mode_{mode},
      outgoing_{partitioner_of(settings_), [this](std::string_view topic) {
                    return TopicLimits{surroundings_.inspector.facts(topic), compresses(settings_)};
                }} {}

Producer& Sender::producer() {
    if (!producer_) producer_ = std::make_unique<Producer>(surroundings_.options, settings_, surroundings_.context);
    return *producer_;
}

bool Sender::sending() {
    return std::ranges::any_of(outgoing_.topics(), [](const auto& item) { return item.second.sent > 0; });
}

void Sender::add(std::span<const Entry* const> entries) {
    outgoing_.add(entries, steady_clock::now());
    // Doubtful records are answered in a poll, and no report may come to ask for one.
    if (std::ranges::any_of(outgoing_.topics(), [](const auto& item) { return !item.second.doubtful.empty(); }))
        surroundings_.context.wake();
}

void Sender::pump() {
    if (outgoing_.empty() || troubled()) return;
    Producer& target = producer();
    const auto send = [&](Record& record) {
        const auto error = target.send(record);
        if (error == RD_KAFKA_RESP_ERR_NO_ERROR) return true;
        // With others of its topic under way, the cause may lie with one of those. It is offered again after them.
        if (record.topic->sent == 0) {
            note_failure(record, error, blame_for(error), 1);
            surroundings_.context.wake();
        }
        return false;
    };
    outgoing_.pump(send, steady_clock::now());
    for (auto& [name, topic] : outgoing_.topics()) {
        if (topic.doubted && topic.unanswered > 0) target.examine(topic);
    }
}

void Sender::collect(std::vector<Result>& results, const Confirmed& confirmed) {
    for (auto* one : {producer_.get(), trial_producer_.get()}) {
        if (one == nullptr) continue;
        one->poll([&](auto reports) { take_batch(reports, results, confirmed); });
        if (one->fatal()) spoil(*one->fatal());
    }
    if (producer_) {
        watch_topics();
        watch_cut_offs();
        watch_outage();
    }
    for (auto& [name, topic] : outgoing_.topics()) {
        if (!topic.doubtful.empty() && !troubled()) judge_doubtful(topic, results);
    }
}

void Sender::judge_doubtful(Topic& topic, std::vector<Result>& results) {
    std::erase_if(topic.doubtful, [&](Record* record) {
        const auto submitted_at = record->chunk->submitted_at;
        if (auto why = topic.limits.rejection(*record->entry, submitted_at)) {
            // Ahead of the deliveries around them, a page's rejections would look like a topic that takes nothing.
            if (topic.sent > 0 && topic.newest_confirmed < submitted_at) return false;
            outgoing_.fail_doubtful(*record, Outcome::rejected, std::move(*why), results);
            return true;
        }
        if (!topic.limits.breaks_settings(*record->entry)) return try_doubtful(*record);
        surroundings_.inspector.inspect(topic.name);
        return false;
    });
}

/// False if it must wait.
bool Sender::try_doubtful(Record& record) {
    Topic& topic = *record.topic;
    record.doubtful = topic.limits.doubts(*record.entry);
    // A second producer would write outside the transaction.
    if (mode_ != Mode::idempotent || !record.doubtful) {
        topic.ready.push_back(&record);
        return true;
    }
    if (topic.doubted || topic.failed || troubled()) return false;
    if (!trial_producer_) {
        trial_producer_ =
            std::make_unique<Producer>(surroundings_.options, trial_settings(settings_), surroundings_.context);
    }
    if (topic.sent == 0) topic.progress_at = steady_clock::now();
    if (const auto error = trial_producer_->send(record); error != RD_KAFKA_RESP_ERR_NO_ERROR) {
        note_failure(record, error, blame_for(error), 1);
        spoil(rd_kafka_err2str(error));
        return false;
    }
    Outgoing::entered(record);
    return true;
}

void Sender::take_batch(std::span<const Producer::Report> reports, std::vector<Result>& results,
                        const Confirmed& confirmed) {
    const auto now = steady_clock::now();
    const bool singled_out =
        reports.size() == 1 ||
        std::ranges::count(reports, RD_KAFKA_RESP_ERR__INVALID_DIFFERENT_RECORD, &Producer::Report::error) > 0;
    std::size_t refused_bytes = 0;
    for (const auto& report : reports) {
        Record& record = *report.record;
        Outgoing::returned(record);
        // With no offset, librdkafka has only inferred success from that of a later batch. That is wrong if the
        // broker had not seen this producer before, so such a record is sent again.
        if (report.error == RD_KAFKA_RESP_ERR_NO_ERROR && report.offset >= 0 && record.heads_lane()) {
            if (confirmed) confirmed(report);
            results.push_back(outgoing_.confirm(record, now));
            producer_has_delivered_ = true;
            continue;
        }
        const auto blame = blame_for(report, singled_out);
        if (record.doubtful && mode_ == Mode::idempotent && (blame == Blame::size || blame == Blame::record)) {
            record.topic->progress_at = now;
            if (blame == Blame::size)
                record.topic->limits.note_too_large(*record.entry, record.chunk->submitted_at, now);
            outgoing_.fail_doubtful(record, Outcome::rejected, rd_kafka_err2str(report.error), results);
            continue;
        }
        note_failure(record, report.error, blame, reports.size());
        // Only a record that never had a partition leaves no trace in the producer, and none does in a transaction.
        if (blame != Blame::topic || mode_ != Mode::idempotent) spoil(rd_kafka_err2str(report.error));
        if (blame == Blame::size && reports.size() > 1) refused_bytes += record.entry->size() + 48;
    }
    if (refused_bytes > 0) shrink_batches(refused_bytes, *reports.front().record->topic);
}

void Sender::note_failure(Record& record, rd_kafka_resp_err_t error, Blame blame, std::size_t batch_size) {
    troubled_ = true;
    if (blame == Blame::nobody) return spoil(rd_kafka_err2str(error));
    explained_ = true;
    Topic& topic = *record.topic;
    if (blame == Blame::topic) {
        topic.outage = rd_kafka_err2str(error);
        return;
    }
    // The topic's settings may have changed.
    if (topic.limits.facts().policy != CleanupPolicy::unreadable) surroundings_.inspector.inspect(topic.name);
    if (blame == Blame::neighbour || (blame == Blame::size && batch_size > 1)) return;
    if (batch_size > 1 && blame != Blame::record) {
        return outgoing_.suspect(record, std::max<std::size_t>(batch_size / 16, 1));
    }
    if (blame == Blame::size)
        topic.limits.note_too_large(*record.entry, record.chunk->submitted_at, steady_clock::now());
    if (blame == Blame::record) topic.limits.note_invalid(*record.entry);
    record.verdict = blame == Blame::maybe_record ? Outcome::retry : Outcome::rejected;
    record.reason = rd_kafka_err2str(error);
}

/// A record that is larger than a batch goes alone, so this isolates the ones that are too large themselves.
void Sender::shrink_batches(std::size_t refused_bytes, const Topic& topic) {
    const auto limit = topic.limits.facts().max_bytes;
    limit_batches(settings_, limit < refused_bytes ? limit : refused_bytes / 2);
}

void Sender::spoil(std::string why) {
    if (!std::exchange(spoiled_, true)) failure_ = std::move(why);
}

void Sender::give_up(Topic& topic, std::string why) {
    topic.outage = std::move(why);
    troubled_ = explained_ = true;
}

/// librdkafka retries a partition with no leader for ever, while its records take up the room of other topics.
void Sender::watch_topics() {
    constexpr std::string_view what =
        "it does not confirm, though the cluster answers: a partition may lack a leader or replicas";
    const auto timeout = surroundings_.options.topic_timeout;
    if (const Record* left = outgoing_.overtaken(timeout)) watch(*left->topic, left->chunk->submitted_at, what);
    for (auto& [name, topic] : outgoing_.topics()) {
        if (topic.outage) troubled_ = explained_ = true;
        if (topic.sent > 0) watch(topic, topic.progress_at, what);
    }
}

void Sender::watch(Topic& topic, Cutoff since, std::string_view what) {
    const auto now = steady_clock::now();
    const auto half = surroundings_.options.topic_timeout / 2;
    if (now < since + half) return;
    const auto answered_at = producer().answered_at();
    if (now >= answered_at + half / 4) producer_->ping(topic);
    // Once the cluster is back from an outage, the topic gets time to show that it is back too.
    if (now > answered_at + half || now < std::max(producer_->answering_since(), since + half) + half) return;
    if (producer_->has_silent_broker(now) && now < since + longest_silence) return;
    topic.stalled = {now};
    give_up(topic, std::string{what});
}

void Sender::watch_cut_offs() {
    const auto count = producer_->wire().cut_offs() + (trial_producer_ ? trial_producer_->wire().cut_offs() : 0);
    if (std::exchange(cut_offs_seen_, count) == count) return;
    // If any request is too large, then so is the largest.
    Record* largest = outgoing_.largest_sent();
    if (largest == nullptr) return;
    const Entry& entry = *largest->entry;
    if (cut_off_.position != entry.position) cut_off_ = {.position = entry.position, .since = steady_clock::now()};
    const auto batch_size = number_in(settings_, "batch.size");
    if (++cut_off_.count < telling_cut_offs || std::max(batch_size, entry.size()) <= least_request_limit) return;
    const bool others_pass = std::ranges::any_of(
        outgoing_.topics(), [this](const auto& item) { return item.second.confirmed_at > cut_off_.since; });
    if (bytes_in_kafka(entry) > batch_size && entry.size() <= usual_request_limit && !others_pass) return;
    if (bytes_in_kafka(entry) <= batch_size) {
        shrink_batches(batch_size, *largest->topic);
    } else {
        largest->topic->limits.note_too_large(entry, largest->chunk->submitted_at, steady_clock::now());
        // With compression another may have been larger on the wire, so this one is first tried apart from the rest.
        if (!compresses(settings_) || largest->doubtful) largest->verdict = Outcome::rejected;
        largest->reason = "it is too large: the broker closes the connection on it (see socket.request.max.bytes)";
    }
    explained_ = true;
    spoil("the broker closes the connection on a large request");
}

void Sender::watch_outage() {
    const bool busy = sending();
    std::optional<std::string> outage;
    bool unsettled = false;
    for (auto* one : {producer_.get(), trial_producer_.get()}) {
        if (one == nullptr) continue;
        if (!busy) one->wire().settle();
        unsettled = unsettled || one->wire().unsettled();
        if (!outage) outage = one->wire().outage(!outgoing_.empty(), steady_clock::now());
    }
    // A new producer with a transactional id fences the old one.
    const bool keep = unsettled && mode_ == Mode::idempotent;
    outage_ = keep ? outage.value_or("") : "";
    if (!outage || keep) return;
    spoiled_ = unreachable_ = true;
    failure_ = *outage;
}

/// For a producer that failed with no record or topic to blame. Returns the outage, if it counts as one.
std::optional<std::string> Sender::blame_unexplained() {
    const auto why = producer_->fatal().value_or(producer_->wire().last_error());
    // A transaction that names a forbidden topic aborts without saying which, so they are tried one by one.
    Topic* culprit = producer_->fatal() ? nullptr : outgoing_.on_trial();
    // A new producer may well fail just as this one did.
    if (mode_ == Mode::fenced && !producer_has_delivered_) culprit = &outgoing_.topics().begin()->second;
    if (culprit != nullptr) {
        culprit->outage = fmt::format("it cannot join a transaction ({}): check that the relay may write to it",
                                      why.empty() ? failure_ : why);
        return std::nullopt;
    }
    for (auto& [name, topic] : outgoing_.topics()) topic.suspected = mode_ == Mode::exactly_once;
    return producer_has_delivered_ ? std::nullopt : std::optional{producer_->fatal().value_or("the producer failed")};
}

bool Sender::resolve(std::vector<Result>& results, bool skip_rest) {
    if (!troubled()) return false;
    for (const auto& [name, topic] : outgoing_.topics()) {
        if (topic.outage && topic.sent > 0) spoil(*topic.outage);
    }
    if (!spoiled_) {
        outgoing_.answer_failed(results, std::nullopt);
        troubled_ = explained_ = false;
        return false;
    }
    if (producer().fatal() && sending() && mode_ == Mode::idempotent) {
        if (!spoiled_at_) spoiled_at_ = steady_clock::now();
        if (steady_clock::now() < *spoiled_at_ + last_reports) return false;
    }
    std::optional<Result> others;
    if (skip_rest) others = {nullptr, Outcome::skipped};
    const auto outage = unreachable_ ? std::optional{failure_} : explained_ ? std::nullopt : blame_unexplained();
    if (outage) others = {nullptr, Outcome::unavailable, *outage};
    request_stop();
    producer_.reset();
    trial_producer_.reset();
    for (auto& [name, topic] : outgoing_.topics()) topic.sent = 0;
    outgoing_.answer_failed(results, others);
    restart();
    return true;
}

void Sender::restart() {
    producer_.reset();
    trial_producer_.reset();
    outgoing_.restart();
    troubled_ = spoiled_ = explained_ = unreachable_ = producer_has_delivered_ = false;
    spoiled_at_.reset();
    outage_.clear();
    cut_offs_seen_ = 0;
    cut_off_ = {};
}

void Sender::request_stop() {
    for (auto* one : {producer_.get(), trial_producer_.get()}) {
        if (one != nullptr) one->request_stop();
    }
}

}  // namespace outbox::kafka
