#include "filters.hpp"

#include <outbox/util/require.hpp>

#include <iostream>

namespace outbox::tool {

std::optional<Uuid> id_of(const Arguments& arguments) {
    try {
        return arguments.id ? std::optional{Uuid::parse(*arguments.id)} : std::nullopt;
    } catch (const FormatError& error) {
        throw ConfigError{error.what()};
    }
}

Json describe(const Uuid& id, const Message& message) {
    auto headers = Json::array();
    for (const auto& [name, value] : message.headers)
        headers.push_back({{"name", json_of(name)}, {"value", json_of(value)}});
    return {{"id", id.text()},
            {"topic", message.topic},
            {"key", json_of(message.key)},
            {"headers", headers},
            {"payload", json_of(message.payload)}};
}

Exit not_found(std::string_view what) {
    Output::warn(what);
    return Exit::not_found;
}

Exit print_list(const Arguments& arguments, Json rows, std::string_view if_empty) {
    const bool more = rows.size() > arguments.limit;
    if (more) rows.erase(rows.size() - 1);
    Output{arguments}.table(rows, if_empty);
    if (more) std::cerr << "there are more: narrow the filter, or raise --limit\n";
    return Exit::done;
}

Exit change_messages(const Arguments& arguments, const std::string& verb, const std::function<std::size_t()>& count,
                     const std::function<std::size_t()>& act) {
    const bool filtered = arguments.route || arguments.id || arguments.topic || arguments.key || arguments.reason ||
                          arguments.name || arguments.since || arguments.until;
    util::require(filtered || arguments.all || arguments.dry_run,
                  "this would apply to every message:", "give an id, a filter or --all");
    const auto total = arguments.dry_run ? count() : act();
    Output{arguments}.outcome(util::cat(total, arguments.dry_run ? " would be " : " ", verb),
                              {{verb, total}, {"dry_run", arguments.dry_run}});
    return total == 0 && arguments.id ? Exit::not_found : Exit::done;
}

}  // namespace outbox::tool
