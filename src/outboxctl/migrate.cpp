#include "output.hpp"
#include "setup.hpp"

#include <outbox/config/defaults.hpp>

#include <iostream>

namespace outbox::tool {
namespace {

void print_migration(const Arguments& arguments) {
    const auto configuration = configure_to_inspect(arguments);
    auto store = configuration.backend_operations(configuration.backend_name());
    // For a store that has no SQL, that of the default store is printed.
    if (!store.migration_sql) store = configuration.backend_operations(config::defaults::backend);
    auto sql = store.migration_sql(arguments.from_version);
    for (const auto& [role, grantee] : arguments.grantees) {
        if (grantee.empty()) continue;
        util::require(store.grants_sql != nullptr, configuration.backend_name(),
                      "has no grants: leave out --writer, --relay and --operator");
        sql += '\n' + store.grants_sql(role, grantee);
    }
    std::cout << sql;
}

}  // namespace

Exit migrate(const Arguments& arguments) {
    if (arguments.print) {
        print_migration(arguments);
    } else {
        configure(arguments, {.lenient = true, .migration = config::Migration::always}).backend()->prepare({});
        Output{arguments}.outcome("the store is up to date", {{"migrated", true}});
    }
    return Exit::done;
}

}  // namespace outbox::tool
