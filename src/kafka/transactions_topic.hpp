#pragma once

// The topic of exactly-once's tokens. Calls block until they are done or a stop is requested, and throw `Error`.

#include "handles.hpp"
#include "receipt.hpp"
#include "settings.hpp"

#include <stop_token>
#include <string>

namespace outbox {
class Logger;
}

namespace outbox::kafka {

/// Creates the topic if it can, and checks that it will keep a token for as long as a relay may stay off.
void prepare_transactions_topic(rd_kafka_t* client, const std::string& topic, const std::stop_token& stop);

/// For a transaction that has ended. If Kafka no longer has the place, this logs it and answers false, which repeats
/// messages rather than losing them.
bool was_committed(const Receipt& receipt, const KafkaOptions& options, Logger& logger, const std::stop_token& stop);

}  // namespace outbox::kafka
