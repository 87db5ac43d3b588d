#include "source_session.hpp"

#include <outbox/util/hash.hpp>

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <vector>

namespace outbox::kafka {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;
using MessageHandle = Handle<rd_kafka_message_t, rd_kafka_message_destroy>;

std::optional<std::string_view> view_of(const void* bytes, std::size_t size) {
    if (bytes == nullptr) return std::nullopt;
    return std::string_view{static_cast<const char*>(bytes), size};
}

/// With the record's time in it, the id also differs from that of the same offset in an earlier topic of the name.
Uuid fallback_id_of(const rd_kafka_message_t& message, std::string_view topic) {
    const auto time = std::max<std::int64_t>(rd_kafka_message_timestamp(&message, nullptr), 0);
    const auto partition = static_cast<std::uint64_t>(message.partition);
    return Uuid::derive(static_cast<std::uint64_t>(time), partition,
                        util::stable_hash(topic, partition << 32U) + static_cast<std::uint64_t>(message.offset));
}

SourceRecord record_of(const rd_kafka_message_t& message, std::string_view topic) {
    SourceRecord record{.fallback_id = fallback_id_of(message, topic),
                        .topic = topic,
                        .key = view_of(message.key, message.key_len),
                        .payload = view_of(message.payload, message.len),
                        .place = fmt::format("{}@{}", message.partition, message.offset)};
    rd_kafka_headers_t* headers = nullptr;
    const auto error = rd_kafka_message_headers(&message, &headers);
    if (error != RD_KAFKA_RESP_ERR_NO_ERROR) {
        if (error != RD_KAFKA_RESP_ERR__NOENT) record.fault = "its headers cannot be read";
        return record;
    }
    const char* name = nullptr;
    const void* value = nullptr;
    std::size_t size = 0;
    record.headers.reserve(200);
    for (std::size_t i = 0; rd_kafka_header_get_all(headers, i, &name, &value, &size) == RD_KAFKA_RESP_ERR_NO_ERROR;
         ++i)
        append_header(record.headers, name, view_of(value, size));
    return record;
}

void require_success(rd_kafka_error_t* outcome) {
    if (const ErrorHandle error{outcome}) throw Error{fmt::format("Kafka: {}", rd_kafka_error_string(error.get()))};
}

}  // namespace

KafkaSourceSession::KafkaSourceSession(std::shared_ptr<const KafkaOptions> options, SourceContext context)
    : options_{std::move(options)},
      context_{std::move(context)},
      fetcher_{RD_KAFKA_CONSUMER, *options_, consumer_settings(*options_, context_.group), context_.logger,
               [](rd_kafka_conf_t* config) { rd_kafka_conf_set_events(config, RD_KAFKA_EVENT_ERROR); }} {}

KafkaSourceSession::~KafkaSourceSession() {
    surveyor_.request_stop();
    commit();
}

bool KafkaSourceSession::poll() {
    while (const auto event = errors_.next()) {
        if (auto error = fetcher_.serve_error(event.get()); !error.empty()) last_error_ = std::move(error);
    }
    if (member_.poll()) follow_assignment();
    if (surveyor_.started() && surveyor_.result()) apply_survey();
    if (!surveyor_.started() && steady_clock::now() >= survey_at_) start_survey();
    if (steady_clock::now() >= commit_at_) commit();
    return std::ranges::any_of(partitions_, [](const auto& one) { return !one.second.bookmark; });
}

void KafkaSourceSession::follow_assignment() {
    for (auto at = partitions_.begin(); at != partitions_.end();) {
        const bool revoked = !member_.partitions().contains(at->first);
        if (revoked) lose_place(*at);
        at = revoked ? partitions_.erase(at) : std::next(at);
    }
    for (const auto& id : member_.partitions()) partitions_.try_emplace(id);
}

void KafkaSourceSession::resume(const Bookmarks& stored) {
    for (auto& one : partitions_) {
        auto& [id, partition] = one;
        const auto found = stored.find(id.name());
        const auto bookmark = found != stored.end() ? found->second : "";
        if (partition.bookmark == bookmark) continue;
        lose_place(one);
        partition.bookmark = bookmark;
        partition.copied.reset();
        survey_at_ = {};
        context_.wake();
    }
    confirm();
}

void KafkaSourceSession::confirm() {
    for (auto& [id, partition] : partitions_) {
        if (partition.next) partition.copied = partition.next;
    }
    has_uncommitted_ = true;
}

/// librdkafka drops the partition's records that it has fetched ahead.
void KafkaSourceSession::lose_place(Partitions::value_type& partition) {
    outdated_.insert(partition.first);
    if (!std::exchange(partition.second.next, std::nullopt)) return;
    require_success(rd_kafka_incremental_unassign(fetcher_.get(), list_of({{partition.first, 0}}).get()));
}

void KafkaSourceSession::start_survey() {
    survey_ = {.since = context_.since};
    outdated_.clear();
    for (const auto& pattern : context_.topics) {
        if (pattern.find('*') == std::string::npos) survey_.topics.insert(pattern);
    }
    for (const auto& [id, partition] : partitions_) {
        survey_.partitions.insert(id);
        if (!partition.bookmark || partition.next) continue;
        survey_.unplaced.insert(id);
        if (partition.bookmark->empty()) survey_.unmarked.insert(id);
    }
    survey_at_ = steady_clock::now() + 5s;
    surveyor_.start([this](const std::stop_token& stop) { return survey_.run(fetcher_.get(), stop), true; });
}

void KafkaSourceSession::apply_survey() {
    survey_trouble_ = survey_.trouble;
    if (survey_trouble_.empty()) last_error_.clear();
    if (!survey_trouble_.empty()) fetcher_.recover_brokers(1s);
    Offsets placed;
    for (auto& one : partitions_) {
        auto& [id, partition] = one;
        if (survey_.ends.contains(id)) partition.end = survey_.ends.at(id);
        if (!partition.bookmark || outdated_.contains(id)) continue;
        const auto topic = survey_.topic_ids.find(id.topic);
        if (partition.next) {
            if (topic != survey_.topic_ids.end() && partition.was_replaced_by(topic->second)) lose_place(one);
        } else {
            if (const auto gap = partition.find_place(id, survey_); !gap.empty()) context_.report_gap(gap);
            if (partition.next) placed[id] = *partition.next;
        }
        if (!partition.next) survey_at_ = std::min(survey_at_, steady_clock::now() + 500ms);
    }
    if (!placed.empty()) require_success(rd_kafka_incremental_assign(fetcher_.get(), list_of(placed).get()));
}

Fetched KafkaSourceSession::fetch(const Budget& budget) {
    const auto messages = std::make_shared<std::vector<MessageHandle>>();
    Fetched fetched{.memory = messages};
    auto at = partitions_.end();
    MessageHandle failure;
    for (std::size_t bytes = 0; fetched.records.size() < budget.messages && bytes < budget.bytes;) {
        MessageHandle message{rd_kafka_consumer_poll(fetcher_.get(), 0)};
        if (!message) break;
        if (message->rkt == nullptr) continue;
        const std::string_view topic = rd_kafka_topic_name(message->rkt);
        if (at == partitions_.end() || at->first.index != message->partition || at->first.topic != topic)
            at = partitions_.find({std::string{topic}, message->partition});
        if (at == partitions_.end() || !at->second.next) continue;
        auto& partition = at->second;
        if (message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF) {
            // This passes the markers of transactions, and the records of those that aborted.
            partition.next = std::max(*partition.next, message->offset);
        } else if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR) {
            failure = std::move(message);
            break;
        } else if (message->offset >= *partition.next) {
            partition.next = message->offset + 1;
            bytes += message->len + message->key_len +
                     fetched.records.emplace_back(record_of(*message, topic)).headers.size();
            messages->push_back(std::move(message));
        }
        fetch_errors_.erase(at->first);
    }
    for (auto& [id, partition] : partitions_) {
        if (!partition.next) continue;
        if (auto place = partition.place(); place != partition.bookmark)
            fetched.moves.push_back({id.name(), std::exchange(*partition.bookmark, place), place});
    }
    if (failure) on_error(*at, *failure);
    std::ranges::sort(fetched.moves, {}, &BookmarkMove::partition);
    return fetched;
}

/// librdkafka may go on after a batch that it cannot read. That would skip records, so the partition starts over.
void KafkaSourceSession::on_error(Partitions::value_type& partition, const rd_kafka_message_t& error) {
    auto& [id, state] = partition;
    if (error.err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET) {
        state.note_refusal(rd_kafka_message_errstr(&error));
    } else {
        fetch_errors_[id] = fmt::format("partition {}: {}", id.name(), rd_kafka_message_errstr(&error));
    }
    lose_place(partition);
    survey_at_ = std::min(survey_at_, steady_clock::now() + 500ms);
    // The other partitions' records are still waiting.
    context_.wake();
}

void KafkaSourceSession::commit() {
    if (!std::exchange(has_uncommitted_, false)) return;
    Offsets offsets;
    for (const auto& [id, partition] : partitions_) {
        if (partition.next && partition.copied) offsets[id] = *partition.copied;
    }
    member_.commit(offsets);
    commit_at_ = steady_clock::now() + 1s;
}

SourceSession::State KafkaSourceSession::state() const {
    State state{.partitions = partitions_.size(), .trouble = survey_trouble_};
    if (!state.trouble.empty() && !last_error_.empty()) state.trouble += " (" + last_error_ + ')';
    if (state.trouble.empty()) state.trouble = member_.trouble();
    for (const auto& [id, partition] : partitions_) {
        if (partition.end && partition.copied)
            state.lag += std::max<std::int64_t>(*partition.end - *partition.copied, 0);
        if (state.trouble.empty() && fetch_errors_.contains(id)) state.trouble = fetch_errors_.at(id);
    }
    return state;
}

}  // namespace outbox::kafka
