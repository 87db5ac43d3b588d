#pragma once

#include "record.hpp"

#include <librdkafka/rdkafka.h>

#include <cstdint>

namespace outbox::kafka {

/// What an error in a delivery report says about its cause.
enum class FailureCause : std::uint8_t {
    /// The batch is too large.
    batch_size,
    /// The reported record is invalid.
    this_record,
    /// A record of the batch is invalid, and the broker does not say which.
    some_record,
    /// A record of the batch may be the cause, or the broker may be.
    possibly_a_record,
    /// Another record of the batch is invalid, and has a report of its own.
    other_record,
    /// The topic takes no records at present.
    topic,
    unknown,
};

inline FailureCause cause_of(rd_kafka_resp_err_t error) {
    switch (error) {
        case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
        case RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE:
            return FailureCause::batch_size;
        case RD_KAFKA_RESP_ERR_INVALID_RECORD:
            return FailureCause::this_record;
        case RD_KAFKA_RESP_ERR__INVALID_DIFFERENT_RECORD:
            return FailureCause::other_record;
        case RD_KAFKA_RESP_ERR_INVALID_MSG:
        case RD_KAFKA_RESP_ERR_INVALID_MSG_SIZE:
            return FailureCause::some_record;
        case RD_KAFKA_RESP_ERR_UNKNOWN:
        case RD_KAFKA_RESP_ERR_POLICY_VIOLATION:
            return FailureCause::possibly_a_record;
        case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
        case RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION:
        case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
        case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_ID:
        case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
        case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
        case RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP:
        case RD_KAFKA_RESP_ERR_UNSUPPORTED_COMPRESSION_TYPE:
            return FailureCause::topic;
        default:
            return FailureCause::unknown;
    }
}

/// The cause of an error in a record's delivery report. `singled_out` says that the record was alone in its batch, or
/// that the broker told the batch's invalid records from the others.
///
/// If every record of a batch is called invalid, the cause may be one of them, or something that they share, such as
/// their timestamps. So the record is not blamed, unless it was already risky and has no key.
inline FailureCause cause_of(rd_kafka_resp_err_t error, const Record& record, bool singled_out) {
    const auto cause = cause_of(error);
    const bool risky_and_keyless = record.risky && !record.entry->key;
    return cause == FailureCause::this_record && !singled_out && !risky_and_keyless ? FailureCause::some_record : cause;
}

}  // namespace outbox::kafka
