#pragma once

// librdkafka's requests about topics.

#include "handles.hpp"
#include "topic_limits.hpp"

#include <span>
#include <stop_token>
#include <string>
#include <vector>

namespace outbox::kafka {

/// How long a blocking call runs before it looks for a stop request.
inline constexpr int slice_ms = 50;

/// Throws `Error` on a stop request.
void check_stop(const std::stop_token& stop);

struct TopicDescription {
    std::string name{};
    rd_kafka_resp_err_t error = RD_KAFKA_RESP_ERR_NO_ERROR;
    std::string cleanup_policy{};
    /// Without its time.
    TopicFacts facts{};
};

/// Asks that broker, or else the controller, for the topics' settings. One event comes on `queue`, within a few
/// seconds.
void request_descriptions(rd_kafka_t* client, std::span<const std::string> names, rd_kafka_queue_t* queue,
                          std::optional<std::int32_t> broker = {});

/// One for each of `names`, from that event.
std::vector<TopicDescription> descriptions_in(rd_kafka_event_t* event, std::span<const std::string> names);

/// Both steps, waiting for the answer.
std::vector<TopicDescription> describe_topics(rd_kafka_t* client, std::span<const std::string> names,
                                              const std::stop_token& stop);

EventHandle await_answer(const QueueHandle& queue, const std::stop_token& stop);

}  // namespace outbox::kafka
