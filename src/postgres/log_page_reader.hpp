#pragma once

#include "database.hpp"
#include "gap_sampler.hpp"
#include "poll_pacer.hpp"

#include <outbox/spi/page.hpp>

#include <atomic>
#include <cstddef>
#include <stop_token>
#include <string>
#include <vector>

namespace outbox::postgres {

/// Reads pages of the log, by the rules under "A cursor on PostgreSQL" in docs/architecture.md. Thread-safe.
///
/// A *measured* read has the server add up the rows' sizes and stop at the budget, which doubles the read's cost. An
/// *unmeasured* read only leaves out the values that are larger than an even share of the budget's bytes. It is used
/// while rows are small, and is repeated as a measured read if a row was too large.
class LogPageReader {
public:
    LogPageReader(Database& database, GapSampler& gaps, PollPacer& pacer);

    Page read(const Cursor& cursor, const Budget& budget, const std::stop_token& stop);

private:
    using Proof = GapProver::Proof;

    /// The server's state just after the page's rows were read.
    struct ServerState {
        Timeline timeline = 0;
        Timestamp now{};
        /// No writer may take a position at or below this.
        Position passed = 0;
        /// The sequence's last position, or -1 if it has issued none since it was restarted.
        Position last_issued = 0;
        /// How much longer the `wake` flag stays set.
        Duration flag_left{};
        bool idle_writers_open = false;
    };

    struct Fetched {
        Rows packed_rows{};
        /// A row's values are complete only if their sizes add up to no more than this.
        std::size_t size_limit = 0;
        ServerState server{};
    };

    /// One round trip.
    Fetched fetch(const Cursor& cursor, const Budget& budget, const Proof& proof, bool measured,
                  const std::stop_token& stop);
    static ServerState server_state_of(Row row);
    void note_row_sizes(const std::vector<Entry>& entries, const Budget& budget);
    /// Fills in `page.empty`.
    void close_gaps(Page& page, const Cursor& cursor, const Proof& proof);
    /// For a read that reached the end of the log. Returns when to read again.
    Duration pace(const Page& page, const ServerState& server, const std::stop_token& stop);

    Database& database_;
    GapSampler& gaps_;
    PollPacer& pacer_;
    const std::string measured_read_;
    const std::string unmeasured_read_;
    /// Whether every row of the last page was within its share.
    std::atomic<bool> rows_are_small_ = true;
};

}  // namespace outbox::postgres
