#pragma once

#include <outbox/base/clock.hpp>
#include <outbox/service/observer.hpp>
#include <outbox/spi/logger.hpp>

namespace outbox::spi {

/// Where decisions are timed and reported. All three outlive their user.
struct Reporting {
    Clock& clock;
    Logger& logger;
    Observer& observer;
};

}  // namespace outbox::spi
