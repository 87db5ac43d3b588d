#include "address.hpp"
#include "standby_watch.hpp"
#include "user_side.hpp"

#include <outbox/postgres/inbox.hpp>
#include <outbox/postgres/schema_name.hpp>
#include <outbox/spi/pool.hpp>
#include <outbox/util/current_error.hpp>

#include <spdlog/fmt/fmt.h>
#include <pqxx/connection>
#include <pqxx/except>
#include <pqxx/nontransaction>
#include <pqxx/transaction>

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <iomanip>
#include <sstream>

namespace outbox {
namespace {

/// A warning is the only sign that a commit did not reach a synchronous standby.
constexpr std::string_view enable_warnings = "set_config('client_min_messages', 'warning', true)";

std::string connection_string(const postgres::Address::Settings& settings) {
    std::ostringstream text;
    for (const auto& [key, value] : settings) text << key << '=' << std::quoted(value, '\'') << ' ';
    return text.str();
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
            if (standby.take_cancelled_wait())
                throw Unavailable{fmt::format("PostgreSQL: {}", postgres::StandbyWatch::error_text)};
        }

        /// An idle socket is readable only if the server is closing it.
        [[nodiscard]] bool usable() const {
            pollfd socket{.fd = connection.sock(), .events = POLLIN, .revents = 0};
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
        // A handler's statements may take as long as they like, so TCP has to notice a server that is gone.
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
        // The server must end the transaction of a frozen process, or the process that takes over would wait for it.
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
        if (!first) {
            await_standby(link, transaction);
            return false;
        }
        try {
            effects(transaction);
            // This also fails if the handler swallowed an SQL error. A commit would roll back and report success.
            transaction.exec(fmt::format("SELECT {}", enable_warnings));
            link.commit(transaction);
        } catch (const pqxx::sql_error& error) {
            // A data exception quotes the value even in its first line.
            const std::string state{error.sqlstate()};
            throw StoreError{"PostgreSQL: " +
                             (state.starts_with("22") ? "data exception " + state : primary_message(error))};
        }
        return true;
    }

    /// For a repeat. The first transaction's commit can be visible before it has reached a synchronous standby. The
    /// commit of any later write waits until it has.
    void await_standby(Link& link, pqxx::work& transaction) const {
        try {
            transaction.exec(fmt::format(
                "SELECT {}, setval('{}.checked_until', 0) WHERE current_setting('synchronous_standby_names') <> ''",
                enable_warnings, quote_postgres_schema(options.schema)));
            link.commit(transaction);
        } catch (const pqxx::sql_error& error) {
            throw Unavailable{"the inbox cannot be written: " + primary_message(error)};
        }
    }

    /// An error's first line. The other lines can quote a row, which must not reach the log.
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
    bool took_too_long = false;
    bool first = false;
    try {
        first = parts_->pool.use(stop, [&](Parts::Link& link) {
            // A stop shuts down a copy of the descriptor, because libpq may close its own and the number be reused.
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
            took_too_long = std::chrono::steady_clock::now() - started >= parts_->options.long_transaction;
            // The failure counts as the handler's only if the connection still works. Otherwise this throws.
            pqxx::nontransaction{link.connection}.exec("SELECT");
            return false;
        });
    } catch (const std::exception& error) {
        if (took_too_long)
            throw StoreError{"PostgreSQL ended the handler's transaction, which lasted longer than long_transaction"};
        throw Unavailable{"PostgreSQL: " + Parts::primary_message(error)};
    }
    if (failure) std::rethrow_exception(failure);
    return first;
}

}  // namespace outbox
