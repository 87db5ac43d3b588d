// OpenTelemetry, with the real SDK.

#include "source_fixture.hpp"

#include <outbox/opentelemetry.hpp>

#include <opentelemetry/exporters/memory/in_memory_span_exporter.h>
#include <opentelemetry/sdk/trace/simple_processor.h>
#include <opentelemetry/sdk/trace/tracer_provider.h>
#include <opentelemetry/trace/scope.h>

using namespace support;

namespace {

namespace otel = opentelemetry;

/// An SDK that keeps its spans in memory.
class RecordedSpans {
public:
    using Span = otel::sdk::trace::SpanData;

    RecordedSpans() {
        auto exporter = std::make_unique<otel::exporter::memory::InMemorySpanExporter>();
        exported_ = exporter->GetData();
        provider = std::make_shared<otel::sdk::trace::TracerProvider>(
            std::make_unique<otel::sdk::trace::SimpleSpanProcessor>(std::move(exporter)));
        tracer = std::make_shared<OpenTelemetryTracer>(OpenTelemetryOptions{.provider = provider});
    }

    /// Waits for the span of that name that ends as number `index`.
    const Span& named(const std::string& name, std::size_t index = 0) {
        REQUIRE(eventually(
            [&] {
                for (auto& span : exported_->GetSpans())
                    by_name_[std::string{span->GetName()}].push_back(std::move(span));
                return by_name_[name].size() > index;
            },
            60s));
        return *by_name_[name][index];
    }

    static std::string text_of(const Span& span, const std::string& attribute) {
        return otel::nostd::get<std::string>(span.GetAttributes().at(attribute));
    }

    std::shared_ptr<otel::trace::TracerProvider> provider;
    std::shared_ptr<OpenTelemetryTracer> tracer;

private:
    std::shared_ptr<otel::exporter::memory::InMemorySpanData> exported_;
    std::map<std::string, std::vector<std::unique_ptr<Span>>> by_name_;
};

}  // namespace

TEST_CASE_METHOD(SourceFixture, "tracing: one trace runs from the enqueue through the relay and Kafka to the handler") {
    RecordedSpans spans;
    const auto own = spans.provider->GetTracer("shop");
    const RedisStore store;
    const Instance relay{std::make_shared<RedisBackend>(store.options), kafka(), {}, {.tracer = spans.tracer}};
    std::atomic<int> calls = 0;
    handlers->on(topic, [&](const Event&) {
        if (calls++ == 0) throw std::runtime_error{"not yet"};
        own->StartSpan("charge")->End();
    });
    PostgresStore consumers_store;
    Instance consumer{consumers_store.connect(), {.tracer = spans.tracer}};
    consumer.box.add_source("in", std::make_shared<KafkaSource>(kafka_options), handlers, options);
    consumer.box.start();

    const RedisWriter traced{store.options, {.enqueue = {.add_headers = spans.tracer->header_hook()}}};
    const auto request = own->StartSpan("checkout");
    const auto id = [&] {
        const otel::trace::Scope active{request};
        return traced.enqueue({topic, "ann", "x"});
    }();

    const auto& create = spans.named("create " + topic);
    const auto& send = spans.named("send " + topic);
    const auto& failed = spans.named("process " + topic, 0);
    const auto& process = spans.named("process " + topic, 1);
    const auto& charge = spans.named("charge");
    for (const auto* span : {&create, &send, &failed, &process, &charge})
        CHECK(span->GetTraceId() == request->GetContext().trace_id());
    CHECK(create.GetParentSpanId() == request->GetContext().span_id());
    for (const auto* span : {&send, &failed, &process}) {
        CHECK(span->GetParentSpanId() == create.GetSpanId());
        CHECK(RecordedSpans::text_of(*span, "messaging.message.id") == id.text());
        CHECK(RecordedSpans::text_of(*span, "messaging.destination.name") == topic);
    }
    CHECK(charge.GetParentSpanId() == process.GetSpanId());
    using Kind = otel::trace::SpanKind;
    CHECK(std::vector{create.GetSpanKind(), send.GetSpanKind(), process.GetSpanKind()} ==
          std::vector{Kind::kProducer, Kind::kClient, Kind::kConsumer});
    CHECK(RecordedSpans::text_of(send, "messaging.system") == "kafka");
    CHECK(send.GetDuration() > 0ns);
    CHECK(std::string{failed.GetDescription()} == "not yet");
    CHECK(RecordedSpans::text_of(failed, "error.type") == "retry");
    CHECK(process.GetStatus() == otel::trace::StatusCode::kUnset);
}

TEST_CASE("tracing: a message keeps the trace that it has, and a stream's handler continues it") {
    RecordedSpans spans;
    const std::string trace = "0af7651916cd43dd8448eb211c80319c";
    const Message message{unique_name(), "k", "x", {{"traceparent", "00-" + trace + "-b7ad6b7169203331-01"}}};
    CHECK(spans.tracer->header_hook()(message).empty());

    const RedisOptions redis{.url = variable("OUTBOX_REDIS_URL")};
    const auto handlers = std::make_shared<Handlers>();
    handlers->on("*", [](const Event&) {});
    RedisStreamConsumer consumer{
        redis, {.streams = {message.topic}, .group = "g", .consumer = "c", .tracer = spans.tracer}, handlers};
    consumer.start();
    RedisStreamPublisher{redis}.add(message);
    std::array<char, 32> found{};
    spans.named("process " + message.topic).GetTraceId().ToLowerBase16(found);
    CHECK(std::string(found.begin(), found.end()) == trace);
}
