#include "from_postgres.hpp"

#include <outbox/kafka.hpp>

int main() try {
    return relay_from_postgres(
        std::make_shared<outbox::KafkaPublisher>(outbox::KafkaOptions{.brokers = variable("OUTBOX_KAFKA_BROKERS")}));
} catch (const std::exception& error) {
    std::puts(error.what());
    return 1;
}
