#pragma once

// Redis Streams as a destination and as a source. Part of the component `redis`.

#include <outbox/redis/stream_consumer.hpp>
#include <outbox/redis/stream_publisher.hpp>
