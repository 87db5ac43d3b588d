#pragma once

// librdkafka's admin requests for topics' configuration.

#include "handles.hpp"
#include "topic_limits.hpp"

#include <span>
#include <stop_token>
#include <string>
#include <vector>

namespace outbox::kafka {

/// How long a blocking call runs before it checks for a stop request.
inline constexpr int stop_check_ms = 50;

/// Throws `Error` if a stop is requested.
void check_stop(const std::stop_token& stop);

struct TopicDescription {
    std::string name{};
    rd_kafka_resp_err_t error = RD_KAFKA_RESP_ERR_NO_ERROR;
    std::string cleanup_policy{};
    /// Its `as_of` is not set.
    TopicConfig config{};
};

/// Asks `broker`, or else the controller, for the topics' configuration. One event arrives on `queue` within a few
/// seconds.
void request_descriptions(rd_kafka_t* client, std::span<const std::string> names, rd_kafka_queue_t* queue,
                          std::optional<std::int32_t> broker = {});

/// Reads that event. Returns one description for each of `names`, in the same order.
std::vector<TopicDescription> descriptions_in(rd_kafka_event_t* event, std::span<const std::string> names);

/// Requests the descriptions, and blocks until they arrive.
std::vector<TopicDescription> describe_topics(rd_kafka_t* client, std::span<const std::string> names,
                                              const std::stop_token& stop);

/// Blocks until the queue has an event. Throws `Error` if a stop is requested.
EventHandle await_answer(const QueueHandle& queue, const std::stop_token& stop);

}  // namespace outbox::kafka
