#include "connection.hpp"

#include "embedded_sql.hpp"

#include <outbox/util/text.hpp>

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cstring>
#include <iterator>

namespace outbox::postgres {
namespace {

using std::chrono::steady_clock;

template <class Failure = StoreError>
[[noreturn]] void fail(std::string text) {
    std::ranges::replace_if(text, [](char c) { return c == '\n' || c == '\t'; }, ' ');
    text.erase(text.find_last_not_of(' ') + 1);
    throw Failure{"PostgreSQL: " + util::printable(text)};
}

/// Throws with the error's primary message only, because the error's detail can quote a row.
void check_result(const PGresult* result) {
    if (PQresultStatus(result) != PGRES_FATAL_ERROR) return;
    const char* primary = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    const char* code = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    if (primary == nullptr || code == nullptr) fail(PQresultErrorMessage(result));
    const std::string_view state = code;
    if (state == "55P03" || state == "40P01") fail<LockUnavailable>(primary);
    if (state == "42501") fail<Forbidden>(primary);
    if (state == "42P01" || state == "42883" || state == "42703" || state == "3F000") fail<MissingObject>(primary);
    fail(primary);
}

std::string in_milliseconds(Duration time) { return std::to_string(time / std::chrono::milliseconds{1}); }

}  // namespace

Connection::Connection(Address& address, const PostgresOptions& options, const std::stop_token& stop)
    : timeout_{options.timeout}, commit_{fmt::format("COMMIT /* outbox waits {} ms */", in_milliseconds(timeout_))} {
    connect(address, options, stop);
    check(PQsetnonblocking(handle_.get(), 1) == 0);
    const auto facts = script("SELECT pg_backend_pid(), current_setting('synchronous_standby_names')", stop);
    auto row = facts.only();
    // A pooler makes up the process id that it gives at login.
    pooled_ = row.text() != std::to_string(PQbackendPID(handle_.get()));
    if (!row.text().empty()) end_abandoned_commits(stop);
    // Having once freed a block this large, glibc keeps such blocks for reuse. Otherwise the server would take the
    // memory for each packed page from the kernel afresh. Without this, the benchmark `drain` is 12% slower (the median
    // of 15 rounds).
    script("SELECT octet_length(repeat(repeat(' ', 4096), 1024))", stop);
}

/// libpq tries the next address when a server refuses. But in non-blocking mode, libpq would wait for ever on a server
/// that stays silent, so this moves on after `connect_timeout`.
void Connection::connect(Address& address, const PostgresOptions& options, const std::stop_token& stop) {
    std::vector<Endpoint> silent;
    const auto given = address.settings(options.credentials);
    while (const auto settings = address.ordered(given, silent)) {
        if (try_connect(*settings, steady_clock::now() + options.connect_timeout, stop)) return;
        auto endpoint = address.note_silence(handle_.get());
        if (std::ranges::count(silent, endpoint) > 0) break;
        silent.push_back(std::move(endpoint));
    }
    fail(fmt::format("no connection to {} within connect_timeout", PQhost(handle_.get())));
}

bool Connection::try_connect(const Address::Settings& settings, Cutoff deadline, const std::stop_token& stop) {
    std::vector<const char*> keys;
    std::vector<const char*> values;
    for (const auto& [key, value] : settings) {
        keys.push_back(key.c_str());
        values.push_back(value.c_str());
    }
    keys.push_back(nullptr);
    values.push_back(nullptr);

    handle_.reset(PQconnectStartParams(keys.data(), values.data(), 0));
    check(PQstatus(handle_.get()) != CONNECTION_BAD);
    standby_.watch(handle_.get());
    for (auto state = PGRES_POLLING_WRITING; state != PGRES_POLLING_OK; state = PQconnectPoll(handle_.get())) {
        check(state != PGRES_POLLING_FAILED);
        const short event = state == PGRES_POLLING_READING ? POLLIN : POLLOUT;
        if (!waiter_.wait(PQsocket(handle_.get()), event, deadline, stop)) return false;
    }
    return true;
}

/// A commit that waits for a synchronous standby ignores both the statement timeout and a disconnect. Each such commit
/// that we gave up on would keep a server process and its locks until the standby is back.
void Connection::end_abandoned_commits(const std::stop_token& stop) {
    const auto finds = [&](std::string_view column) {
        // Only the role that logged in may see and end its sessions.
        const std::array queries{Query{"SET LOCAL ROLE NONE"},
                                 Query{fmt::format("SELECT {} FROM ({}) AS abandoned", column, sql::abandoned_commits),
                                       {commit_, timeout_.count()}}};
        return run(queries, stop).back().size() > 0;
    };
    // The role may have no right to pg_terminate_backend, so that function is named only when it is needed.
    if (finds("pid")) finds("pg_terminate_backend(pid)");
}

std::vector<Rows> Connection::run(std::span<const Query> queries, const std::stop_token& stop) {
    check(PQenterPipelineMode(handle_.get()) == 1);
    // The indexes of the caller's results. The other results come from preparing, beginning and committing.
    std::vector<std::size_t> wanted;
    std::size_t sent = 0;
    const auto send_counted = [&](const Query& query) {
        const auto known = prepared_.size();
        send(query);
        sent += 1 + prepared_.size() - known;
    };
    send_counted({"BEGIN ISOLATION LEVEL READ COMMITTED"});
    send_counted({std::string{sql::settings}, {in_milliseconds(timeout_)}});
    for (const auto& query : queries) {
        send_counted(query);
        wanted.push_back(sent - 1);
    }
    send_counted({commit_});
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
    const auto [statement, added] = prepared_.try_emplace(query.sql, fmt::format("s{}", prepared_.size()));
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
            if (standby_.take_cancelled_wait()) fail(std::string{StandbyWatch::error_text});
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
