#pragma once

#include <outbox/kafka/options.hpp>
#include <outbox/kafka/publisher.hpp>
#include <outbox/kafka/source.hpp>
