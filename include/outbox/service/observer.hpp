#pragma once

#include <outbox/service/circuit_breaker.hpp>
#include <outbox/spi/finding.hpp>
#include <outbox/spi/reader.hpp>

#include <cstddef>
#include <string_view>

namespace outbox {

/// Events for metrics and tests. Calls come from the outbox's threads, several at once; they must
/// be quick and must not throw. Arguments are valid only during the call.
class Observer {
public:
    Observer() = default;
    Observer(const Observer&) = delete;
    Observer& operator=(const Observer&) = delete;
    virtual ~Observer() = default;

    virtual void on_delivered(const Reader& /*reader*/, std::size_t /*count*/) {}
    /// For each message that the destination confirmed, how long after it entered the log.
    virtual void on_latencies(const Reader& /*reader*/, std::span<const Duration> /*latencies*/) {}
    /// From handing a page to the destination to its last answer.
    virtual void on_batch(const Reader& /*reader*/, Duration /*time*/) {}
    virtual void on_retry(const Reader& /*reader*/, const Entry& /*entry*/, std::string_view /*reason*/) {}
    virtual void on_dead(const Reader& /*reader*/, const Entry& /*entry*/, std::string_view /*reason*/) {}
    /// Messages were given up because of their `Message::expires`.
    virtual void on_messages_expired(const Reader& /*reader*/, std::size_t /*count*/) {}
    virtual void on_parked(const Reader& /*reader*/, std::string_view /*topic*/, bool /*parked*/) {}
    virtual void on_lease(const Reader& /*reader*/, bool /*held*/) {}
    virtual void on_breaker(std::string_view /*route*/, CircuitBreaker::Transition /*transition*/) {}
    /// A source has copied records into the log, and has dropped `repeats`.
    virtual void on_received(std::string_view /*route*/, std::size_t /*copied*/, std::size_t /*repeats*/) {}
    /// A source no longer has records that were not copied yet.
    virtual void on_source_gap(std::string_view /*route*/) {}
    virtual void on_purged(std::size_t /*count*/) {}
    virtual void on_expired(std::size_t /*count*/) {}
    virtual void on_repaired(std::size_t /*count*/) {}
    /// The store came back without routes that it had, so it has lost what they had yet to deliver.
    virtual void on_store_loss() {}
    virtual void on_durability_violation(const Finding& /*finding*/) {}
    virtual void on_tick_failed(std::string_view /*tick*/, std::string_view /*error*/) {}
};

}  // namespace outbox
