#pragma once

#include <outbox/delivery/reporting.hpp>
#include <outbox/service/circuit_breaker.hpp>

#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace outbox::spi {

/// Logs a breaker's transitions and tells the observer, for as long as this lives.
class BreakerWatch {
public:
    /// The log says `kind` and `name`, as in "route kafka". The observer gets `name`.
    BreakerWatch(std::shared_ptr<CircuitBreaker> breaker, const Reporting& report, std::string_view kind,
                 const std::string& name)
        : breaker_{std::move(breaker)},
          subscription_{breaker_->subscribe([report, name, label = util::cat(kind, " ", name)](auto transition) {
              const auto text = util::cat("breaker ", to_string(transition.to));
              if (transition.to == BreakerState::open) report.logger.error(label + " is cut off", text);
              if (transition.to == BreakerState::closed) report.logger.info(util::cat(label, ": ", text));
              report.observer.on_breaker(name, transition);
          })} {}

    BreakerWatch(const BreakerWatch&) = delete;
    BreakerWatch& operator=(const BreakerWatch&) = delete;
    ~BreakerWatch() { breaker_->unsubscribe(subscription_); }

private:
    std::shared_ptr<CircuitBreaker> breaker_;
    std::size_t subscription_;
};

}  // namespace outbox::spi
