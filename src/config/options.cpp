#include "options.hpp"

#include "json_log.hpp"

#include <outbox/spi/logger.hpp>

namespace outbox::config {
namespace {

template <class Options>
Section read_tick(const Section& section, Options& options) {
    section.read("enabled", options.enabled);
    section.read("interval", options.interval);
    return section;
}

}  // namespace

OutboxOptions read_outbox_options(const Section& root) {
    OutboxOptions options;
    const auto relay = root.child("relay");
    relay.read("enabled", options.relay.enabled);
    relay.read("batch_size", options.relay.batch_size);
    relay.read_size("in_flight_bytes", options.relay.in_flight_bytes);
    relay.read("checkpoint_interval", options.relay.checkpoint_interval);
    const auto lease = root.child("lease");
    lease.read("ttl", options.lease.ttl);
    lease.read("renew_margin", options.lease.renew_margin);
    const auto breaker = root.child("breaker");
    breaker.read("window", options.breaker.window);
    breaker.read("minimum", options.breaker.minimum);
    breaker.read("failure_rate", options.breaker.failure_rate);
    breaker.read("stall_timeout", options.breaker.stall_timeout);
    breaker.read("open_time", options.breaker.open_time);
    breaker.read("probes", options.breaker.probes);
    read_tick(root.child("poller"), options.poller);
    read_tick(root.child("purger"), options.purger).read("retention", options.purger.retention);
    read_tick(root.child("repair"), options.repair);
    const auto retention = read_tick(root.child("retention"), options.retention);
    retention.read("dead_letters", options.retention.dead_letters);
    retention.read("inbox", options.retention.inbox);
    const auto durability = root.child("durability");
    durability.read("interval", options.durability.interval);
    durability.read("waive", options.durability.waive);
    root.read("stop_timeout", options.stop_timeout);

    auto level = spdlog::level::info;
    root.read_choice("log_level", level,
                     {{"debug", spdlog::level::debug},
                      {"info", spdlog::level::info},
                      {"warn", spdlog::level::warn},
                      {"error", spdlog::level::err}});
    options.logger = default_logger();
    options.logger->set_level(level);
    bool as_json = false;
    root.read_choice("log_format", as_json, {{"text", false}, {"json", true}});
    if (as_json) options.logger->set_formatter(std::make_unique<JsonLogFormatter>());
    return options;
}

RouteOptions read_route_options(const Section& section) {
    RouteOptions options;
    section.read("topics", options.topics);
    section.read_choice("start_from", options.start_from, {{"oldest", StartFrom::oldest}, {"now", StartFrom::now}});
    section.read("partitions", options.partitions);
    section.read("exactly_once", options.exactly_once);
    section.read("max_attempts", options.max_attempts);
    section.read_choice("on_dead", options.on_dead,
                        {{"hold_lane", OnDead::hold_lane}, {"continue_lane", OnDead::continue_lane}});
    section.read("park_after_rejections", options.park_after_rejections);
    const auto backoff = section.child("backoff");
    backoff.read("first", options.backoff.first);
    backoff.read("factor", options.backoff.factor);
    backoff.read("cap", options.backoff.cap);
    backoff.read("jitter", options.backoff.jitter);
    return options;
}

SourceOptions read_source_options(const Section& section, RouteOptions& route) {
    SourceOptions options{.topics = std::exchange(route.topics, {}),
                          .start_from = std::exchange(route.start_from, std::nullopt).value_or(StartFrom::oldest)};
    section.read("group", options.group);
    section.read("use_id_header", options.use_id_header);
    section.read("repeat_window", options.repeat_window);
    section.read("max_pending", options.max_pending);
    section.read_size("max_record_bytes", options.max_record_bytes);
    return options;
}

}  // namespace outbox::config
