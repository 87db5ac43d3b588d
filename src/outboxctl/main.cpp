#include "daemon.hpp"
#include "environment.hpp"

#include <outbox/outbox.hpp>
#include <outbox/postgres/schema.hpp>

#include <CLI/CLI.hpp>

#include <iostream>

namespace {

using namespace outbox;

struct Arguments {
    std::string schema = "outbox";
    bool exactly_once = false;
    bool print = false;
    int from_version = 0;
    std::map<PostgresRole, std::string> grantees;
};

void migrate(const Arguments& arguments) {
    if (!arguments.print) {
        tool::backend_from_environment(arguments.schema)->prepare({});
        std::cout << "the store is up to date\n";
        return;
    }
    std::cout << postgres_migration_sql(arguments.schema, arguments.from_version);
    for (const auto& [role, grantee] : arguments.grantees) {
        if (!grantee.empty()) std::cout << '\n' << postgres_grants_sql(role, grantee, arguments.schema);
    }
}

void relay(const Arguments& arguments) {
    tool::hold_stop_signals();
    Outbox box{tool::backend_from_environment(arguments.schema)};
    box.add_route("kafka", tool::kafka_from_environment(), {.exactly_once = arguments.exactly_once});
    if (!tool::run_until_signalled(box)) throw Error{"did not stop in time; what was in flight will be sent again"};
}

int run(int argc, char** argv) {
    Arguments arguments;
    CLI::App app{"Runs and maintains an outbox."};
    app.footer(
        "Environment: OUTBOX_KAFKA_BROKERS, and OUTBOX_POSTGRES_URL (with OUTBOX_POSTGRES_LISTEN_URL past a pooler),\n"
        "or OUTBOX_BACKEND=redis and OUTBOX_REDIS_URL (with OUTBOX_REDIS_PREFIX if it is not `outbox`).");
    app.set_version_flag("--version", std::string{version});
    app.require_subcommand(1)->fallthrough();
    app.add_option("--schema", arguments.schema, "The PostgreSQL schema")->envname("OUTBOX_POSTGRES_SCHEMA");

    auto* migration = app.add_subcommand("migrate", "Create the schema, or bring it up to date");
    auto* print = migration->add_flag("--print", arguments.print, "Print the SQL instead of running it");
    migration->add_option("--from", arguments.from_version, "The version that the schema is at")->needs(print);
    for (const auto& [flag, role] : {std::pair{"--writer", PostgresRole::writer},
                                     {"--relay", PostgresRole::relay},
                                     {"--operator", PostgresRole::operator_}}) {
        migration->add_option(flag, arguments.grantees[role], "Add that job's grants for this database role")
            ->needs(print);
    }
    migration->callback([&] { migrate(arguments); });

    auto* relaying = app.add_subcommand("relay", "Run the route `kafka` until SIGTERM");
    relaying->add_flag("--exactly-once", arguments.exactly_once, "Deliver in Kafka transactions");
    relaying->callback([&] { relay(arguments); });

    try {
        app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
        return app.exit(error) == 0 ? 0 : 2;
    }
    if (!std::cout.flush()) throw Error{"could not write the output"};
    return 0;
}

}  // namespace

int main(int argc, char** argv) {
    try {
        return run(argc, argv);
    } catch (const std::exception& error) {
        std::cerr << "outboxctl: " << outbox::detail::printable(error.what(), 4000) << '\n';
        return dynamic_cast<const outbox::ConfigError*>(&error) != nullptr ? 2 : 1;
    }
}
