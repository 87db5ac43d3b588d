#pragma once

// librdkafka's transactional calls. They throw `Error`. A call that takes a stop token blocks until it is done or a
// stop is requested.

#include "handles.hpp"

#include <outbox/spi/publisher.hpp>

#include <stop_token>

namespace outbox::kafka {

/// Shuts out every other producer with the same transactional id. The last producer to do so wins, so this throws
/// unless the lease holds both before and after.
void fence_earlier_owners(rd_kafka_t* producer, const SessionContext& context, const std::stop_token& stop);

/// Whether fencing has failed because the login may not use transactions, or the cluster does not support them.
bool transactions_are_forbidden(rd_kafka_t* producer);

void begin_transaction(rd_kafka_t* producer);
void commit_transaction(rd_kafka_t* producer, const std::stop_token& stop);

}  // namespace outbox::kafka
