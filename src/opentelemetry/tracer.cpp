#include <outbox/base/version.hpp>
#include <outbox/opentelemetry.hpp>
#include <outbox/spi/received.hpp>

#include <opentelemetry/context/runtime_context.h>
#include <opentelemetry/trace/context.h>
#include <opentelemetry/trace/propagation/http_trace_context.h>
#include <opentelemetry/trace/provider.h>

#include <map>

namespace outbox {
namespace {

namespace otel = opentelemetry;
namespace trace = otel::trace;
using Span = otel::nostd::shared_ptr<trace::Span>;

otel::nostd::string_view view(std::string_view text) { return {text.data(), text.size()}; }

class HeaderCarrier final : public otel::context::propagation::TextMapCarrier {
public:
    explicit HeaderCarrier(std::vector<Header> given) : headers{std::move(given)} {}

    otel::nostd::string_view Get(otel::nostd::string_view name) const noexcept override {
        const auto found = std::ranges::find(headers, std::string_view{name.data(), name.size()}, &Header::name);
        return found != headers.end() && found->value ? view(*found->value) : "";
    }

    void Set(otel::nostd::string_view name, otel::nostd::string_view value) noexcept override {
        headers.push_back({std::string{name}, std::string{value}});
    }

    std::vector<Header> headers;
};

otel::context::Context extract(const OpenTelemetryOptions& options, std::vector<Header> headers) {
    otel::context::Context empty;
    return options.propagator->Extract(HeaderCarrier{std::move(headers)}, empty);
}

bool has_trace(const otel::context::Context& context) { return trace::GetSpan(context)->GetContext().IsValid(); }

struct Operation {
    /// The conventions' name, which is also its type.
    std::string_view name;
    std::string_view system;
    std::string_view topic;
    /// Empty where it is not known yet, or does not apply.
    std::string id{};
    std::string_view route{};
};

/// The key is left out, since it often names a person.
Span start_span(const OpenTelemetryOptions& options, const Operation& operation, const trace::StartSpanOptions& how) {
    std::map<std::string, otel::common::AttributeValue> attributes{
        {"messaging.system", view(operation.system)},
        {"messaging.operation.name", view(operation.name)},
        {"messaging.operation.type", view(operation.name)},
        {"messaging.destination.name", view(operation.topic)}};
    if (!operation.id.empty()) attributes["messaging.message.id"] = view(operation.id);
    if (!operation.route.empty())
        attributes[operation.name == "process" ? "messaging.destination.subscription.name" : "outbox.route"] =
            view(operation.route);
    const auto tracer = options.provider ? options.provider->GetTracer("outbox", view(version))
                                         : trace::Provider::GetTracerProvider()->GetTracer("outbox", view(version));
    return tracer->StartSpan(util::cat(operation.name, " ", operation.topic), attributes, how);
}

/// Empty for an outcome that is no error.
std::string_view error_type_of(Outcome outcome) {
    if (outcome == Outcome::retry) return "retry";
    if (outcome == Outcome::rejected) return "rejected";
    if (outcome == Outcome::topic_unavailable) return "topic_unavailable";
    return outcome == Outcome::unavailable ? "unavailable" : "";
}

void end_span(trace::Span& span, const Result& result) {
    if (const auto type = error_type_of(result.outcome); !type.empty()) {
        span.SetAttribute("error.type", view(type));
        span.SetStatus(trace::StatusCode::kError, util::printable(result.reason));
    }
    span.End();
}

}  // namespace

OpenTelemetryTracer::OpenTelemetryTracer(OpenTelemetryOptions options) : options_{std::move(options)} {
    if (!options_.propagator) options_.propagator = std::make_shared<trace::propagation::HttpTraceContext>();
}

HeaderHook OpenTelemetryTracer::header_hook() const {
    return [options = options_](const Message& message) -> std::vector<Header> {
        if (has_trace(extract(options, message.headers))) return {};
        trace::StartSpanOptions how;
        how.kind = trace::SpanKind::kProducer;
        const auto span = start_span(options, {.name = "create", .system = "outbox", .topic = message.topic}, how);
        auto context = otel::context::RuntimeContext::GetCurrent();
        HeaderCarrier carrier{{}};
        options.propagator->Inject(carrier, trace::SetSpan(context, span));
        span->End();
        return std::move(carrier.headers);
    };
}

void OpenTelemetryTracer::on_sent(const Reader& reader, const Result& result, Duration took) {
    if (result.outcome == Outcome::skipped || result.outcome == Outcome::expired) return;
    const Entry& entry = *result.entry;
    const auto created = extract(options_, decode_headers(entry.headers));
    if (!has_trace(created)) return;
    trace::StartSpanOptions how;
    how.kind = trace::SpanKind::kClient;
    how.parent = created;
    how.start_system_time = std::chrono::system_clock::now() - took;
    how.start_steady_time = std::chrono::steady_clock::now() - took;
    const Operation send{
        .name = "send", .system = reader.kind, .topic = entry.topic, .id = entry.id.text(), .route = reader.route};
    end_span(*start_span(options_, send, how), result);
}

Result OpenTelemetryTracer::around_handlers(const Reader& reader, const Entry& entry,
                                            const std::function<Result()>& handle) {
    const auto event = spi::as_produced(entry);
    auto context = extract(options_, decode_headers(event.headers));
    trace::StartSpanOptions how;
    how.kind = trace::SpanKind::kConsumer;
    how.parent = context;
    const auto topic = util::printable(event.topic);
    const auto span = start_span(
        options_, {.name = "process", .system = "outbox", .topic = topic, .id = entry.id.text(), .route = reader.route},
        how);
    const auto active = otel::context::RuntimeContext::Attach(trace::SetSpan(context, span));
    auto result = handle();
    end_span(*span, result);
    return result;
}

}  // namespace outbox
