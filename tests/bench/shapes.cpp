// Inputs unlike the usual one, each at a size and at ten times that. The rate should hold, and the memory too.

#include "backlog.hpp"
#include "benchmarks.hpp"
#include "support/proxy.hpp"
#include "support/server.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;

struct Shape {
    std::string name;
    /// At the larger size.
    Workload workload;
    std::function<double(Backlog&, const Workload&)> run = [](Backlog& backlog, const Workload&) {
        return backlog.drain();
    };
};

/// Through `outbox.enqueue`, in one statement.
double enqueue_in_sql(Backlog& backlog, const Workload& workload) {
    const auto start = std::chrono::steady_clock::now();
    backlog.postgres().sql(
        outbox::util::cat("SELECT count(@.enqueue('t', int4send(n), repeat('x', 256)::bytea, ARRAY['type', "
                          "'Placed']::bytea[])) FROM generate_series(1, ",
                          workload.count, ") AS n"));
    return static_cast<double>(workload.count) / seconds_since(start);
}

/// With a fifth as many dead keys as there are messages, in the same topic.
double drain_past_held(Backlog& backlog, const Workload& workload) {
    const auto store = backlog.store().connect();
    const std::array route{outbox::NewReader{{.id = 1, .route = "kafka", .kind = "kafka", .patterns = {"*"}}}};
    store->swap_readers(store->read_catalog({}), route, {}, {});
    backlog.postgres().sql(outbox::util::cat(
        "INSERT INTO @.held SELECT 1, n, -n, gen_random_uuid(), now(), NULL, now(), now(), 1, 'dead', '",
        backlog.topic(), "', NULL, NULL, '' FROM generate_series(1, ", workload.count / 5,
        ") AS n; INSERT INTO @.lanes SELECT reader, lane, 'infinity', topic FROM @.held"));
    return backlog.drain();
}

double drain_far_store(Backlog& backlog, const Workload& /*workload*/) {
    support::Proxy proxy{support::Server::shared("postgres").port()};
    proxy.delay(5ms);
    return backlog.drain({}, {{"OUTBOX_POSTGRES_URL", support::postgres_url(proxy.port())}});
}

double drain_far_broker(Backlog& backlog, const Workload& /*workload*/) {
    const auto broker = support::Server::shared("kafka");
    support::Proxy proxy{broker.port("1/inner_port"), broker.port("1/proxy_port")};
    proxy.delay(5ms);
    return backlog.drain({}, {{"OUTBOX_KAFKA_BROKERS", support::loopback(proxy.port())}});
}

}  // namespace

void shapes(const Settings& settings) {
    const auto to_handlers = [](std::size_t routes) {
        return
            [routes](Backlog& backlog, const Workload& workload) { return handle_backlog(backlog, workload, routes); };
    };
    const std::vector<Shape> all{{"16-B", {.payload_bytes = 16}},
                                 {"4-KB", {.count = 100'000, .payload_bytes = 4096}},
                                 {"500-KB", {.count = 1000, .payload_bytes = 500'000}},
                                 {"20-headers", {.count = 300'000, .headers = 20}},
                                 {"1M-keys", {.keys = 1'000'000}},
                                 {"500-topics", {.count = 500'000, .topics = 500}, to_handlers(1)},
                                 {"8-routes", {.count = 300'000}, to_handlers(8)},
                                 {"100k-held-keys", {.count = 500'000}, drain_past_held},
                                 {"5ms-to-store", {.count = 500'000}, drain_far_store},
                                 {"5ms-to-broker", {.count = 500'000}, drain_far_broker},
                                 {"sql-enqueue", {.count = 200'000}, enqueue_in_sql}};
    for (const auto& [name, workload, run] : all) {
        std::vector<double> rates;
        for (const auto count : {workload.count / 10, workload.count}) {
            auto sized = workload;
            sized.count = std::max<std::size_t>(settings.scaled(count), 10);
            Backlog backlog{sized};
            rates.push_back(run(backlog, sized));
            std::cerr << "  " << sized.count << ": enqueued " << backlog.fill_rate << " a second; the relay took "
                      << backlog.peak_megabytes() << " MB\n";
        }
        report(settings, name, "msg/s", rates[1], "a-tenth", rates[0], {0.7});
    }
}

}  // namespace bench
