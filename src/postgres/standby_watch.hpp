#pragma once

#include <libpq-fe.h>

#include <string_view>
#include <utility>

namespace outbox::postgres {

/// Notices a commit whose wait for a synchronous standby was cancelled. The server reports such a commit as a success,
/// with a warning, though a failover can still undo the commit.
class StandbyWatch {
public:
    static constexpr std::string_view error_text =
        "a commit's wait for the synchronous standby was cancelled, so a failover could undo it";

    StandbyWatch() = default;
    StandbyWatch(const StandbyWatch&) = delete;
    StandbyWatch& operator=(const StandbyWatch&) = delete;

    /// This object must outlive the connection. Notices are dropped, unless a notice processor is set afterwards.
    void watch(PGconn* connection) {
        PQsetNoticeProcessor(connection, [](void*, const char*) {}, nullptr);
        next_receiver_ = PQsetNoticeReceiver(connection, receive, this);
    }

    /// Whether a commit's wait was cancelled since the last call.
    bool take_cancelled_wait() { return std::exchange(wait_cancelled_, false); }

private:
    static void receive(void* self, const PGresult* notice) {
        auto& watch = *static_cast<StandbyWatch*>(self);
        // The warning has no code of its own, and its text is translated.
        const char* function = PQresultErrorField(notice, PG_DIAG_SOURCE_FUNCTION);
        if (function != nullptr && std::string_view{function} == "SyncRepWaitForLSN") watch.wait_cancelled_ = true;
        watch.next_receiver_(nullptr, notice);
    }

    PQnoticeReceiver next_receiver_ = nullptr;
    bool wait_cancelled_ = false;
};

}  // namespace outbox::postgres
