#pragma once

#include <pqxx/connection>
#include <pqxx/transaction>
#include <pqxx/version>

#include <string>

namespace outbox::postgres {

/// A transaction that sends BEGIN together with its first statement, and COMMIT together with its last. That saves two
/// of an inbox's five round trips.
class InboxTransaction final : public pqxx::dbtransaction {
public:
    explicit InboxTransaction(pqxx::connection& connection) : dbtransaction{connection} { register_transaction(); }
    InboxTransaction(const InboxTransaction&) = delete;
    InboxTransaction& operator=(const InboxTransaction&) = delete;
    ~InboxTransaction() noexcept override { close(); }

    /// This comes first.
    pqxx::result begin_with(const std::string& statement) { return exec("BEGIN; " + statement); }

    /// If the transaction has failed, the statement throws. A bare COMMIT would roll back and report success.
    void commit_with(const std::string& statement) {
        exec(statement + "; COMMIT");
        committed_ = true;
        commit();
    }

protected:
#if PQXX_VERSION_MAJOR >= 8
    void do_commit(pqxx::sl /*location*/) override { commit_unless_done(); }
#else
    void do_commit() override { commit_unless_done(); }
#endif

private:
    /// A handler may call `commit` itself.
    void commit_unless_done() {
        if (!committed_) exec("COMMIT");
    }

    bool committed_ = false;
};

}  // namespace outbox::postgres
