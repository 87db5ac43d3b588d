#pragma once

namespace outbox {
class Outbox;
}

namespace outbox::tool {

/// Makes SIGTERM and SIGINT wait for `run_until_signalled`. Call it before any thread starts.
void hold_stop_signals();

/// Starts the outbox and stops it on SIGTERM or SIGINT, even during the start. True if it stopped in time.
bool run_until_signalled(Outbox& box);

}  // namespace outbox::tool
