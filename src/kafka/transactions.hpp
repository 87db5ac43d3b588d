#pragma once

// librdkafka's transactional calls. Those that take a stop token block until they are done or it is requested.
// They throw `Error`.

#include "handles.hpp"

#include <outbox/spi/publisher.hpp>

#include <stop_token>
#include <string_view>

namespace outbox::kafka {

inline constexpr std::string_view right_to_fence = "Write on the transactional ids with the prefix \"outbox.\"";

/// The last producer to do this wins, so it throws unless the lease holds both before and after.
void fence_earlier_owners(rd_kafka_t* producer, const SessionContext& context, const std::stop_token& stop);

/// Whether that has failed because the login may not have transactions, or the cluster has none.
bool transactions_are_forbidden(rd_kafka_t* producer);

void begin_transaction(rd_kafka_t* producer);
void commit_transaction(rd_kafka_t* producer, const std::stop_token& stop);

}  // namespace outbox::kafka
