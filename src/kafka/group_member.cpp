#include "group_member.hpp"

#include <spdlog/fmt/fmt.h>

namespace outbox::kafka {
namespace {

using namespace std::chrono_literals;

/// librdkafka takes a name that starts with `^` for a regular expression.
std::string subscription_for(const std::string& pattern) {
    if (pattern.find('*') == std::string::npos) return pattern;
    std::string expression = "^";
    for (const char c : pattern) expression += c == '*' ? ".*" : c == '.' ? "[.]" : std::string(1, c);
    return expression + '$';
}

/// A `*` does not stand for Kafka's own topics, or for the library's.
bool is_wanted(std::span<const std::string> patterns, std::string_view topic) {
    return std::ranges::any_of(patterns, [&](const std::string& pattern) {
        return matches(pattern, topic) && (!topic.starts_with("__") || pattern.starts_with("__"));
    });
}

QueueHandle all_events_of(const Client& client) {
    rd_kafka_poll_set_consumer(client.get());
    return QueueHandle{rd_kafka_queue_get_consumer(client.get())};
}

}  // namespace

GroupMember::GroupMember(const KafkaOptions& options, const SourceContext& context)
    : context_{context},
      client_{RD_KAFKA_CONSUMER, options, consumer_settings(options, context.group), context.logger,
              [](rd_kafka_conf_t* config) {
                  rd_kafka_conf_set_events(config, RD_KAFKA_EVENT_REBALANCE | RD_KAFKA_EVENT_ERROR);
              }},
      events_{all_events_of(client_), context.wake} {
    Offsets topics;
    for (const auto& pattern : context.topics) topics[{subscription_for(pattern), RD_KAFKA_PARTITION_UA}];
    if (const auto error = rd_kafka_subscribe(client_.get(), list_of(topics).get()))
        throw Error{fmt::format("Kafka: cannot subscribe: {}", rd_kafka_err2str(error))};
}

GroupMember::~GroupMember() {
    const QueueHandle last_events{rd_kafka_queue_new(client_.get())};
    if (const ErrorHandle refused{rd_kafka_consumer_close_queue(client_.get(), last_events.get())}) return;
    for (const auto deadline = std::chrono::steady_clock::now() + 2s;
         rd_kafka_consumer_closed(client_.get()) == 0 && std::chrono::steady_clock::now() < deadline;) {
        const EventHandle event{rd_kafka_queue_poll(last_events.get(), 10)};
        if (rd_kafka_event_type(event.get()) == RD_KAFKA_EVENT_REBALANCE) rebalance(event.get());
    }
}

bool GroupMember::poll() {
    bool rebalanced = false;
    while (const auto event = events_.next()) {
        if (rd_kafka_event_type(event.get()) == RD_KAFKA_EVENT_REBALANCE) {
            rebalance(event.get());
            rebalanced = true;
        } else if (auto error = client_.serve_error(event.get()); !error.empty()) {
            last_error_ = std::move(error);
        }
    }
    // Heartbeats and metadata come more often than this.
    client_.recover_brokers(12s);
    return rebalanced;
}

void GroupMember::rebalance(rd_kafka_event_t* event) {
    const bool assigned = rd_kafka_event_error(event) == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
    const char* protocol = rd_kafka_rebalance_protocol(client_.get());
    const bool incremental = protocol != nullptr && std::string_view{protocol} == "COOPERATIVE";
    if (!incremental) partitions_.clear();
    for (const auto& [id, offset] : offsets_in(*rd_kafka_event_topic_partition_list(event))) {
        if (assigned && is_wanted(context_.topics, id.topic)) partitions_.insert(id);
        if (!assigned) partitions_.erase(id);
    }
    last_error_.clear();
    outside_since_.reset();
    if (!assigned && partitions_.empty()) outside_since_ = std::chrono::steady_clock::now();

    const auto nothing = list_of({});
    if (incremental) {
        const auto answer = assigned ? rd_kafka_incremental_assign : rd_kafka_incremental_unassign;
        const ErrorHandle ignored{answer(client_.get(), nothing.get())};
    } else {
        rd_kafka_assign(client_.get(), assigned ? nothing.get() : nullptr);
    }
}

void GroupMember::commit(const Offsets& offsets) const {
    if (!offsets.empty()) rd_kafka_commit(client_.get(), list_of(offsets).get(), 1);
}

std::string GroupMember::trouble() const {
    if (!outside_since_) return {};
    const auto waited = std::chrono::steady_clock::now() - *outside_since_;
    if (last_error_.empty() && waited < 30s) return {};
    return fmt::format("it has no place in group {}{}{}", util::quote(context_.group), last_error_.empty() ? "" : ": ",
                       last_error_);
}

}  // namespace outbox::kafka
