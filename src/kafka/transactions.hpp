#pragma once

// The Kafka side of exactly-once. Calls that take a stop token block until they are done or it is requested.
// All throw `Error`.

#include "handles.hpp"
#include "receipt.hpp"
#include "settings.hpp"

#include <outbox/reader.hpp>

#include <stop_token>
#include <string>

namespace outbox {
class Log;
}

namespace outbox::kafka {

void make_transactional(Settings& settings, const Reader& reader);

/// Creates the topic if it can, and checks that it will keep a token for as long as a relay may stay off.
void prepare_transactions_topic(rd_kafka_t* client, const std::string& topic, const std::stop_token& stop);

void fence_earlier_owners(rd_kafka_t* producer, const std::stop_token& stop);
void begin_transaction(rd_kafka_t* producer);
void commit_transaction(rd_kafka_t* producer, const std::stop_token& stop);

/// For a transaction that has ended. If Kafka no longer has the place, this logs it and answers false, which repeats
/// messages rather than losing them.
bool was_committed(const Receipt& receipt, const KafkaOptions& options, Log& log, const std::stop_token& stop);

}  // namespace outbox::kafka
