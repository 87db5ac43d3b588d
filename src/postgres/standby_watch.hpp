#pragma once

#include <libpq-fe.h>

#include <string_view>
#include <utility>

namespace outbox::postgres {

/// Notices a commit whose wait for a synchronous standby was cancelled. The server reports that one as a success, with
/// a warning, though a failover can still undo it.
class StandbyWatch {
public:
    static constexpr std::string_view complaint =
        "a commit's wait for the synchronous standby was cancelled, so a failover could undo it";

    StandbyWatch() = default;
    StandbyWatch(const StandbyWatch&) = delete;
    StandbyWatch& operator=(const StandbyWatch&) = delete;

    /// This object must outlive the connection. Its notices are dropped, unless a notice processor is set afterwards.
    void watch(PGconn* connection) {
        PQsetNoticeProcessor(connection, [](void*, const char*) {}, nullptr);
        pass_on_ = PQsetNoticeReceiver(connection, receive, this);
    }

    /// Whether that has happened since the last call.
    bool missed() { return std::exchange(missed_, false); }

private:
    static void receive(void* self, const PGresult* notice) {
        auto& watch = *static_cast<StandbyWatch*>(self);
        // The warning has no code of its own, and its text is translated.
        const char* function = PQresultErrorField(notice, PG_DIAG_SOURCE_FUNCTION);
        if (function != nullptr && std::string_view{function} == "SyncRepWaitForLSN") watch.missed_ = true;
        watch.pass_on_(nullptr, notice);
    }

    PQnoticeReceiver pass_on_ = nullptr;
    bool missed_ = false;
};

}  // namespace outbox::postgres
