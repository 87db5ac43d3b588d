#include "filters.hpp"
#include "setup.hpp"
#include "times.hpp"

#include <outbox/admin/history.hpp>

namespace outbox::tool {

Exit list_history(const Arguments& arguments) {
    const auto store = open_store(arguments);
    const HistoryFilter filter{.part = arguments.expired ? HistoryPart::expiries : HistoryPart::changes,
                               .id = id_of(arguments),
                               .route = arguments.route,
                               .topic = arguments.topic,
                               .since = parse_time(arguments.since, *store, "--since")};
    auto rows = Json::array();
    for (const auto& record : History{store}.list(filter, arguments.limit + 1)) {
        rows.push_back({{"at", to_text(record.at)},
                        {"action", to_string(record.action)},
                        {"id", record.id == Uuid{} ? Json() : Json(record.id.text())},
                        {"route", json_unless_empty(record.route)},
                        {"topic", json_unless_empty(record.topic)},
                        {"by", record.author.name},
                        {"why", json_unless_empty(record.author.note)},
                        {"reason", json_unless_empty(record.reason)}});
    }
    return print_list(arguments, std::move(rows), "no record matches");
}

}  // namespace outbox::tool
