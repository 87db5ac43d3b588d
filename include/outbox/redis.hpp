#pragma once

#include <outbox/redis/backend.hpp>
#include <outbox/redis/command.hpp>
#include <outbox/redis/options.hpp>
#include <outbox/redis/stream_consumer.hpp>
#include <outbox/redis/stream_publisher.hpp>
#include <outbox/redis/writer.hpp>
