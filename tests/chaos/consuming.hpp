#pragma once

// From a writer through Kafka and a stream to consumers with an inbox. Each function returns an exit code.

#include <string>

namespace chaos {

int run_consuming(double minutes, unsigned seed);

/// One consumer's process, until SIGTERM.
int run_consumer(const std::string& name);

/// What the consumers write to.
inline constexpr const char* ledger_tables = R"(
CREATE TABLE ledger (turn bigserial PRIMARY KEY, topic text, account integer, number integer);
CREATE TABLE timers (name text PRIMARY KEY, due_at timestamptz, cancelled boolean DEFAULT false,
                     fired integer DEFAULT 0, fired_at timestamptz))";

}  // namespace chaos
