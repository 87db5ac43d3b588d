#include "connection.hpp"

#include "embedded_sql.hpp"

#include <outbox/detail/text.hpp>

#include <algorithm>
#include <cstring>
#include <iterator>

namespace outbox::postgres {
namespace {

using std::chrono::steady_clock;

[[noreturn]] void fail(std::string text) {
    std::ranges::replace_if(text, [](char c) { return c == '\n' || c == '\t'; }, ' ');
    text.erase(text.find_last_not_of(' ') + 1);
    throw StoreError{"PostgreSQL: " + detail::printable(text)};
}

/// Only the primary message: the detail of an error can quote a row.
void check_result(const PGresult* result) {
    if (PQresultStatus(result) != PGRES_FATAL_ERROR) return;
    const char* primary = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    fail(primary != nullptr ? primary : PQresultErrorMessage(result));
}

}  // namespace

Connection::Connection(Address& address, const PostgresOptions& options, const std::stop_token& stop)
    : timeout_{options.timeout} {
    const auto rotation = address.rotation();
    const auto settings = address.settings(rotation, options.credentials);
    std::vector<const char*> keys;
    std::vector<const char*> values;
    for (const auto& [key, value] : settings) {
        keys.push_back(key.c_str());
        values.push_back(value.c_str());
    }
    keys.push_back(nullptr);
    values.push_back(nullptr);

    const auto deadline = steady_clock::now() + options.connect_timeout;
    handle_.reset(PQconnectStartParams(keys.data(), values.data(), 0));
    check(PQstatus(handle_.get()) != CONNECTION_BAD);
    PQsetNoticeProcessor(handle_.get(), [](void*, const char*) {}, nullptr);
    for (auto state = PGRES_POLLING_WRITING; state != PGRES_POLLING_OK; state = PQconnectPoll(handle_.get())) {
        check(state != PGRES_POLLING_FAILED);
        if (waiter_.wait(PQsocket(handle_.get()), state == PGRES_POLLING_READING ? POLLIN : POLLOUT, deadline, stop)) {
            continue;
        }
        address.rotate(rotation);
        fail(detail::cat("no connection to ", PQhost(handle_.get()), " within connect_timeout"));
    }
    check(PQsetnonblocking(handle_.get(), 1) == 0);
    // A pooler makes up the process id that it gives at login.
    pooled_ = script("SELECT pg_backend_pid()", stop).only().text() != std::to_string(PQbackendPID(handle_.get()));
    // Having once freed a block this large, glibc keeps such blocks for reuse. Otherwise the server would take the
    // memory for each packed page from the kernel afresh, which adds half to the cost of a read.
    script("SELECT octet_length(repeat(repeat(' ', 4096), 1024))", stop);
}

std::vector<Rows> Connection::run(std::span<const Query> queries, const std::stop_token& stop) {
    check(PQenterPipelineMode(handle_.get()) == 1);
    // Which of the results are the caller's, among those of preparing, beginning and committing.
    std::vector<std::size_t> wanted;
    std::size_t sent = 0;
    const auto send_counted = [&](const Query& query) {
        const auto known = prepared_.size();
        send(query);
        sent += 1 + prepared_.size() - known;
    };
    send_counted({"BEGIN ISOLATION LEVEL READ COMMITTED"});
    send_counted({std::string{sql::settings}, {std::to_string(timeout_ / std::chrono::milliseconds{1})}});
    for (const auto& query : queries) {
        send_counted(query);
        wanted.push_back(sent - 1);
    }
    send_counted({"COMMIT"});
    check(PQpipelineSync(handle_.get()) == 1);
    const auto all = receive(stop);
    check(PQexitPipelineMode(handle_.get()) == 1);
    std::vector<Rows> results;
    std::ranges::transform(wanted, std::back_inserter(results), [&](auto index) { return all.at(index); });
    return results;
}

Rows Connection::script(const std::string& sql, const std::stop_token& stop) {
    check(PQsendQuery(handle_.get(), sql.c_str()) == 1);
    return receive(stop).back();
}

std::vector<std::string> Connection::notifications(Cutoff deadline, const std::stop_token& stop) {
    std::vector<std::string> payloads;
    while (true) {
        while (const std::unique_ptr<PGnotify, decltype(&PQfreemem)> one{PQnotifies(handle_.get()), PQfreemem}) {
            payloads.emplace_back(one->extra);
        }
        if (!payloads.empty() || !waiter_.wait(PQsocket(handle_.get()), POLLIN, deadline, stop)) return payloads;
        check(PQconsumeInput(handle_.get()) == 1);
    }
}

bool Connection::usable() { return !waiter_.wait(PQsocket(handle_.get()), POLLIN, {}, {}); }

void Connection::send(const Query& query) {
    std::vector<Oid> types;
    std::vector<const char*> values;
    std::vector<int> sizes;
    for (const auto& value : query.values) {
        types.push_back(value.type);
        values.push_back(value.bytes.data());
        sizes.push_back(static_cast<int>(value.bytes.size()));
    }
    const std::vector<int> binary(values.size(), 1);
    const auto count = static_cast<int>(values.size());
    if (pooled_) {
        return check(PQsendQueryParams(handle_.get(), query.sql.c_str(), count, types.data(), values.data(),
                                       sizes.data(), binary.data(), 1) == 1);
    }
    const auto [statement, added] = prepared_.try_emplace(query.sql, detail::cat("s", prepared_.size()));
    const char* name = statement->second.c_str();
    if (added) check(PQsendPrepare(handle_.get(), name, query.sql.c_str(), count, types.data()) == 1);
    check(PQsendQueryPrepared(handle_.get(), name, count, values.data(), sizes.data(), binary.data(), 1) == 1);
}

std::vector<Rows> Connection::receive(const std::stop_token& stop) {
    PGconn* connection = handle_.get();
    const bool pipelined = PQpipelineStatus(connection) != PQ_PIPELINE_OFF;
    std::vector<Rows> results;
    while (true) {
        const int unsent = PQflush(connection);
        check(unsent >= 0);
        while (PQisBusy(connection) == 0) {
            const std::shared_ptr<PGresult> result{PQgetResult(connection), PQclear};
            if (result) check_result(result.get());
            check(PQstatus(connection) == CONNECTION_OK);
            if (pipelined ? result && PQresultStatus(result.get()) == PGRES_PIPELINE_SYNC : !result) return results;
            if (result) results.push_back({result});
        }
        const auto events = static_cast<short>(unsent > 0 ? POLLIN | POLLOUT : POLLIN);
        if (!waiter_.wait(PQsocket(connection), events, steady_clock::now() + timeout_, stop)) {
            fail("the server did not answer within the timeout");
        }
        check(PQconsumeInput(connection) == 1);
    }
}

void Connection::check(bool succeeded) const {
    if (!succeeded) fail(PQerrorMessage(handle_.get()));
}

}  // namespace outbox::postgres
