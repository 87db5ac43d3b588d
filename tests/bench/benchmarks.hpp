#pragma once

#include "harness.hpp"

namespace bench {

/// Gets the broker's code compiled before anything is timed.
void warm_up(const Settings& settings);

void drain(const Settings& settings);
void hot_key(const Settings& settings);
void exactly_once(const Settings& settings);
void fenced_drain(const Settings& settings);
void bad_share(const Settings& settings);
void old_snapshot(const Settings& settings);
void enqueue(const Settings& settings);
void redis_drain(const Settings& settings);
void redis_enqueue(const Settings& settings);

void big_backlog(const Settings& settings);
void big_status(const Settings& settings);
void scrape(const Settings& settings);
void latency(const Settings& settings);
void enqueue_batch(const Settings& settings);
void purge(const Settings& settings);
void held_drain(const Settings& settings);
void idle(const Settings& settings);
void consume(const Settings& settings);
void stream_consume(const Settings& settings);
void kafka_consume(const Settings& settings);
void inbox(const Settings& settings);
void deadlines(const Settings& settings);
void shapes(const Settings& settings);
void soak(const Settings& settings);

class Backlog;
struct Workload;

/// Messages a second over all of that many subscriptions, each of which takes the whole backlog.
double handle_backlog(Backlog& backlog, const Workload& workload, std::size_t routes);

}  // namespace bench
