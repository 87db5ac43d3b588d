#pragma once

// The topic that holds the tokens of exactly-once transactions. These calls block until they are done or a stop is
// requested. They throw `Error`.

#include "handles.hpp"
#include "receipt.hpp"
#include "settings.hpp"

#include <stop_token>
#include <string>

namespace outbox {
class Logger;
}

namespace outbox::kafka {

/// Creates the topic if it is missing, and checks that it keeps a token however long a relay stays off.
void prepare_transactions_topic(rd_kafka_t* client, const std::string& topic, const std::stop_token& stop);

/// Whether the receipt's transaction, which must have ended, committed. If Kafka no longer has the token, this logs a
/// warning and returns false, so that messages are repeated and not lost.
bool was_committed(const Receipt& receipt, const KafkaOptions& options, Logger& logger, const std::stop_token& stop);

}  // namespace outbox::kafka
