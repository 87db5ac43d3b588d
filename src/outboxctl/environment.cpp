#include "environment.hpp"

#include <outbox/detail/require.hpp>
#include <outbox/kafka.hpp>
#include <outbox/postgres/backend.hpp>
#include <outbox/redis/backend.hpp>

#include <cstdlib>

namespace outbox::tool {
namespace {

std::string variable(const char* name, const char* fallback = "") {
    const char* value = std::getenv(name);
    return value != nullptr && *value != '\0' ? value : fallback;
}

std::string required(const char* name, std::string_view example) {
    auto value = variable(name);
    detail::require(!value.empty(), name, detail::cat("is not set; it looks like ", example));
    return value;
}

}  // namespace

std::shared_ptr<OutboxBackend> backend_from_environment(const std::string& schema) {
    const auto backend = variable("OUTBOX_BACKEND", "postgres");
    if (backend == "redis") {
        return std::make_shared<RedisBackend>(RedisOptions{.url = required("OUTBOX_REDIS_URL", "redis://host:6379"),
                                                           .prefix = variable("OUTBOX_REDIS_PREFIX", "outbox")});
    }
    detail::require(backend == "postgres", "OUTBOX_BACKEND",
                    "must be postgres or redis, not " + detail::quote(backend));
    return std::make_shared<PostgresBackend>(
        PostgresOptions{.url = required("OUTBOX_POSTGRES_URL", "postgresql://user@host/database"),
                        .schema = schema,
                        .listen_url = variable("OUTBOX_POSTGRES_LISTEN_URL")});
}

std::shared_ptr<Publisher> kafka_from_environment() {
    return std::make_shared<KafkaPublisher>(KafkaOptions{.brokers = required("OUTBOX_KAFKA_BROKERS", "host:9092")});
}

}  // namespace outbox::tool
