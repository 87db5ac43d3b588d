#include "census.hpp"
#include "database.hpp"
#include "embedded_sql.hpp"
#include "gap_sampler.hpp"
#include "log_page_reader.hpp"
#include "migrator.hpp"
#include "notify_listener.hpp"
#include "pages.hpp"
#include "poll_pacer.hpp"
#include "records.hpp"

#include <outbox/postgres/backend.hpp>
#include <outbox/spi/codec.hpp>
#include <outbox/spi/page_budget.hpp>

#include <algorithm>
#include <limits>

namespace outbox {

using postgres::Bytes;
using postgres::held_page_of;
using postgres::held_page_sql;
using postgres::Row;
using postgres::Value;
namespace sql = postgres::sql;

struct PostgresBackend::Parts : postgres::Database {
    using Database::Database;

    /// Takes its locks in the same order as a heartbeat, to avoid a deadlock. False if the catalog was out of date.
    bool change_readers(std::string_view sql, std::vector<Value> values, const Stop& stop) {
        return run_all(stop, query("SELECT FROM @schema@.state FOR UPDATE"),
                       query("SELECT FROM @schema@.readers ORDER BY id FOR UPDATE"), query(sql, std::move(values)))
            .back()
            .only()
            .flag();
    }

    postgres::Migrator migrator{*this};
    postgres::GapSampler gaps{*this};
    postgres::PollPacer pacer{options.fallback_poll};
    postgres::NotifyListener listener{*this, pacer};
    postgres::LogPageReader log{*this, gaps, pacer};
};

PostgresBackend::PostgresBackend(PostgresOptions options) : parts_{std::make_unique<Parts>(std::move(options))} {}

PostgresBackend::~PostgresBackend() = default;

void PostgresBackend::prepare(const Stop& stop) { parts_->migrator.prepare(stop); }

void PostgresBackend::listen(const std::function<void(Notification)>& announce, Logger& logger, const Stop& stop) {
    parts_->listener.listen(announce, logger, stop);
}

Catalog PostgresBackend::read_catalog(const Stop& stop) {
    return postgres::catalog_of(parts_->migrator.with_current_schema(
        stop, [&] { return parts_->run_for_heartbeat(sql::catalog, {count_limit}, stop); }));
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
         Value::array(amendments, [&](auto& one) { return Bytes{spi::encode_ranges(cursor(one).open)}; }),
         Value::array(amendments, [](auto& one) { return one.restart ? 1 : 0; })},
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
        ->run_for_heartbeat("SELECT * FROM @schema@.heartbeat($1, $2 * interval '1 microsecond', $3, $4, $5, $6)",
                            {claim.owner, claim.ttl.count(), Value::array(claim.candidate_for),
                             Value::array(claim.hold), Value::array(claim.troubles | std::views::keys),
                             Value::array(claim.troubles, [&](auto& one) { return parts_->storable(one.second); })},
                            stop)
        .map(postgres::lease_of);
}

std::optional<Loaded> PostgresBackend::load(const Lease& lease, const Stop& stop) {
    const auto rows = parts_->run(sql::load, {lease.reader, lease.epoch, lease.timeline}, stop);
    if (rows.size() == 0) return std::nullopt;
    auto row = rows[0];
    return Loaded{.fence = {.lease = lease, .serial = row.number()}, .checkpoint = postgres::checkpoint_of(row)};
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
         Value::array(change.hold, delay),
         Value::array(change.hold, [&](auto& one) { return parts_->storable(one.reason); }),
         Value::array(change.release, &Release::position), Value::array(change.release, &Release::lane)},
        stop);
    return rows.only().flag();
}

Page PostgresBackend::read(const Cursor& cursor, const Budget& budget, const Stop& stop) {
    return parts_->log.read(cursor, budget, stop);
}

HeldSummary PostgresBackend::summarize_held(ReaderId reader, std::size_t lane_limit, const Stop& stop) {
    const auto results = parts_->run_all(
        stop, parts_->query(sql::held_topics, {reader}),
        parts_->query("SELECT lane FROM @schema@.lanes WHERE reader = $1 LIMIT $2", {reader, lane_limit + 1}));
    HeldSummary summary{.topics = results[0].map(postgres::held_topic_of)};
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

HeldPage PostgresBackend::read_due(ReaderId reader, const DueQuery& query, const Budget& budget, const Stop& stop) {
    return held_page_of(parts_->run(held_page_sql(sql::due_rows),
                                    {budget.messages, budget.bytes, budget.bodies, reader, std::string{query.topic},
                                     Value::array(query.except)},
                                    stop),
                        budget);
}

HeldPage PostgresBackend::read_dead(ReaderId reader, Position after, const Budget& budget, const Stop& stop) {
    return held_page_of(
        parts_->run(held_page_sql(sql::dead_rows), {budget.messages, budget.bytes, budget.bodies, reader, after}, stop),
        budget);
}

HeldPage PostgresBackend::read_held(ReaderId reader, std::optional<Release> after, const Budget& budget,
                                    const Stop& stop) {
    const auto [position, lane] = after.value_or(Release{0, std::numeric_limits<LaneId>::min()});
    return held_page_of(parts_->run(held_page_sql(sql::queued_rows),
                                    {budget.messages, budget.bytes, budget.bodies, reader, lane, position}, stop),
                        budget);
}

std::size_t PostgresBackend::resolve(ReaderId reader, std::span<const Resolution> messages, Remedy remedy,
                                     const Stop& stop) {
    const auto values =
        postgres::with_records({reader, std::string{to_string(remedy)}, Value::array(messages, &Resolution::lane),
                                Value::array(messages, &Resolution::position)},
                               messages, &Resolution::record);
    return parts_->run("SELECT @schema@.resolve_held($1, $2, $3, $4, $5, $6, $7, $8)", values, stop)
        .only()
        .number<std::size_t>();
}

Promotion PostgresBackend::promote(const Budget& budget, const Stop& stop) {
    const auto rows = parts_->run("SELECT * FROM @schema@.promote($1, $2)", {budget.messages, budget.bytes}, stop);
    auto row = rows.only();
    return {.moved = row.number<std::size_t>(),
            .look_again = std::min(Duration{row.number()}, parts_->pacer.longest_silence()),
            .deadline_topics = postgres::lines_of(row.bytes())};
}

Page PostgresBackend::read_scheduled(const ScheduledQuery& query, const Budget& budget, const Stop& stop) {
    const auto rows =
        query.id
            ? parts_->run(
                  "SELECT turn, id, due_at, topic, key, payload, headers FROM @schema@.scheduled WHERE id = $1::uuid",
                  {query.id->text()}, stop)
            : parts_->run(postgres::page_sql(sql::scheduled_rows),
                          {budget.messages, budget.bytes, budget.bodies, query.after_due.time_since_epoch().count(),
                           query.after_position},
                          stop);
    Page page{.entries = rows.map(postgres::entry_of), .memory = rows.result};
    spi::cut_to_budget(page, budget);
    return page;
}

std::size_t PostgresBackend::unschedule(std::span<const HistoryRecord> records, const Stop& stop) {
    return parts_->run(sql::unschedule, postgres::with_records({}, records), stop).only().number<std::size_t>();
}

void PostgresBackend::record(std::span<const HistoryRecord> records, const Stop& stop) {
    parts_->run(sql::record, postgres::with_records({}, records), stop);
}

std::vector<HistoryRecord> PostgresBackend::read_history(const HistoryQuery& query, const Stop& stop) {
    const auto before = query.before.value_or(HistoryRecord{.at = Timestamp{std::chrono::years{250}}});
    const auto rows =
        query.id
            ? parts_->run("SELECT at, id, record FROM @schema@.history WHERE id = $1::uuid ORDER BY at DESC LIMIT $2",
                          {query.id->text(), query.limit}, stop)
            : parts_->run(sql::history_page,
                          {query.part == HistoryPart::expiries, before.at.time_since_epoch().count(), before.id.text(),
                           Bytes{before.route}, query.limit},
                          stop);
    return rows.map(postgres::history_record_of);
}

std::size_t PostgresBackend::expire_history(HistoryPart part, Timestamp before, std::size_t limit, const Stop& stop) {
    return parts_
        ->run(sql::expire_history, {part == HistoryPart::expiries, before.time_since_epoch().count(), limit}, stop)
        .affected();
}

Census PostgresBackend::take_census(const Stop& stop) { return postgres::take_census(*parts_, stop); }

Bookmarks PostgresBackend::read_bookmarks(const std::string& source, const Stop& stop) {
    const auto all =
        parts_->run("SELECT partition, place FROM @schema@.bookmarks WHERE source = $1 AND place <> ''", {source}, stop)
            .map([](Row& row) { return std::pair{row.text(), row.text()}; });
    return {all.begin(), all.end()};
}

std::optional<std::size_t> PostgresBackend::receive(const ReceivedBatch& batch, const Stop& stop) {
    const auto appended = parts_
                              ->run("SELECT @schema@.append_received($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)",
                                    postgres::values_of(batch), stop)
                              .only()
                              .number();
    return appended < 0 ? std::nullopt : std::optional{static_cast<std::size_t>(appended)};
}

StoreStats PostgresBackend::read_stats(const Stop& stop) {
    return postgres::stats_of(parts_->run(sql::stats, {count_limit}, stop).only());
}

std::size_t PostgresBackend::expire_inbox(Timestamp before, std::size_t limit, const Stop& stop) {
    return parts_->run(sql::expire_inbox, {before.time_since_epoch().count(), limit}, stop)
        .only()
        .number<std::size_t>();
}

std::vector<Finding> PostgresBackend::examine(const Stop& stop) {
    const auto& options = parts_->options;
    auto findings = parts_->run(sql::examine, {options.long_transaction.count()}, stop).map([](Row& row) {
        return Finding{.check = row.text(), .text = row.text(), .certain = row.flag()};
    });
    const bool pooled =
        parts_->pool.use(stop, [](const postgres::Connection& connection) { return connection.pooled(); });
    if (pooled && options.listen && options.listen_url.empty()) {
        findings.push_back(
            {.check = "pooler",
             .text = "url goes through a pooler, so relays poll: set listen_url to a direct connection"});
    }
    return findings;
}

std::size_t PostgresBackend::erase(const Catalog& seen, const Ranges& positions, const Stop& stop) {
    const std::vector<Value> values{seen.revision, seen.timeline, Value::array(positions, &Range::first),
                                    Value::array(positions, &Range::last)};
    std::size_t total = 0;
    // One statement deletes a limited number of bytes.
    for (const auto most = positions.count(); std::cmp_less(total, most);) {
        const auto erased = parts_->run(sql::erase, values, stop).affected();
        if (erased == 0) break;
        total += erased;
    }
    return total;
}

std::size_t PostgresBackend::expire(std::size_t limit, const Stop& stop) {
    const auto expire = [&](std::string_view sql) {
        return parts_->run(sql, {limit}, stop).only().number<std::size_t>();
    };
    const auto count = expire(sql::expire);
    return count > 0 ? count : expire(sql::expire_received);
}

std::size_t PostgresBackend::repair(const Stop& stop) {
    std::size_t repaired = parts_->repair_sequence(stop) ? 1 : 0;
    for (const auto& state : read_catalog(stop).readers) {
        for (LaneId after = std::numeric_limits<LaneId>::min();;) {
            const auto rows =
                parts_->run("SELECT * FROM @schema@.repair_lanes($1, $2, 2000)", {state.reader.id, after}, stop);
            auto row = rows.only();
            if (row.next_is_null()) break;
            after = row.number();
            repaired += row.number<std::size_t>();
        }
    }
    return repaired;
}

std::vector<Finding> PostgresBackend::check_durability(const Stop& stop) {
    return parts_->run(sql::durability, {}, stop).map([](Row& row) {
        return Finding{.check = row.text(), .text = row.text()};
    });
}

std::vector<std::string> PostgresBackend::list_troubles() const {
    auto all = parts_->gaps.list_troubles();
    if (const auto trouble = parts_->listener.trouble(); !trouble.empty()) all.push_back("listener: " + trouble);
    return all;
}

}  // namespace outbox
