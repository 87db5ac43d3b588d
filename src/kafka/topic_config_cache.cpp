#include "topic_config_cache.hpp"

#include <algorithm>
#include <utility>

namespace outbox::kafka {
namespace {

using std::chrono::steady_clock;

constexpr std::chrono::milliseconds retry_pause{50};

std::vector<std::string> names_in_kafka(const KafkaOptions& options, std::vector<std::string> topics) {
    for (auto& topic : topics) topic = name_in_kafka(options, topic);
    return topics;
}

/// The errors that librdkafka raises itself, with no answer from a broker, are below `RD_KAFKA_RESP_ERR_UNKNOWN`.
bool went_unanswered(rd_kafka_resp_err_t error) {
    return error < RD_KAFKA_RESP_ERR_UNKNOWN && error != RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE;
}

}  // namespace

TopicConfigCache::Connection::Connection(const KafkaOptions& options, const Settings& settings,
                                         const SessionContext& context)
    : client{RD_KAFKA_PRODUCER, options, settings, context.logger,
             [this](rd_kafka_conf_t* config) {
                 rd_kafka_conf_set_events(config, RD_KAFKA_EVENT_ERROR);
                 monitor.attach(config);
             }},
      queue{client, context.wake},
      metadata_fetcher{client.get(), context.wake} {}

TopicConfigCache::TopicConfigCache(const KafkaOptions& options, const SessionContext& context)
    : options_{options},
      context_{context},
      settings_{non_producer_settings(producer_settings(options))},
      connection_{std::make_unique<Connection>(options_, settings_, context_)} {}

TopicConfigCache::CachedTopic& TopicConfigCache::find_or_add(std::string_view topic) {
    const auto found = topics_.find(topic);
    return found != topics_.end() ? found->second : topics_[std::string{topic}];
}

void TopicConfigCache::refresh(std::string_view topic) {
    auto& cached = find_or_add(topic);
    if (cached.wanted_since) return;
    cached.wanted_since = steady_clock::now();
    wanted_.emplace_back(topic);
}

void TopicConfigCache::send_request() {
    if (wanted_.empty() || !asked_.empty()) return;
    asked_at_ = steady_clock::now();
    std::ranges::copy_if(wanted_, std::back_inserter(asked_),
                         [&](const std::string& topic) { return asked_at_ >= topics_.at(topic).ask_at; });
    if (asked_.empty()) return;
    if (!connection_) connection_ = std::make_unique<Connection>(options_, settings_, context_);
    const auto& brokers = connection_->brokers;
    request_descriptions(
        connection_->client.get(), names_in_kafka(options_, asked_), connection_->queue.get(),
        brokers.empty() ? std::nullopt : std::optional{brokers[connection_->unanswered_requests % brokers.size()]});
}

std::vector<TopicConfigCache::Failure> TopicConfigCache::poll() {
    std::vector<Failure> failures;
    if (!connection_) return failures;
    const auto now = steady_clock::now();
    take_metadata(now);
    while (const auto event = connection_->queue.next()) {
        const auto type = rd_kafka_event_type(event.get());
        if (type == RD_KAFKA_EVENT_ERROR) connection_->monitor.note_error(event.get());
        if (type == RD_KAFKA_EVENT_DESCRIBECONFIGS_RESULT) take_descriptions(event.get(), failures);
    }
    if (const auto outage = connection_->monitor.outage(!wanted_.empty(), now)) fail_all(*outage, now, failures);
    return failures;
}

void TopicConfigCache::take_metadata(Cutoff now) {
    for (const auto& request : connection_->metadata_fetcher.take_finished()) {
        if (!request.metadata) {
            connection_->client.recover_brokers(std::chrono::seconds{1});
            continue;
        }
        connection_->answered_at = now;
        connection_->brokers = request.brokers();
    }
}

void TopicConfigCache::take_descriptions(rd_kafka_event_t* event, std::vector<Failure>& failures) {
    if (went_unanswered(rd_kafka_event_error(event))) ++connection_->unanswered_requests;
    const auto topics = std::exchange(asked_, {});
    const auto descriptions = descriptions_in(event, names_in_kafka(options_, topics));
    for (std::size_t i = 0; i < topics.size(); ++i) take_answer(topics[i], descriptions[i], failures);
    std::erase_if(wanted_, [this](const std::string& topic) { return !topics_.at(topic).wanted_since; });
}

/// Also drops the connection. The next request opens a new one.
void TopicConfigCache::fail_all(const std::string& reason, Cutoff now, std::vector<Failure>& failures) {
    for (auto& topic : std::exchange(wanted_, {})) {
        auto& cached = topics_.at(topic);
        cached = {.config = cached.config, .ask_at = now + std::chrono::milliseconds{250}};
        failures.push_back({.topic = std::move(topic), .outcome = Outcome::unavailable, .reason = reason});
    }
    asked_.clear();
    connection_.reset();
}

void TopicConfigCache::take_answer(const std::string& topic, const TopicDescription& description,
                                   std::vector<Failure>& failures) {
    auto& cached = topics_.at(topic);
    const auto now = steady_clock::now();
    const auto error = description.error;
    if (error != RD_KAFKA_RESP_ERR_NO_ERROR) request_metadata(description.name);
    const bool missing = error == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
    if (missing && !cached.missing_since) cached.missing_since = now;
    if (should_ask_again(cached, error, now)) {
        cached.ask_at = now + retry_pause;
        return;
    }
    cached = {.config = description.config};
    if (missing || error == RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION) {
        failures.push_back({.topic = topic, .outcome = Outcome::topic_unavailable, .reason = rd_kafka_err2str(error)});
    } else {
        cached.config.as_of = asked_at_;
    }
}

bool TopicConfigCache::should_ask_again(const CachedTopic& cached, rd_kafka_resp_err_t error, Cutoff now) const {
    if (error == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) {
        const std::chrono::milliseconds time_to_appear{number_in(settings_, "topic.metadata.propagation.max.ms")};
        return now < cached.missing_since.value() + time_to_appear;
    }
    // If the cluster answers metadata requests and has long ignored this request, it does not support the request.
    const bool unsupported = connection_->answered_at > asked_at_ - std::chrono::seconds{1} &&
                             asked_at_ > cached.wanted_since.value() + options_.topic_timeout / 2;
    return went_unanswered(error) && !unsupported;
}

/// A metadata request makes the broker create a missing topic, and its answer lists other brokers to ask.
void TopicConfigCache::request_metadata(const std::string& name) {
    auto& handle = connection_->topics[name];
    if (!handle) handle.reset(rd_kafka_topic_new(connection_->client.get(), name.c_str(), nullptr));
    if (handle) connection_->metadata_fetcher.request({.handle = handle.get()});
}

void TopicConfigCache::request_stop() {
    if (connection_) connection_->metadata_fetcher.request_stop();
}

}  // namespace outbox::kafka
