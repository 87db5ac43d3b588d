#pragma once

#include <outbox/fwd.hpp>
#include <outbox/service/observer.hpp>

#include <memory>

namespace prometheus {
struct MetricFamily;
}

namespace outbox {

/// An outbox's metrics, on prometheus-cpp. Pass it as the `observer`. docs/monitoring.md lists them. Thread-safe.
class PrometheusMetrics final : public Observer {
public:
    PrometheusMetrics();
    ~PrometheusMetrics() override;

    /// For a `prometheus::Collectable` of yours. It asks the store for the gauges, for 3 s at most; if that
    /// fails, `outbox_store_up` is 0 and the rest of them are left out.
    [[nodiscard]] std::vector<prometheus::MetricFamily> collect(const Outbox& box) const;

    /// The same, in the text format.
    [[nodiscard]] std::string text(const Outbox& box) const;

    void on_delivered(const Reader& reader, std::size_t count) override;
    void on_latencies(const Reader& reader, std::span<const Duration> latencies) override;
    void on_batch(const Reader& reader, Duration time) override;
    void on_retry(const Reader& reader, const Entry& entry, std::string_view reason) override;
    void on_dead(const Reader& reader, const Entry& entry, std::string_view reason) override;
    void on_messages_expired(const Reader& reader, std::size_t count) override;
    void on_lease(const Reader& reader, bool held) override;
    void on_breaker(std::string_view route, CircuitBreaker::Transition transition) override;
    void on_received(std::string_view route, std::size_t copied, std::size_t repeats) override;
    void on_source_gap(std::string_view route) override;
    void on_purged(std::size_t count) override;
    void on_expired(std::size_t count) override;
    void on_repaired(std::size_t count) override;
    void on_store_loss() override;
    void on_durability_violation(const Finding& finding) override;
    void on_tick_failed(std::string_view tick, std::string_view error) override;

private:
    struct Parts;
    std::unique_ptr<Parts> parts_;
};

}  // namespace outbox
