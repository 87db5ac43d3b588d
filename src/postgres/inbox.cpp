#include "address.hpp"

#include <fcntl.h>

#include <sys/socket.h>

#include "standby_watch.hpp"
#include "user_side.hpp"

#include <outbox/postgres/inbox.hpp>
#include <outbox/spi/pool.hpp>
#include <outbox/util/current_error.hpp>

#include <pqxx/connection>
#include <pqxx/except>
#include <pqxx/nontransaction>
#include <pqxx/transaction>

#include <poll.h>

#include <spdlog/fmt/fmt.h>

namespace outbox {
namespace {

constexpr std::string_view hear_warnings = "set_config('client_min_messages', 'warning', true)";

std::string connection_string(const postgres::Address::Settings& settings) {
    std::string text;
    for (const auto& [key, value] : settings) {
        text += key + "='";
        for (const char c : value) (text += c == '\'' || c == '\\' ? "\\" : "") += c;
        text += "' ";
    }
    return text;
}

}  // namespace

struct PostgresInbox::Parts {
    struct Link {
        explicit Link(const std::string& settings) : connection{watched(pqxx::connection{settings})} {}

        pqxx::connection watched(pqxx::connection opened) {
            auto* handle = std::move(opened).release_raw_connection();
            standby.watch(static_cast<PGconn*>(handle));
            return pqxx::connection::seize_raw_connection(handle);
        }

        void commit(pqxx::work& transaction) {
            transaction.commit();
            if (standby.missed()) throw Unavailable{fmt::format("PostgreSQL: {}", postgres::StandbyWatch::complaint)};
        }

        /// An idle connection has nothing to say, unless it is being closed.
        [[nodiscard]] bool usable() const {
            pollfd socket{connection.sock(), POLLIN, 0};
            return poll(&socket, 1, 0) == 0;
        }

        postgres::StandbyWatch standby;
        pqxx::connection connection;
    };

    explicit Parts(PostgresOptions chosen) : options{std::move(chosen)} {
        util::require(options.pool_size >= 1, "pool_size", "must be at least 1");
    }

    [[nodiscard]] std::unique_ptr<Link> connect() const {
        using std::chrono::ceil;
        auto settings = address.settings(options.credentials);
        // A handler's statements may take as long as they like, but a server that is gone must not.
        settings.try_emplace("connect_timeout",
                             std::to_string(ceil<std::chrono::seconds>(options.connect_timeout).count()));
        settings.try_emplace("tcp_user_timeout",
                             std::to_string(ceil<std::chrono::milliseconds>(options.timeout).count()));
        settings.try_emplace("keepalives_idle", "5");
        settings.try_emplace("keepalives_interval", "2");
        return std::make_unique<Link>(connection_string(settings));
    }

    bool transact(Link& link, const std::string& name, const std::string& id,
                  const std::function<void(pqxx::dbtransaction&)>& effects) const {
        auto record = statements.receive(name, id);
        // The server ends the transaction of a process that is frozen or gone, or its successor would wait behind it.
        record.sql += fmt::format(
            ", set_config('idle_in_transaction_session_timeout', '{}', true)",
            std::min<Duration>(options.long_transaction, std::chrono::hours{24}) / std::chrono::milliseconds{1});
        pqxx::work transaction{link.connection};
        bool first = false;
        try {
            first = postgres::execute(transaction, record) == "t";
        } catch (const pqxx::sql_error& error) {
            throw Unavailable{"the inbox cannot be written: " + primary_message(error)};
        }
        if (!first) return await_standby(link, transaction), false;
        try {
            effects(transaction);
            // After an error that the handler swallowed, a commit would roll back and yet report success.
            transaction.exec(fmt::format("SELECT {}", hear_warnings));
            link.commit(transaction);
        } catch (const pqxx::sql_error& error) {
            // A data exception quotes the value even in its first line.
            const std::string state{error.sqlstate()};
            throw StoreError{"PostgreSQL: " +
                             (state.starts_with("22") ? "data exception " + state : primary_message(error))};
        }
        return true;
    }

    /// The first one's commit may be visible without having reached a synchronous standby. Any later write waits for
    /// that.
    void await_standby(Link& link, pqxx::work& transaction) const {
        try {
            transaction.exec(fmt::format(
                "SELECT {}, setval('{}.checked_until', 0) WHERE current_setting('synchronous_standby_names') <> ''",
                hear_warnings, detail::quoted_schema(options.schema)));
            link.commit(transaction);
        } catch (const pqxx::sql_error& error) {
            throw Unavailable{"the inbox cannot be written: " + primary_message(error)};
        }
    }

    /// The lines after the first can quote a row, and a reason is logged.
    static std::string primary_message(const std::exception& error) {
        const std::string_view text = error.what();
        return util::printable(text.substr(0, text.find('\n')));
    }

    const PostgresOptions options;
    const postgres::Address address{options.url, "url"};
    const PostgresStatements statements{{.schema = options.schema}};
    spi::Pool<Link> pool{options.pool_size, [this](const auto&) { return connect(); }};
};

PostgresInbox::PostgresInbox(PostgresOptions options) : parts_{std::make_shared<Parts>(std::move(options))} {}

Handler PostgresInbox::wrap(std::string name, std::function<void(pqxx::dbtransaction&, const Event&)> handle) const {
    util::require(spi::is_legal_name(name), "the handler's name " + util::quote(name), spi::name_rule);
    return [inbox = *this, name = std::move(name), handle = std::move(handle)](const Event& event) {
        inbox.handle(
            name, event.id.text(), [&](pqxx::dbtransaction& transaction) { handle(transaction, event); }, event.stop);
    };
}

bool PostgresInbox::handle(const std::string& name, const std::string& id,
                           const std::function<void(pqxx::dbtransaction&)>& effects,
                           const std::stop_token& stop) const {
    std::exception_ptr failure;
    bool outlasted = false;
    bool first = false;
    try {
        first = parts_->pool.use(stop, [&](Parts::Link& link) {
            // A copy, since libpq may close its own meanwhile and the number be used again.
            const std::unique_ptr<FILE, int (*)(FILE*)> copy{
                fdopen(fcntl(link.connection.sock(), F_DUPFD_CLOEXEC, 0), "r"), fclose};
            const std::stop_callback interrupt{stop, [&] {
                                                   if (copy) shutdown(fileno(copy.get()), SHUT_RDWR);
                                               }};
            const auto started = std::chrono::steady_clock::now();
            try {
                return parts_->transact(link, name, id, effects);
            } catch (...) {
                failure = std::current_exception();
            }
            outlasted = std::chrono::steady_clock::now() - started >= parts_->options.long_transaction;
            // It is the handler's failure only if the connection still works.
            pqxx::nontransaction{link.connection}.exec("SELECT");
            return false;
        });
    } catch (const std::exception& error) {
        if (outlasted)
            throw StoreError{"PostgreSQL ended the handler's transaction, which lasted longer than long_transaction"};
        throw Unavailable{"PostgreSQL: " + Parts::primary_message(error)};
    }
    if (failure) std::rethrow_exception(failure);
    return first;
}

}  // namespace outbox
