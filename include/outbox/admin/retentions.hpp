#pragma once

#include <outbox/spi/backend.hpp>
#include <outbox/util/require.hpp>

#include <algorithm>
#include <memory>
#include <optional>
#include <stop_token>
#include <utility>

namespace outbox {

namespace detail {

inline Retentions longest(const Retentions& a, const Retentions& b) {
    return {.log = std::max(a.log, b.log),
            .inbox = std::max(a.inbox, b.inbox),
            .dead_letters = std::max(a.dead_letters, b.dead_letters)};
}

/// Raises the stored retentions that are below `least`. False if `seen` was out of date.
inline bool raise_retentions(OutboxBackend& store, const Catalog& seen, const Retentions& least,
                             const std::stop_token& stop) {
    const auto raised = longest(seen.retentions, least);
    return raised == seen.retentions || store.set_retentions(seen, raised, stop);
}

}  // namespace detail

/// The retentions that a store keeps for all its instances. Works from any process. Calls throw `StoreError`, or
/// `ConfigError` for a duration that is out of range.
///
/// A setter can also lower a retention, or clear it. A running instance that sets a longer one raises it again.
class StoredRetentions {
public:
    explicit StoredRetentions(std::shared_ptr<OutboxBackend> backend) : backend_{std::move(backend)} {}

    [[nodiscard]] Retentions get(const std::stop_token& stop = {}) const {
        return backend_->read_catalog(stop).retentions;
    }

    void set_log(std::optional<Duration> time, const std::stop_token& stop = {}) { set(&Retentions::log, time, stop); }

    void set_inbox(std::optional<Duration> time, const std::stop_token& stop = {}) {
        set(&Retentions::inbox, time, stop);
    }

    void set_dead_letters(std::optional<Duration> time, const std::stop_token& stop = {}) {
        set(&Retentions::dead_letters, time, stop);
    }

private:
    void set(std::optional<Duration> Retentions::* which, std::optional<Duration> time, const std::stop_token& stop) {
        if (time) util::require_duration(*time, "a retention", Duration::zero());
        for (bool done = false; !done;) {
            const auto catalog = backend_->read_catalog(stop);
            auto retentions = catalog.retentions;
            retentions.*which = time;
            done = backend_->set_retentions(catalog, retentions, stop);
        }
    }

    std::shared_ptr<OutboxBackend> backend_;
};

}  // namespace outbox
