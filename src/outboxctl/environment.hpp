#pragma once

#include <outbox/backend.hpp>
#include <outbox/publisher.hpp>

#include <memory>
#include <string>

namespace outbox::tool {

/// From OUTBOX_BACKEND and that backend's URL. Throws `ConfigError`.
std::shared_ptr<OutboxBackend> backend_from_environment(const std::string& schema);

/// From OUTBOX_KAFKA_BROKERS. Throws `ConfigError`.
std::shared_ptr<Publisher> kafka_from_environment();

}  // namespace outbox::tool
