#pragma once

#include <outbox/consume/handler_session.hpp>
#include <outbox/util/require.hpp>

namespace outbox {

struct HandlersOptions {
    /// The most events that are handled at once. Those of one topic and key are always handled in order.
    std::size_t workers = 4;
    /// Where several handlers take an event: whether all must succeed, or one is enough. A retry runs them all again.
    bool atomic = true;
    /// Health names a handler that has been running for this long, and what waits behind it leaves memory.
    Duration slow_after = std::chrono::seconds{10};
};

/// Your code as a destination: the publisher of a route, or the target of a `RedisStreamConsumer`. Handlers can be
/// added at any time, from any thread, and may run on several threads at once.
///
/// Nothing is acknowledged without a handler. A topic that has none is parked until it gets one, and an event whose
/// type has none fails.
class Handlers final : public Publisher {
public:
    /// Throws `ConfigError`.
    explicit Handlers(const HandlersOptions& options = {})
        : slow_after_{options.slow_after}, pool_{bindings_, options.workers, options.atomic} {
        util::require(options.workers >= 1 && options.workers <= 1024, "workers", "must be from 1 to 1024");
        util::require_duration(options.slow_after, "slow_after");
    }

    /// For the topics that `pattern` matches. Throws `ConfigError`.
    void on(std::string pattern, Handler handler) { add({Role::specific, std::move(pattern), {}, std::move(handler)}); }

    /// For those of their events whose `Event::type` is `type`.
    void on(std::string pattern, std::string type, Handler handler) {
        add({Role::specific, std::move(pattern), std::move(type), std::move(handler)});
    }

    /// For the events that no handler of `on` takes.
    void otherwise(Handler handler) { add({Role::otherwise, "*", {}, std::move(handler)}); }

    /// For every event, after its other handlers.
    void always(Handler handler) { add({Role::always, "*", {}, std::move(handler)}); }

    /// The latest time up to which an inbox of the topic's handlers may have forgotten events. Throws `StoreError`.
    [[nodiscard]] std::optional<Timestamp> inbox_horizon(std::string_view topic) const {
        std::optional<Timestamp> latest;
        for (const auto* binding : bindings_.for_topic(topic)) {
            if (const auto* inbox = binding->handler.target<spi::InboxHandler>())
                latest = std::max(latest, inbox->read_horizon());
        }
        return latest;
    }

    [[nodiscard]] std::string kind() const override { return std::string{handlers_kind}; }
    std::unique_ptr<Session> open(const SessionContext& context) override {
        return std::make_unique<detail::HandlerSession>(pool_, context, slow_after_);
    }

private:
    using Role = detail::Binding::Role;

    void add(detail::Binding binding) {
        // A stream's name may hold characters that a topic's may not.
        util::require(!binding.pattern.empty(), "a handler's pattern", "must not be empty");
        util::require(binding.handler != nullptr, "the handler for " + util::quote(binding.pattern),
                      "must not be null");
        bindings_.add(std::move(binding));
    }

    Duration slow_after_;
    detail::Bindings bindings_;
    detail::HandlerPool pool_;
};

}  // namespace outbox
