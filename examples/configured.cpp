// A service whose outbox comes from a file, with tracing, a CloudEvent and metrics.
//
//   configured FILE    such as outbox.json; sends one message, and prints the metrics once it is delivered

#include "setting.hpp"

#include <outbox/cloud_events.hpp>
#include <outbox/config.hpp>
#include <outbox/config/kafka.hpp>
#include <outbox/config/postgres.hpp>
#include <outbox/opentelemetry.hpp>
#include <outbox/postgres.hpp>
#include <outbox/prometheus.hpp>

#include <opentelemetry/sdk/trace/tracer_provider.h>
#include <pqxx/connection>
#include <pqxx/transaction>

#include <iostream>

int main(int argc, char** argv) try {
    const std::string file = argc > 1 ? argv[1] : "outbox.json";

    namespace config = outbox::config;
    const auto metrics = std::make_shared<outbox::PrometheusMetrics>();
    // Give the provider your exporter's processor. With none, traces still travel in the messages.
    namespace sdk = opentelemetry::sdk::trace;
    const auto provider = std::make_shared<sdk::TracerProvider>(std::vector<std::unique_ptr<sdk::SpanProcessor>>{});
    const auto tracer = std::make_shared<outbox::OpenTelemetryTracer>(outbox::OpenTelemetryOptions{provider});
    const auto box =
        config::load(file, {{config::postgres()}, {config::kafka()}}, {.observer = metrics, .tracer = tracer});
    box->start();

    const outbox::PostgresWriter writer{{.add_headers = tracer->header_hook()}};

    pqxx::connection connection{setting("OUTBOX_POSTGRES_URL")};
    pqxx::work tx{connection};
    const auto id = writer.enqueue(tx, outbox::as_cloud_event({.topic = "shop.orders", .key = "42", .payload = "{}"},
                                                              {.type = "shop.order.placed", .source = "/shop"}));
    tx.commit();

    while (box->find(id).value().routes.at(0).state == outbox::MessageState::pending)
        std::this_thread::sleep_for(std::chrono::milliseconds{50});
    std::cout << metrics->text(*box);
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
