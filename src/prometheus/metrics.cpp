#include <outbox/outbox.hpp>
#include <outbox/prometheus.hpp>

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <future>

namespace outbox {
namespace {

using prometheus::Counter;
using prometheus::Family;
using prometheus::Gauge;
using prometheus::Histogram;
using prometheus::Labels;
using prometheus::Registry;

constexpr std::array bucket_bounds{0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,
                                   0.25,  0.5,    1.0,   2.5,  10.0,  60.0, 600.0};

double seconds(Duration time) { return std::chrono::duration<double>{time}.count(); }

Family<Counter>& counter(Registry& registry, const std::string& name, const std::string& help) {
    return prometheus::BuildCounter().Name("outbox_" + name + "_total").Help(help).Register(registry);
}

Family<Gauge>& gauge(Registry& registry, const std::string& name, const std::string& help) {
    return prometheus::BuildGauge().Name("outbox_" + name).Help(help).Register(registry);
}

Family<Histogram>& histogram(Registry& registry, const std::string& name, const std::string& help) {
    return prometheus::BuildHistogram().Name("outbox_" + name + "_seconds").Help(help).Register(registry);
}

Histogram& route_histogram(Family<Histogram>& family, const std::string& route) {
    return family.Add({{"route", route}}, Histogram::BucketBoundaries{bucket_bounds.begin(), bucket_bounds.end()});
}

/// Absent if the store fails, or does not answer within 3 s.
std::optional<Snapshot> try_snapshot(const Outbox& box) {
    const std::stop_source timeout;
    auto answer = std::async(std::launch::async, [&] { return box.snapshot(timeout.get_token()); });
    if (answer.wait_for(std::chrono::seconds{3}) == std::future_status::timeout)
        std::stop_source{timeout}.request_stop();
    try {
        return answer.get();
    } catch (const Error&) {
        return std::nullopt;
    }
}

/// Returns a function that sets a gauge, given its name, help, labels and value.
auto gauge_setter(Registry& registry) {
    return [&registry](const char* name, const char* help, const Labels& labels, auto value) {
        gauge(registry, name, help).Add(labels).Set(static_cast<double>(value));
    };
}

/// Only for the topics whose messages have waited longest, which bounds the number of series.
void add_topic_metrics(Registry& registry, const std::string& route, const UndeliveredByTopic& undelivered) {
    std::vector<std::pair<std::string, Undelivered>> topics{undelivered.by_topic.begin(), undelivered.by_topic.end()};
    std::ranges::stable_sort(topics, std::greater{}, [](const auto& topic) { return topic.second.lag; });
    topics.resize(std::min<std::size_t>(topics.size(), 20));
    const auto set = gauge_setter(registry);
    for (const auto& [topic, count] : topics) {
        const Labels labels{{"route", route}, {"topic", util::printable(topic)}};
        set("topic_backlog", "The backlog of the route's 20 topics that have waited longest.", labels, count.backlog);
        set("topic_lag_seconds", "The age of the oldest of those.", labels, seconds(count.lag));
    }
}

void add_undelivered_metrics(Registry& registry, const RouteSnapshot& route) {
    const auto set = gauge_setter(registry);
    const Labels labels{{"route", route.name}};
    set("backlog", "Messages that the route has not delivered: pending, retrying, waiting and dead.", labels,
        route.backlog);
    set("backlog_estimated", "1 if the route's counts and age come from a sample.", labels, route.estimated);
    set("lag_seconds", "The age of the oldest message of the backlog.", labels, seconds(route.lag));
    set("pending_messages", "Messages in the log that the route has yet to try.", labels, route.pending);
    set("retrying_messages", "Messages that will be tried again.", labels, route.retrying);
    set("waiting_messages", "Messages behind another of their key, or of a parked topic.", labels, route.waiting);
    set("dead_messages", "Messages that wait for a replay or a discard.", labels, route.dead);
    add_topic_metrics(registry, route.name, route);
}

void add_store_metrics(Registry& registry, const Snapshot& snapshot) {
    const auto set = gauge_setter(registry);
    counter(registry, "enqueued", "Positions given out to all writers, with those that rolled back.")
        .Add({})
        .Increment(static_cast<double>(snapshot.store.last_position));
    set("stored_bytes", "The size of the outbox in its store.", {}, snapshot.store.bytes);
    set("scheduled", "Scheduled messages and deadlines.", {}, snapshot.store.scheduled);
    set("unrouted_messages", "Messages that no route takes.", {}, snapshot.unrouted.backlog);
    set("unrouted_lag_seconds", "The age of the oldest of those.", {}, seconds(snapshot.unrouted.lag));
    add_topic_metrics(registry, "", snapshot.unrouted);
    for (const auto& group : snapshot.groups) add_undelivered_metrics(registry, group);
    for (const auto& route : snapshot.routes) {
        add_undelivered_metrics(registry, route);
        const Labels labels{{"route", route.name}};
        set("held_lanes", "Keys behind a retrying or dead message, or of a parked topic.", labels, route.held_lanes);
        set("parked_topics", "Topics that take no message.", labels, route.parked.size());
        set("unowned_readers", "Partitions that no instance runs.", labels, route.unowned);
        set("paused", "1 if an operator has paused the route.", labels, route.paused);
        set("blocks_purger", "1 if the route has yet to pass messages that are older than the retention.", labels,
            route.blocks_purger);
    }
}

void add_source_metrics(Registry& registry, std::span<const SourceStatus> sources) {
    const auto set = gauge_setter(registry);
    for (const auto& source : sources) {
        const Labels labels{{"route", source.route}};
        set("source_lag", "Records that are not copied yet, in this instance's partitions of the source.", labels,
            source.lag);
        set("source_partitions", "Partitions of the source that this instance copies.", labels, source.partitions);
        set("source_paused", "1 if copying waits for the handlers or for room in the store.", labels, source.paused);
    }
}

}  // namespace

struct PrometheusMetrics::Parts {
    Registry registry;
    Family<Counter>& delivered = counter(registry, "delivered", "Messages that the destination confirmed.");
    Family<Counter>& retried = counter(registry, "retried", "Failures after which a message is tried again.");
    Family<Counter>& dead = counter(registry, "dead", "Messages that died.");
    Family<Counter>& expired_messages =
        counter(registry, "expired_messages", "Messages given up because they expired.");
    Family<Counter>& received = counter(registry, "received", "Records that a source copied into the log.");
    Family<Counter>& repeats = counter(registry, "received_repeats", "Records that a source dropped as repeats.");
    Counter& gaps = counter(registry, "source_gaps", "Times that records were gone before they were copied.").Add({});
    Counter& purged = counter(registry, "purged", "Finished messages deleted from the log.").Add({});
    Counter& expired = counter(registry, "expired", "Deduplication keys, inbox entries and the like deleted.").Add({});
    Counter& repaired = counter(registry, "repaired", "Inconsistencies mended in the store.").Add({});
    Counter& losses = counter(registry, "store_losses", "Times that the store came back without its routes.").Add({});
    Counter& violations =
        counter(registry, "durability_violations", "Findings that the store could lose messages.").Add({});
    Family<Counter>& tick_failures = counter(registry, "tick_failures", "Runs of a tick that failed.");
    Family<Gauge>& leases = gauge(registry, "leases", "Partitions of the route that this instance runs.");
    Family<Gauge>& breaker = gauge(registry, "breaker_state", "0 closed, 1 open, 2 half-open.");
    Family<Histogram>& batch =
        histogram(registry, "batch", "From handing a page to the destination to its last answer.");
    Family<Histogram>& latency =
        histogram(registry, "delivery", "From entering the log to the destination's confirmation.");
};

PrometheusMetrics::PrometheusMetrics() : parts_{std::make_unique<Parts>()} {}

PrometheusMetrics::~PrometheusMetrics() = default;

std::vector<prometheus::MetricFamily> PrometheusMetrics::collect(const Outbox& box) const {
    Registry now;
    const auto snapshot = try_snapshot(box);
    gauge(now, "store_up", "1 if the store answered.").Add({}).Set(snapshot ? 1 : 0);
    gauge(now, "health", "0 up, 1 degraded, 2 down.").Add({}).Set(static_cast<double>(box.health().status));
    if (snapshot) add_store_metrics(now, *snapshot);
    const auto sources = box.sources();
    add_source_metrics(now, sources);
    // Every series is created at 0, because Prometheus sees no increase in a series that first appears at 1.
    for (const auto* tick : box.scheduler().ticks())
        parts_->tick_failures.Add({{"tick", util::printable(tick->name())}});
    for (const auto& route : snapshot ? std::span{snapshot->routes} : std::span<const RouteSnapshot>{}) {
        for (auto* family : {&parts_->delivered, &parts_->retried, &parts_->dead, &parts_->expired_messages})
            family->Add({{"route", route.name}});
        for (auto* family : {&parts_->leases, &parts_->breaker}) family->Add({{"route", route.name}});
    }
    for (const auto& source : sources) {
        for (auto* family : {&parts_->received, &parts_->repeats}) family->Add({{"route", source.route}});
    }
    auto all = parts_->registry.Collect();
    std::ranges::move(now.Collect(), std::back_inserter(all));
    return all;
}

std::string PrometheusMetrics::text(const Outbox& box) const {
    return prometheus::TextSerializer{}.Serialize(collect(box));
}

void PrometheusMetrics::on_delivered(const Reader& reader, std::size_t count) {
    parts_->delivered.Add({{"route", reader.route}}).Increment(static_cast<double>(count));
}

void PrometheusMetrics::on_latencies(const Reader& reader, std::span<const Duration> latencies) {
    std::vector<double> counts(bucket_bounds.size() + 1);
    double sum = 0;
    for (const auto latency : latencies) {
        sum += seconds(latency);
        ++counts[static_cast<std::size_t>(std::ranges::lower_bound(bucket_bounds, seconds(latency)) -
                                          bucket_bounds.begin())];
    }
    route_histogram(parts_->latency, reader.route).ObserveMultiple(counts, sum);
}

void PrometheusMetrics::on_batch(const Reader& reader, Duration time) {
    route_histogram(parts_->batch, reader.route).Observe(seconds(time));
}

void PrometheusMetrics::on_retry(const Reader& reader, const Entry& /*entry*/, std::string_view /*reason*/) {
    parts_->retried.Add({{"route", reader.route}}).Increment();
}

void PrometheusMetrics::on_dead(const Reader& reader, const Entry& /*entry*/, std::string_view /*reason*/) {
    parts_->dead.Add({{"route", reader.route}}).Increment();
}

void PrometheusMetrics::on_messages_expired(const Reader& reader, std::size_t count) {
    parts_->expired_messages.Add({{"route", reader.route}}).Increment(static_cast<double>(count));
}

void PrometheusMetrics::on_lease(const Reader& reader, bool held) {
    parts_->leases.Add({{"route", reader.route}}).Increment(held ? 1 : -1);
}

void PrometheusMetrics::on_breaker(std::string_view route, CircuitBreaker::Transition transition) {
    parts_->breaker.Add({{"route", std::string{route}}}).Set(static_cast<double>(transition.to));
}

void PrometheusMetrics::on_received(std::string_view route, std::size_t copied, std::size_t repeats) {
    parts_->received.Add({{"route", std::string{route}}}).Increment(static_cast<double>(copied));
    parts_->repeats.Add({{"route", std::string{route}}}).Increment(static_cast<double>(repeats));
}

void PrometheusMetrics::on_source_gap(std::string_view /*route*/) { parts_->gaps.Increment(); }

void PrometheusMetrics::on_purged(std::size_t count) { parts_->purged.Increment(static_cast<double>(count)); }

void PrometheusMetrics::on_expired(std::size_t count) { parts_->expired.Increment(static_cast<double>(count)); }

void PrometheusMetrics::on_repaired(std::size_t count) { parts_->repaired.Increment(static_cast<double>(count)); }

void PrometheusMetrics::on_store_loss() { parts_->losses.Increment(); }

void PrometheusMetrics::on_durability_violation(const Finding& /*finding*/) { parts_->violations.Increment(); }

void PrometheusMetrics::on_tick_failed(std::string_view tick, std::string_view /*error*/) {
    parts_->tick_failures.Add({{"tick", util::printable(tick)}}).Increment();
}

}  // namespace outbox
