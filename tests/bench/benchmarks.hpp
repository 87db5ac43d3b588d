#pragma once

#include "harness.hpp"

namespace bench {

/// Gets the broker's code compiled before anything is timed.
void warm_up(const Settings& settings);

void drain(const Settings& settings);
void hot_key(const Settings& settings);
void exactly_once(const Settings& settings);
void old_snapshot(const Settings& settings);
void enqueue(const Settings& settings);
void redis_drain(const Settings& settings);
void redis_enqueue(const Settings& settings);

}  // namespace bench
