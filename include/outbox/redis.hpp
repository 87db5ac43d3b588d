#pragma once

#include <outbox/redis/backend.hpp>
#include <outbox/redis/command.hpp>
#include <outbox/redis/options.hpp>
#include <outbox/redis/writer.hpp>
