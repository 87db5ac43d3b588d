#include "log_page_reader.hpp"

#include "embedded_sql.hpp"
#include "pages.hpp"

#include <outbox/spi/page_budget.hpp>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <utility>

namespace outbox::postgres {
namespace {

/// A page travels as one row, and PostgreSQL limits the size of a row.
Budget within_one_row(Budget budget) {
    budget.bytes = std::min(budget.bytes, std::size_t{64} << 20U);
    return budget;
}

std::size_t even_share(const Budget& budget) { return budget.bytes / std::max<std::size_t>(budget.messages, 1); }

void require_in_order(const std::vector<Entry>& entries) {
    if (!std::ranges::is_sorted(entries, {}, &Entry::position)) {
        throw StoreError{"PostgreSQL returned the log out of order"};
    }
}

}  // namespace

LogPageReader::LogPageReader(Database& database, GapSampler& gaps, PollPacer& pacer)
    : database_{database},
      gaps_{gaps},
      pacer_{pacer},
      measured_read_{packed_sql(page_sql(sql::log_rows))},
      unmeasured_read_{packed_sql(sql::log_rows)} {}

Page LogPageReader::read(const Cursor& cursor, const Budget& budget, const std::stop_token& stop) {
    const Budget capped = within_one_row(budget);
    // This is the call's own, because other threads may keep setting `rows_are_small_`.
    bool met_large_row = false;
    while (true) {
        const auto proof = gaps_.prove(cursor.open, stop);
        const bool measured = std::exchange(met_large_row, false) || !capped.bodies || !rows_are_small_;
        const auto [packed_rows, size_limit, server] = fetch(cursor, capped, proof, measured, stop);
        if (!server.idle_writers_open || server.timeline != proof.timeline) {
            gaps_.on_outdated(proof, server.timeline);
            continue;
        }
        auto entries = unpack(packed_rows, size_limit);
        if (!entries) {
            met_large_row = true;
            continue;
        }
        if (capped.bodies && !entries->empty()) {
            // A cursor that passed a row ahead of the sequence would miss the positions that writers take next.
            if (entries->back().position > server.last_issued) {
                database_.repair_sequence(stop);
                continue;
            }
            note_row_sizes(*entries, capped);
        }
        require_in_order(*entries);

        Page page{.entries = std::move(*entries),
                  .memory = packed_rows.result,
                  .timeline = server.timeline,
                  .read_at = server.now};
        spi::cut_to_budget(page, capped);
        close_gaps(page, cursor, proof);
        if (capped.bodies && !page.truncated) {
            // Every enqueue fails while the sequence is behind, so this cannot wait for the repair tick.
            if (server.last_issued < std::max(server.passed, cursor.high_water)) database_.repair_sequence(stop);
            page.look_again = pace(page, server, stop);
        }
        return page;
    }
}

LogPageReader::Fetched LogPageReader::fetch(const Cursor& cursor, const Budget& budget, const Proof& proof,
                                            bool measured, const std::stop_token& stop) {
    const auto wanted = cursor.remaining() - *proof.dormant;
    const std::size_t size_limit = measured ? std::numeric_limits<std::uint32_t>::max() : even_share(budget);
    const auto results = database_.run_all(
        stop,
        database_.query(measured ? measured_read_ : unmeasured_read_,
                        {budget.messages, budget.bytes, budget.bodies, Value::array(wanted, &Range::first),
                         Value::array(wanted, &Range::last), size_limit}),
        database_.query(sql::after_read, {Value::array(proof.idle_writers)}));
    return {.packed_rows = results[0], .size_limit = size_limit, .server = server_state_of(results[1].only())};
}

LogPageReader::ServerState LogPageReader::server_state_of(Row row) {
    return {.timeline = row.number(),
            .now = row.time(),
            .passed = row.number(),
            .last_issued = row.number(),
            .flag_left = std::chrono::milliseconds{std::clamp<std::int64_t>(row.number(), 0, 60'000)},
            .idle_writers_open = row.flag()};
}

void LogPageReader::note_row_sizes(const std::vector<Entry>& entries, const Budget& budget) {
    const auto share = even_share(budget);
    rows_are_small_ = std::ranges::all_of(entries, [&](const Entry& entry) { return packed_size(entry) <= share; });
}

void LogPageReader::close_gaps(Page& page, const Cursor& cursor, const Proof& proof) {
    // The read did not look at the dormant gaps.
    const auto absent = page.absent(cursor) - *proof.dormant;
    page.empty = absent.up_to(proof.settled);
    gaps_.on_absent(proof, absent);
}

Duration LogPageReader::pace(const Page& page, const ServerState& server, const std::stop_token& stop) {
    const auto decision = pacer_.after_read(page.entries.size(), server.flag_left, std::chrono::steady_clock::now());
    if (decision.set_flag_for) {
        database_.run(sql::set_wake, {*decision.set_flag_for / std::chrono::milliseconds{1}}, stop);
    }
    return decision.look_again;
}

}  // namespace outbox::postgres
