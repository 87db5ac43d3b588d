#include "database.hpp"
#include "doorbell.hpp"
#include "embedded_sql.hpp"
#include "gap_prover.hpp"
#include "pages.hpp"

#include <outbox/postgres/backend.hpp>
#include <outbox/spi/codec.hpp>
#include <outbox/spi/page_budget.hpp>

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <limits>

namespace outbox {
namespace {

using postgres::Bytes;
using postgres::entry_of;
using postgres::held_page;
using postgres::held_page_of;
using postgres::page_of;
using postgres::Row;
using postgres::Rows;
using postgres::Value;
namespace sql = postgres::sql;

std::vector<std::string> lines(std::string_view text) {
    std::vector<std::string> all;
    for (const auto line : std::views::split(text, '\n')) all.emplace_back(line.begin(), line.end());
    return all;
}

Cursor cursor_of(Row& row) { return {row.number(), spi::decode_ranges(row.bytes())}; }

std::optional<Duration> retention_of(Row& row) {
    const bool absent = row.next_is_null();
    const Duration retention{row.number()};
    return absent ? std::nullopt : std::optional{retention};
}

}  // namespace

struct PostgresBackend::Parts : postgres::Database {
    using Database::Database;

    postgres::GapProver prover{*this};
    postgres::Doorbell doorbell{*this};
    /// Measuring a page doubles its cost, and is needless while no row is over its even share of the bytes.
    const std::string measured_read = postgres::packed(page_of(sql::log_rows));
    const std::string hopeful_read = postgres::packed(sql::log_rows);
    /// Whether that held for the last page of the log.
    std::atomic<bool> rows_are_small = true;
    /// Whether `prepare` has succeeded. A backend that only looks at a store never migrates it.
    std::atomic<bool> prepared = false;

    Rows run_for_heartbeat(std::string_view sql, std::vector<Value> values, const Stop& stop) {
        const std::array queries{query(sql, std::move(values))};
        return heartbeat_pool.use(stop, [&](auto& connection) { return connection.run(queries, stop).front(); });
    }

    /// A restore or a failover can take the schema back to an earlier version.
    Rows catalog_rows(const Stop& stop) {
        try {
            return run_for_heartbeat(sql::catalog, {count_limit}, stop);
        } catch (const postgres::MissingObject&) {
            if (!prepared || !prepare_again(stop)) throw;
        }
        return run_for_heartbeat(sql::catalog, {count_limit}, stop);
    }

    /// False if the schema is missing. It is left so, since a restore may be about to create it.
    bool prepare_again(const Stop& stop) {
        try {
            return pool.use(stop, [&](postgres::Connection& connection) {
                if (schema.version(connection, stop) == 0) return false;
                schema.prepare(connection, options.migrate, stop);
                return true;
            });
        } catch (const ConfigError& error) {
            // Callers take a ConfigError as final, and this one ends when someone migrates.
            throw StoreError{error.what()};
        }
    }

    /// Locks first, in the order that a heartbeat does. False if the catalog was out of date.
    bool change_readers(std::string_view sql, std::vector<Value> values, const Stop& stop) {
        return run_all(stop, query("SELECT FROM @schema@.state FOR UPDATE"),
                       query("SELECT FROM @schema@.readers ORDER BY id FOR UPDATE"), query(sql, std::move(values)))
            .back()
            .only()
            .flag();
    }

    bool repair_sequence(const Stop& stop) { return run("SELECT @schema@.repair_sequence()", {}, stop).only().flag(); }
};

PostgresBackend::PostgresBackend(PostgresOptions options) : parts_{std::make_unique<Parts>(std::move(options))} {}

PostgresBackend::~PostgresBackend() = default;

void PostgresBackend::prepare(const Stop& stop) {
    const auto attempt = [&](postgres::Connection& connection) {
        parts_->schema.prepare(connection, parts_->options.migrate, stop);
        return true;
    };
    // Each attempt waits half a second for its locks. Between two, those who queued behind it get their turn.
    for (int attempts_left = 60;;) {
        try {
            parts_->pool.use(stop, attempt);
            parts_->prepared = true;
            return;
        } catch (const postgres::LockUnavailable& error) {
            if (--attempts_left > 0) continue;
            throw StoreError{fmt::format(
                "{}, in every attempt to migrate schema {}: end the transaction that holds a lock in it, and try again",
                error.what(), parts_->options.schema)};
        }
    }
}

void PostgresBackend::listen(const std::function<void(Notification)>& announce, Logger& logger, const Stop& stop) {
    parts_->doorbell.listen(announce, logger, stop);
}

Catalog PostgresBackend::read_catalog(const Stop& stop) {
    const auto rows = parts_->catalog_rows(stop);
    if (rows.size() == 0) throw StoreError{"PostgreSQL: the outbox's `state` table is empty: restore its row"};
    Catalog catalog;
    for (int i = 0; i < rows.size(); ++i) {
        auto row = rows[i];
        catalog.revision = row.number();
        catalog.timeline = row.number();
        catalog.overdue = Duration{row.number()};
        catalog.retentions = {.log = retention_of(row), .inbox = retention_of(row), .dead_letters = retention_of(row)};
        catalog.last_removal = Timestamp{Duration{row.number()}};
        if (row.next_is_null()) break;
        catalog.readers.push_back({.reader = {row.number(), row.text(), row.number<int>(), row.number<int>(),
                                              row.number<int>(), row.text(), lines(row.bytes()), lines(row.bytes())},
                                   .cursor = cursor_of(row),
                                   .owner = row.text(),
                                   .candidates = lines(row.bytes()),
                                   .parked = spi::decode_parked(row.bytes()),
                                   .held_lanes = row.number<std::size_t>(),
                                   .dead = row.number<std::size_t>(),
                                   .paused = row.flag(),
                                   .trouble = row.text()});
    }
    return catalog;
}

bool PostgresBackend::swap_readers(const Catalog& seen, std::span<const NewReader> add,
                                   std::span<const ReaderId> remove, const Stop& stop) {
    const auto column = [&](auto field) { return Value::array(add, [&](auto& one) { return one.reader.*field; }); };
    const auto joined = [&](auto field) {
        return Value::array(add, [&](auto& one) { return util::join(one.reader.*field, "\n"); });
    };
    return parts_->change_readers(
        sql::swap_readers,
        {seen.revision, seen.timeline, Value::array(remove), column(&Reader::id), column(&Reader::route),
         column(&Reader::generation), column(&Reader::partition), column(&Reader::partitions), column(&Reader::kind),
         joined(&Reader::patterns), joined(&Reader::excluded),
         Value::array(add, [](auto& one) { return one.cursor.high_water; }),
         Value::array(add, [](auto& one) { return Bytes{spi::encode_ranges(one.cursor.open)}; }),
         Value::array(add, [](auto& one) { return one.paused ? 1 : 0; })},
        stop);
}

bool PostgresBackend::amend(const Catalog& seen, std::span<const Amendment> amendments, const Stop& stop) {
    const auto cursor = [](const Amendment& one) { return one.cursor.value_or(Cursor{-1}); };
    return parts_->change_readers(
        sql::amend,
        {seen.revision, seen.timeline, Value::array(amendments, &Amendment::reader),
         Value::array(amendments, [](auto& one) { return one.paused ? 1 : 0; }),
         Value::array(amendments, [&](auto& one) { return cursor(one).high_water; }),
         Value::array(amendments, [&](auto& one) { return Bytes{spi::encode_ranges(cursor(one).open)}; })},
        stop);
}

bool PostgresBackend::set_retentions(const Catalog& seen, const Retentions& retentions, const Stop& stop) {
    const auto stored = [](const std::optional<Duration>& retention) { return retention ? retention->count() : -1; };
    const auto rows = parts_->run(sql::set_retentions,
                                  {seen.revision, seen.timeline, stored(retentions.log), stored(retentions.inbox),
                                   stored(retentions.dead_letters)},
                                  stop);
    return rows.affected() == 1;
}

std::vector<Lease> PostgresBackend::renew_leases(const Claim& claim, const Stop& stop) {
    return parts_
        ->run_for_heartbeat(
            "SELECT * FROM @schema@.heartbeat($1, $2 * interval '1 microsecond', $3, $4, $5, $6)",
            {claim.owner, claim.ttl.count(), Value::array(claim.candidate_for), Value::array(claim.hold),
             Value::array(claim.troubles | std::views::keys), Value::array(claim.troubles | std::views::values)},
            stop)
        .map([](Row& row) { return Lease{row.number(), row.number(), row.number()}; });
}

std::optional<Loaded> PostgresBackend::load(const Lease& lease, const Stop& stop) {
    const auto rows = parts_->run(sql::load, {lease.reader, lease.epoch, lease.timeline}, stop);
    if (rows.size() == 0) return std::nullopt;
    auto row = rows[0];
    return Loaded{{lease, row.number()}, {cursor_of(row), spi::decode_parked(row.bytes()), row.text()}};
}

bool PostgresBackend::commit(const Fence& fence, const Change& change, const Stop& stop) {
    const auto& [cursor, parked, intent] = change.checkpoint;
    const auto delay = [](const Hold& hold) { return hold.due_in ? hold.due_in->count() : -1; };
    const auto rows = parts_->run(
        "SELECT @schema@.commit_change($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16)",
        {fence.lease.reader, fence.lease.epoch, fence.lease.timeline, fence.serial, cursor.high_water,
         Bytes{spi::encode_ranges(cursor.open)}, Bytes{spi::encode_parked(parked)}, Bytes{intent},
         Value::array(change.hold, &Hold::position), Value::array(change.hold, &Hold::lane),
         Value::array(change.hold, &Hold::next_lane), Value::array(change.hold, &Hold::attempts),
         Value::array(change.hold, delay), Value::array(change.hold, &Hold::reason),
         Value::array(change.release, &Release::position), Value::array(change.release, &Release::lane)},
        stop);
    return rows.only().flag();
}

Page PostgresBackend::read(const Cursor& cursor, const Budget& budget, const Stop& stop) {
    auto& parts = *parts_;
    // A page travels as one row, and PostgreSQL limits the size of that.
    const Budget capped{budget.messages, std::min(budget.bytes, std::size_t{64} << 20U)};
    const auto share = capped.bytes / budget.messages;
    for (bool measure = false;;) {
        const auto proof = parts.prover.before_read(cursor.open, stop);
        const auto wanted = cursor.remaining() - *proof.dormant;
        const bool hopeful = !std::exchange(measure, false) && budget.bodies && parts.rows_are_small;
        const std::size_t size_limit = hopeful ? share : std::numeric_limits<std::uint32_t>::max();
        const auto results = parts.run_all(
            stop,
            parts.query(hopeful ? parts.hopeful_read : parts.measured_read,
                        {budget.messages, capped.bytes, budget.bodies, Value::array(wanted, &Range::first),
                         Value::array(wanted, &Range::last), size_limit}),
            parts.query(sql::after_read, {Value::array(proof.sleepers)}));
        auto after = results[1].only();
        Page page{.memory = results[0].result, .timeline = after.number(), .read_at = after.time()};
        const Position passed = std::max(after.number(), cursor.high_water);
        const Position last_issued = after.number();
        const std::chrono::milliseconds flag_left{std::clamp<std::int64_t>(after.number(), 0, 60'000)};
        if (!after.flag() || page.timeline != proof.timeline) {
            parts.prover.outdated(proof, page.timeline);
            continue;
        }
        auto entries = postgres::unpack(results[0], size_limit);
        measure = !entries;
        if (!entries) continue;
        page.entries = std::move(*entries);
        // A cursor that passed a row ahead of the sequence would be past what writers take next.
        if (budget.bodies && !page.entries.empty() && page.entries.back().position > last_issued) {
            parts.repair_sequence(stop);
            continue;
        }
        if (budget.bodies && !page.entries.empty()) {
            const auto small = [&](const Entry& entry) { return postgres::packed_size(entry) <= share; };
            parts.rows_are_small = std::ranges::all_of(page.entries, small);
        }
        if (!std::ranges::is_sorted(page.entries, {}, &Entry::position)) {
            throw StoreError{"PostgreSQL returned the log out of order"};
        }
        spi::cut_to_budget(page, capped);
        const auto absent = page.absent(cursor) - *proof.dormant;
        page.empty = absent.up_to(proof.settled);
        parts.prover.found_absent(proof, absent);
        if (budget.bodies && !page.truncated) {
            // Writers fail until this is mended, so it cannot wait for the repair tick.
            if (last_issued < passed) parts.repair_sequence(stop);
            page.look_again = parts.doorbell.after_read(page.entries.size(), flag_left, stop);
        }
        return page;
    }
}

HeldSummary PostgresBackend::summarize_held(ReaderId reader, std::size_t lane_limit, const Stop& stop) {
    const auto results = parts_->run_all(
        stop, parts_->query(sql::held_topics, {reader}),
        parts_->query("SELECT lane FROM @schema@.lanes WHERE reader = $1 LIMIT $2", {reader, lane_limit + 1}));
    HeldSummary summary{.topics = results[0].map([](Row& row) {
        HeldTopic topic{row.text()};
        if (row.next_is_null()) return topic;
        const auto due_at = row.time();
        topic.due_in = due_at - row.time();
        return topic;
    })};
    if (std::cmp_less_equal(results[1].size(), lane_limit)) {
        summary.lanes = results[1].map([](Row& row) { return row.number(); });
    }
    return summary;
}

std::vector<LaneId> PostgresBackend::find_held_lanes(ReaderId reader, std::span<const LaneId> lanes, const Stop& stop) {
    return parts_
        ->run("SELECT lane FROM @schema@.lanes WHERE reader = $1 AND lane = ANY ($2)", {reader, Value::array(lanes)},
              stop)
        .map([](Row& row) { return row.number(); });
}

HeldPage PostgresBackend::read_due(ReaderId reader, std::string_view topic, const Budget& budget, const Stop& stop) {
    return held_page(parts_->run(held_page_of(sql::due_rows),
                                 {budget.messages, budget.bytes, budget.bodies, reader, std::string{topic}}, stop),
                     budget);
}

HeldPage PostgresBackend::read_dead(ReaderId reader, Position after, const Budget& budget, const Stop& stop) {
    return held_page(
        parts_->run(held_page_of(sql::dead_rows), {budget.messages, budget.bytes, budget.bodies, reader, after}, stop),
        budget);
}

HeldPage PostgresBackend::read_held(ReaderId reader, std::optional<Release> after, const Budget& budget,
                                    const Stop& stop) {
    const auto [position, lane] = after.value_or(Release{0, std::numeric_limits<LaneId>::min()});
    return held_page(parts_->run(held_page_of(sql::queued_rows),
                                 {budget.messages, budget.bytes, budget.bodies, reader, lane, position}, stop),
                     budget);
}

std::size_t PostgresBackend::resolve(ReaderId reader, std::span<const Position> positions, Remedy remedy,
                                     const Stop& stop) {
    const auto rows = parts_->run("SELECT @schema@.resolve_dead($1, $2, $3)",
                                  {reader, Value::array(positions), remedy == Remedy::replay}, stop);
    return rows.only().number<std::size_t>();
}

Promotion PostgresBackend::promote(const Budget& budget, const Stop& stop) {
    const auto rows = parts_->run("SELECT * FROM @schema@.promote($1, $2)", {budget.messages, budget.bytes}, stop);
    auto row = rows.only();
    return {row.number<std::size_t>(), std::min(Duration{row.number()}, parts_->doorbell.longest_silence()),
            lines(row.bytes())};
}

Page PostgresBackend::read_scheduled(const ScheduledQuery& query, const Budget& budget, const Stop& stop) {
    const auto rows =
        query.id
            ? parts_->run(
                  "SELECT turn, id, due_at, topic, key, payload, headers FROM @schema@.scheduled WHERE id = $1::uuid",
                  {query.id->text()}, stop)
            : parts_->run(page_of(sql::scheduled_rows),
                          {budget.messages, budget.bytes, budget.bodies, query.after_due.time_since_epoch().count(),
                           query.after_position},
                          stop);
    Page page{rows.map([](Row& row) { return entry_of(row); }), rows.result};
    spi::cut_to_budget(page, budget);
    return page;
}

std::size_t PostgresBackend::unschedule(std::span<const Uuid> ids, const Stop& stop) {
    return parts_
        ->run("DELETE FROM @schema@.scheduled WHERE id = ANY ($1::uuid[])", {Value::array(ids, &Uuid::text)}, stop)
        .affected();
}

StoreStats PostgresBackend::read_stats(const Stop& stop) {
    const auto rows = parts_->run(sql::stats, {count_limit}, stop);
    auto row = rows.only();
    StoreStats stats{row.time(), row.number(), row.number<std::uint64_t>(), row.number<std::size_t>()};
    if (!row.next_is_null()) stats.inbox_horizon = row.time();
    return stats;
}

std::size_t PostgresBackend::expire_inbox(Timestamp before, std::size_t limit, const Stop& stop) {
    return parts_->run(sql::expire_inbox, {before.time_since_epoch().count(), limit}, stop)
        .only()
        .number<std::size_t>();
}

std::vector<Finding> PostgresBackend::examine(const Stop& stop) {
    const auto& options = parts_->options;
    auto findings = parts_->run(sql::examine, {options.long_transaction.count()}, stop).map([](Row& row) {
        return Finding{row.text(), row.text(), row.flag()};
    });
    const bool pooled =
        parts_->pool.use(stop, [](const postgres::Connection& connection) { return connection.pooled(); });
    if (pooled && options.listen && options.listen_url.empty()) {
        findings.push_back(
            {"pooler", "url goes through a pooler, so relays poll: set listen_url to a direct connection"});
    }
    return findings;
}

std::size_t PostgresBackend::erase(const Catalog& seen, const Ranges& positions, const Stop& stop) {
    const std::vector<Value> values{seen.revision, seen.timeline, Value::array(positions, &Range::first),
                                    Value::array(positions, &Range::last)};
    std::size_t most = 0;
    for (const auto [first, last] : positions) most += static_cast<std::size_t>(last - first + 1);
    std::size_t total = 0;
    for (std::size_t count = 1; count > 0 && total < most; total += count)
        count = parts_->run(sql::erase, values, stop).affected();
    return total;
}

std::size_t PostgresBackend::expire(std::size_t limit, const Stop& stop) {
    return parts_->run(sql::expire, {limit}, stop).only().number<std::size_t>();
}

std::size_t PostgresBackend::repair(const Stop& stop) {
    std::size_t mended = parts_->repair_sequence(stop) ? 1 : 0;
    for (const auto& state : read_catalog(stop).readers) {
        for (LaneId after = std::numeric_limits<LaneId>::min();;) {
            const auto rows =
                parts_->run("SELECT * FROM @schema@.repair_lanes($1, $2, 2000)", {state.reader.id, after}, stop);
            auto row = rows.only();
            if (row.next_is_null()) break;
            after = row.number();
            mended += row.number<std::size_t>();
        }
    }
    return mended;
}

std::vector<Finding> PostgresBackend::check_durability(const Stop& stop) {
    return parts_->run(sql::durability, {}, stop).map([](Row& row) { return Finding{row.text(), row.text()}; });
}

std::vector<std::string> PostgresBackend::list_troubles() const {
    auto all = parts_->prover.troubles();
    if (const auto trouble = parts_->doorbell.trouble(); !trouble.empty()) all.push_back("listener: " + trouble);
    return all;
}

}  // namespace outbox
