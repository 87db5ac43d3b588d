#include "transactions.hpp"

#include "admin.hpp"

#include <spdlog/fmt/fmt.h>

#include <thread>

namespace outbox::kafka {
namespace {

void check(const ErrorHandle& error, std::string_view doing) {
    if (error) throw Error{fmt::format("Kafka could not {}: {}", doing, rd_kafka_error_string(error.get()))};
}

/// If a transactional call times out, librdkafka resumes it when the call is repeated.
void call_until_done(rd_kafka_error_t* (*call)(rd_kafka_t*, int), rd_kafka_t* producer, std::string_view doing,
                     const std::stop_token& stop) {
    while (true) {
        const ErrorHandle error{call(producer, stop_check_ms)};
        if (!error || rd_kafka_error_is_retriable(error.get()) == 0) return check(error, doing);
        check_stop(stop);
        if (rd_kafka_error_code(error.get()) != RD_KAFKA_RESP_ERR__TIMED_OUT) {
            std::this_thread::sleep_for(std::chrono::milliseconds{stop_check_ms});
        }
    }
}

}  // namespace

void fence_earlier_owners(rd_kafka_t* producer, const SessionContext& context, const std::stop_token& stop) {
    const auto check_lease = [&] {
        if (!context.holds_lease()) throw Error{"its lease could not be renewed in time"};
    };
    check_lease();
    call_until_done(rd_kafka_init_transactions, producer, "start transactions", stop);
    check_lease();
}

bool transactions_are_forbidden(rd_kafka_t* producer) {
    switch (rd_kafka_fatal_error(producer, nullptr, 0)) {
        case RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
        case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
        case RD_KAFKA_RESP_ERR_UNSUPPORTED_VERSION:
        case RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE:
            return true;
        default:
            return false;
    }
}

void begin_transaction(rd_kafka_t* producer) {
    check(ErrorHandle{rd_kafka_begin_transaction(producer)}, "begin a transaction");
}

void commit_transaction(rd_kafka_t* producer, const std::stop_token& stop) {
    call_until_done(rd_kafka_commit_transaction, producer, "commit a transaction", stop);
}

}  // namespace outbox::kafka
