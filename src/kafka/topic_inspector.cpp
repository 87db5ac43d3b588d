#include "topic_inspector.hpp"

#include <algorithm>
#include <utility>

namespace outbox::kafka {
namespace {

using std::chrono::steady_clock;

std::vector<std::string> names_in_kafka(const KafkaOptions& options, std::vector<std::string> topics) {
    for (auto& topic : topics) topic = name_in_kafka(options, topic);
    return topics;
}

/// librdkafka's own errors are negative.
bool went_unanswered(rd_kafka_resp_err_t error) {
    return error < RD_KAFKA_RESP_ERR_UNKNOWN && error != RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE;
}

}  // namespace

TopicInspector::Connection::Connection(const KafkaOptions& options, const Settings& settings,
                                       const SessionContext& context)
    : client{RD_KAFKA_PRODUCER, options, settings, context.logger,
             [this](rd_kafka_conf_t* config) {
                 rd_kafka_conf_set_events(config, RD_KAFKA_EVENT_ERROR);
                 wire.watch(config);
             }},
      queue{client, context.wake},
      inquirer{client.get(), context.wake} {}

TopicInspector::TopicInspector(const KafkaOptions& options, const SessionContext& context)
    : options_{options},
      context_{context},
      settings_{reader_settings(producer_settings(options))},
      connection_{std::make_unique<Connection>(options_, settings_, context_)} {}

TopicInspector::Subject& TopicInspector::find_or_add(std::string_view topic) {
    const auto found = subjects_.find(topic);
    return found != subjects_.end() ? found->second : subjects_[std::string{topic}];
}

void TopicInspector::inspect(std::string_view topic) {
    auto& subject = find_or_add(topic);
    if (subject.wanted_since) return;
    subject.wanted_since = steady_clock::now();
    wanted_.emplace_back(topic);
}

void TopicInspector::send() {
    if (wanted_.empty() || !asked_.empty()) return;
    asked_at_ = steady_clock::now();
    std::ranges::copy_if(wanted_, std::back_inserter(asked_),
                         [&](const std::string& topic) { return asked_at_ >= subjects_.at(topic).ask_at; });
    if (asked_.empty()) return;
    if (!connection_) connection_ = std::make_unique<Connection>(options_, settings_, context_);
    const auto& brokers = connection_->brokers;
    request_descriptions(
        connection_->client.get(), names_in_kafka(options_, asked_), connection_->queue.get(),
        brokers.empty() ? std::nullopt : std::optional{brokers[connection_->unanswered_requests % brokers.size()]});
}

std::vector<TopicInspector::Failure> TopicInspector::poll() {
    std::vector<Failure> failures;
    if (!connection_) return failures;
    const auto now = steady_clock::now();
    for (const auto& inquiry : connection_->inquirer.take_finished()) {
        if (!inquiry.answer) continue;
        connection_->answered_at = now;
        connection_->brokers = inquiry.brokers();
    }
    while (const auto event = connection_->queue.next()) {
        if (rd_kafka_event_type(event.get()) == RD_KAFKA_EVENT_ERROR) connection_->wire.note_error(event.get());
        if (rd_kafka_event_type(event.get()) != RD_KAFKA_EVENT_DESCRIBECONFIGS_RESULT) continue;
        if (went_unanswered(rd_kafka_event_error(event.get()))) ++connection_->unanswered_requests;
        const auto topics = std::exchange(asked_, {});
        const auto descriptions = descriptions_in(event.get(), names_in_kafka(options_, topics));
        for (std::size_t i = 0; i < topics.size(); ++i) take_answer(topics[i], descriptions[i], failures);
        std::erase_if(wanted_, [this](const std::string& topic) { return !subjects_.at(topic).wanted_since; });
    }
    if (const auto outage = connection_->wire.outage(!wanted_.empty(), now)) {
        for (auto& topic : std::exchange(wanted_, {})) {
            auto& subject = subjects_.at(topic);
            subject = {.facts = subject.facts, .ask_at = now + std::chrono::milliseconds{250}};
            failures.push_back({std::move(topic), Outcome::unavailable, *outage});
        }
        asked_.clear();
        connection_.reset();
    }
    return failures;
}

void TopicInspector::take_answer(const std::string& topic, const TopicDescription& description,
                                 std::vector<Failure>& failures) {
    auto& subject = subjects_.at(topic);
    const auto now = steady_clock::now();
    const auto error = description.error;
    if (error != RD_KAFKA_RESP_ERR_NO_ERROR) request_metadata(description.name);
    const bool missing = error == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
    if (missing && !subject.missing_since) subject.missing_since = now;
    const std::chrono::milliseconds time_to_appear{number_in(settings_, "topic.metadata.propagation.max.ms")};
    // A cluster that has long answered other requests and not this one does not have it.
    const bool ignored = connection_->answered_at > asked_at_ - std::chrono::seconds{1} &&
                         asked_at_ > subject.wanted_since.value() + options_.topic_timeout / 2;
    if (missing ? now < *subject.missing_since + time_to_appear : went_unanswered(error) && !ignored) {
        subject.ask_at = now + std::chrono::milliseconds{slice_ms};
        return;
    }
    subject = {description.facts};
    if (missing || error == RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION) {
        failures.push_back({topic, Outcome::topic_unavailable, rd_kafka_err2str(error)});
    } else {
        subject.facts.as_of = asked_at_;
    }
}

/// That is what creates a topic, and what tells of other brokers to ask.
void TopicInspector::request_metadata(const std::string& name) {
    auto& handle = connection_->topics[name];
    if (!handle) handle.reset(rd_kafka_topic_new(connection_->client.get(), name.c_str(), nullptr));
    if (handle) connection_->inquirer.ask({nullptr, handle.get()});
}

void TopicInspector::request_stop() {
    if (connection_) connection_->inquirer.request_stop();
}

}  // namespace outbox::kafka
