#include "address.hpp"
#include "connection_losses.hpp"
#include "inbox_transaction.hpp"
#include "standby_watch.hpp"

#include <outbox/postgres/inbox.hpp>
#include <outbox/postgres/schema_name.hpp>
#include <outbox/postgres/statement.hpp>
#include <outbox/spi/pool.hpp>
#include <outbox/util/current_error.hpp>
#include <outbox/util/per_process.hpp>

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
        explicit Link(const std::string& settings)
            : connection{watched(pqxx::connection{settings})},
              transaction_timeout{pqxx::nontransaction{connection}.query_value<std::int64_t>(
                  "SELECT coalesce(max(setting::bigint), 0) FROM pg_catalog.pg_settings "
                  "WHERE name = 'transaction_timeout'")} {}

        pqxx::connection watched(pqxx::connection opened) {
            auto* handle = std::move(opened).release_raw_connection();
            standby.watch(static_cast<PGconn*>(handle));
            return pqxx::connection::seize_raw_connection(handle);
        }

        void commit(postgres::InboxTransaction& transaction, const std::string& last_statement) {
            transaction.commit_with(last_statement);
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
        /// The server's, or zero.
        std::chrono::milliseconds transaction_timeout;
    };

    /// The limit that a transaction of that length has met, or null.
    [[nodiscard]] const char* limit_met(const Link& link, std::chrono::steady_clock::duration length) const {
        if (link.transaction_timeout.count() > 0 && length >= link.transaction_timeout)
            return "the server's transaction_timeout";
        return length >= options.long_transaction ? "long_transaction" : nullptr;
    }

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

    /// Tells a transaction that the server ended from an outage.
    [[nodiscard]] bool is_reachable() const try { return connect() != nullptr; } catch (const std::exception&) {
        return false;
    }

    bool transact(Link& link, const std::string& name, const std::string& id,
                  const std::function<void(pqxx::dbtransaction&)>& effects) const {
        // This only checks the two. They travel as literals, since statements with parameters cannot share a request.
        std::ignore = statements.receive(name, id);
        std::string digits;
        for (const char byte : id) util::append_hex(digits, static_cast<unsigned char>(byte));
        // The server must end the transaction of a frozen process, or the process that takes over would wait for it.
        const auto record = fmt::format(
            "SELECT {}.receive('{}', decode('{}', 'hex')), set_config('idle_in_transaction_session_timeout', '{}', "
            "true)",
            quoted_schema, name, digits,
            std::min<Duration>(options.long_transaction, std::chrono::hours{24}) / std::chrono::milliseconds{1});
        postgres::InboxTransaction transaction{link.connection};
        bool first = false;
        try {
            first = transaction.begin_with(record)[0][0].view() == "t";
        } catch (const pqxx::sql_error& error) {
            throw Unavailable{"the inbox cannot be written: " + primary_message(error)};
        }
        if (!first) {
            await_standby(link, transaction);
            return false;
        }
        try {
            effects(transaction);
            link.commit(transaction, fmt::format("SELECT {}", enable_warnings));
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
    void await_standby(Link& link, postgres::InboxTransaction& transaction) const {
        try {
            link.commit(
                transaction,
                fmt::format(
                    "SELECT {}, setval('{}.checked_until', 0) WHERE current_setting('synchronous_standby_names') <> ''",
                    enable_warnings, quoted_schema));
        } catch (const pqxx::sql_error& error) {
            throw Unavailable{"the inbox cannot be written: " + primary_message(error)};
        }
    }

    std::optional<Timestamp> read_horizon() try {
        const auto microseconds = pool.use({}, [&](Link& link) {
            return pqxx::nontransaction{link.connection}.query_value<std::int64_t>(
                fmt::format("SELECT {}.inbox_horizon()", quoted_schema));
        });
        return microseconds == 0 ? std::nullopt : std::optional{Timestamp{Duration{microseconds}}};
    } catch (const pqxx::failure& error) {
        throw StoreError{"PostgreSQL: the inbox cannot be read: " + primary_message(error)};
    }

    /// An error's first line. The other lines can quote a row, which must not reach the log.
    static std::string primary_message(const std::exception& error) {
        const std::string_view text = error.what();
        return util::printable(text.substr(0, text.find('\n')));
    }

    const PostgresOptions options;
    const postgres::Address address{options.url, "url"};
    const PostgresStatements statements{{.schema = options.schema}};
    const std::string quoted_schema = quote_postgres_schema(options.schema);
    spi::Pool<Link> pool{options.pool_size, [this](const auto&) { return connect(); }};
    util::PerProcess<postgres::ConnectionLosses> losses;
};

PostgresInbox::PostgresInbox(PostgresOptions options) : parts_{std::make_shared<Parts>(std::move(options))} {}

Handler PostgresInbox::wrap(std::string name, std::function<void(pqxx::dbtransaction&, const Event&)> handle) const {
    util::require(spi::is_legal_name(name), "the handler's name " + util::quote(name), spi::name_rule);
    auto once = [inbox = *this, name = std::move(name), handle = std::move(handle)](const Event& event) {
        inbox.handle(
            name, event.id.text(), [&](pqxx::dbtransaction& transaction) { handle(transaction, event); }, event.stop);
    };
    return spi::InboxHandler{std::move(once), [parts = parts_] { return parts->read_horizon(); }};
}

bool PostgresInbox::handle(const std::string& name, const std::string& id,
                           const std::function<void(pqxx::dbtransaction&)>& effects,
                           const std::stop_token& stop) const {
    std::exception_ptr failure;
    const char* limit = nullptr;
    bool began = false;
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
                return parts_->transact(link, name, id, [&](pqxx::dbtransaction& transaction) {
                    began = true;
                    effects(transaction);
                });
            } catch (...) {
                failure = std::current_exception();
            }
            limit = parts_->limit_met(link, std::chrono::steady_clock::now() - started);
            // The failure counts as the handler's only if the connection still works. Otherwise this throws.
            pqxx::nontransaction{link.connection}.exec("SELECT");
            return false;
        });
    } catch (const std::exception& error) {
        if (!began || stop.stop_requested() || !parts_->is_reachable()) {
            parts_->losses->forget(name, id);
        } else if (limit != nullptr) {
            throw StoreError{
                fmt::format("PostgreSQL ended the handler's transaction, which lasted longer than {}", limit)};
        } else if (parts_->losses->blames_message(name, id)) {
            throw StoreError{"the connection to PostgreSQL ends whenever the handler runs for this message"};
        }
        throw Unavailable{"PostgreSQL: " + Parts::primary_message(error)};
    }
    parts_->losses->forget(name, id);
    if (failure) std::rethrow_exception(failure);
    return first;
}

}  // namespace outbox
