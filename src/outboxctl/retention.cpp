// The command that shows and sets the retentions that the store or a stream keeps.

#include "output.hpp"
#include "setup.hpp"

#include <outbox/admin/retentions.hpp>
#include <outbox/config/defaults.hpp>

#include <spdlog/fmt/fmt.h>

namespace outbox::tool {
namespace {

constexpr auto forever = config::Operations<Publisher>::forever;

/// Absent for `none`.
std::optional<Duration> parse_retention(const std::string& text, std::string_view flag) {
    if (text == "none") return std::nullopt;
    const auto time = config::parse_duration(text, fmt::format("{} is not none, so it", flag));
    util::require_duration(time, flag, Duration::zero());
    return time;
}

Json retention_row(std::string_view name, std::optional<Duration> time) {
    if (time == forever) return {{"of", name}, {"stored", "forever"}, {"seconds", Json()}};
    return {{"of", name},
            {"stored", time ? Json(config::format_duration(*time)) : Json()},
            {"seconds", time ? Json(seconds(*time)) : Json()}};
}

Exit stream_retention(const Arguments& arguments, const std::string& stream) {
    const auto name = arguments.publisher.value_or(config::defaults::stream_publisher);
    auto configuration = configure_to_inspect(arguments);
    const auto operations = configuration.publisher_operations(name);
    util::require(configuration.has_publisher(name) && operations.read_retention, "the publisher " + util::quote(name),
                  "is not configured for Redis Streams: set streams.url, or name another with --publisher");
    const auto publisher = configuration.publisher(name);
    const auto& wanted = arguments.stream_retention;
    if (wanted)
        operations.set_retention(*publisher, stream, wanted == "forever" ? forever : parse_retention(*wanted, "--set"));
    const Output output{arguments};
    output.table(Json::array({retention_row(util::printable(stream), operations.read_retention(*publisher, stream))}),
                 "");
    if (wanted) output.remark("a consumer that sets a longer retention will raise it again");
    return Exit::done;
}

}  // namespace

Exit retention(const Arguments& arguments) {
    if (arguments.stream) return stream_retention(arguments, *arguments.stream);
    const auto parse = [](const std::optional<std::string>& text, std::string_view flag) {
        return text ? parse_retention(*text, flag) : std::nullopt;
    };
    // Every value is parsed before any is stored, so that a mistake in one changes nothing.
    const Retentions given{.log = parse(arguments.log, "--log"),
                           .inbox = parse(arguments.inbox, "--inbox"),
                           .dead_letters = parse(arguments.dead_letters, "--dead-letters")};
    StoredRetentions stored{open_store(arguments)};
    if (arguments.log) stored.set_log(given.log);
    if (arguments.inbox) stored.set_inbox(given.inbox);
    if (arguments.dead_letters) stored.set_dead_letters(given.dead_letters);

    const auto now = stored.get();
    const Output output{arguments};
    output.table(Json::array({retention_row("log", now.log), retention_row("inbox", now.inbox),
                              retention_row("dead_letters", now.dead_letters)}),
                 "");
    if (arguments.log || arguments.inbox || arguments.dead_letters)
        output.remark("an instance that sets a longer retention will raise it again");
    return Exit::done;
}

}  // namespace outbox::tool
