#include "census.hpp"
#include "client.hpp"
#include "history.hpp"

#include "scripts.hpp"

#include "log_pages.hpp"
#include "memory_use.hpp"
#include "server_checks.hpp"

#include <outbox/redis/backend.hpp>
#include <outbox/spi/logger.hpp>
#include <outbox/spi/page_budget.hpp>
#include <outbox/util/current_error.hpp>

#include <algorithm>
#include <tuple>

namespace outbox {
namespace {

using redis::Connection;
using redis::Reply;
using redis::timeline_text;
using std::to_string;
namespace lua = redis::lua;

std::string spaced(const std::vector<ReaderId>& ids) { return ' ' + util::join(ids, " ") + ' '; }

std::string encoded(const Checkpoint& checkpoint) {
    std::string out;
    spi::put_checkpoint(out, checkpoint);
    return out;
}

/// From a position and the stored bytes.
Entry entry_of(const redis::Value& row) {
    const Position position = row[0].number();
    return redis::decode_entry(position, row[1].bytes()).value_or(Entry{.position = position, .headers = "?"});
}

RedisWords words_of(std::span<const HistoryRecord> records) {
    RedisWords words;
    for (const auto& record : records) redis::append_record(words, record);
    return words;
}

/// `INFO keyspace` has a line for each database, such as `db0:keys=3,expires=1,avg_ttl=0`.
bool has_expiring_keys(std::string_view info) {
    constexpr std::string_view field = ",expires=";
    for (auto at = info.find(field); at != std::string_view::npos; at = info.find(field, at + 1)) {
        if (!info.substr(at + field.size()).starts_with('0')) return true;
    }
    return false;
}

Notification notification_of(std::string_view text) {
    if (text == "held") return Notification::held;
    if (text == "leases") return Notification::leases;
    return text == "scheduled" ? Notification::scheduled : Notification::log;
}

std::optional<Duration> retention_of(const redis::Value& value) {
    return value.is_nil() || value.bytes().empty() ? std::nullopt : std::optional{Duration{value.number()}};
}

Checkpoint checkpoint_of(const redis::Value& value) {
    util::ByteReader in{value.bytes()};
    return spi::take_checkpoint(in);
}

}  // namespace

struct RedisBackend::Parts {
    struct Scripts {
        std::mutex mutex;
        std::map<const char*, std::string> by_body;
    };

    explicit Parts(RedisOptions chosen) : options{std::move(chosen)} {}

    Reply run(std::string_view body, const RedisWords& arguments, const Stop& stop) {
        return run(client, body, arguments, stop);
    }

    Reply run(redis::Client& through, std::string_view body, const RedisWords& arguments, const Stop& stop) {
        auto& [mutex, by_body] = scripts.get();
        std::unique_lock lock{mutex};
        auto& script = by_body[body.data()];
        if (script.empty()) script = redis::backend_script(body);
        lock.unlock();
        return through.use(stop,
                           [&](Connection& connection) { return connection.eval(script, keys.all, arguments, stop); });
    }

    Reply call(const RedisWords& command, const Stop& stop) {
        return client.use(stop, [&](Connection& connection) { return connection.call(command, stop); });
    }

    HeldPage held_page(ReaderId reader, const Budget& budget, RedisWords which, const Stop& stop) {
        which.insert(which.begin(), {to_string(reader), to_string(budget.messages),
                                     to_string(redis::bytes_to_load(budget)), budget.bodies ? "1" : "0"});
        const auto reply = run(lua::held_page, which, stop);
        HeldPage page{.memory = reply.memory, .truncated = reply[0].number() == 1};
        for (const auto row : reply[1].items()) {
            page.entries.push_back(entry_of(row));
            page.entries.back().lane = row[2].number();
            page.states.push_back({static_cast<int>(row[3].number()), row[4].number() == 1, row[5].text(),
                                   Timestamp{Duration{row[6].number()}}, Timestamp{Duration{row[7].number()}}});
            if (!row[8].is_nil()) page.states.back().due_at = Timestamp{Duration{row[8].number()}};
        }
        spi::cut_to_budget(page, budget);
        return page;
    }

    /// A subscription can die without an error, so the server has to answer a ping every few seconds.
    void receive(const std::function<void(Notification)>& announce, Logger& logger, const Stop& stop) {
        const auto connection = client.connect(stop);
        connection->call({"SSUBSCRIBE", keys.state()}, stop);
        if (!trouble->get().empty()) logger.info("notifications arrive again");
        trouble->set({});
        listening = true;
        for (const auto notification :
             {Notification::log, Notification::held, Notification::leases, Notification::scheduled})
            announce(notification);
        while (true) {
            auto reply = connection->receive(std::chrono::steady_clock::now() + std::chrono::seconds{2}, stop);
            if (!reply) reply = connection->call({"PING"}, stop);
            const auto kind = (*reply)[0].bytes();
            if (kind == "sunsubscribe") throw StoreError{"Redis: the outbox's slot has moved"};
            if (kind != "smessage") continue;
            announce(notification_of((*reply)[2].bytes()));
        }
    }

    const RedisOptions options;
    const redis::Keys keys{options.prefix};
    /// Like a writer's, it is refused when memory is full.
    const std::string receive_script = redis::writer_script(lua::base, lua::receive);
    redis::Client client{options, keys.state(), options.pool_size};
    /// Apart, so that busy relays cannot cost themselves their leases.
    redis::Client heartbeat_client{options, keys.state(), 1};
    std::atomic<bool> listening = false;
    util::PerProcess<util::Guarded<std::string>> trouble;
    util::PerProcess<Scripts> scripts;
    /// Where the scans of the entries and of the index go on.
    util::PerProcess<util::Guarded<std::array<std::string, 2>>> repair_cursors;
};

RedisBackend::RedisBackend(RedisOptions options) : parts_{std::make_unique<Parts>(std::move(options))} {}

RedisBackend::~RedisBackend() = default;

void RedisBackend::prepare(const Stop& stop) {
    parts_->client.use(stop, [&](Connection& connection) {
        redis::check_compatibility(connection, parts_->keys, stop);
        return true;
    });
}

void RedisBackend::listen(const std::function<void(Notification)>& announce, Logger& logger, const Stop& stop) {
    try {
        parts_->receive(announce, logger, stop);
    } catch (...) {
        if (!stop.stop_requested()) parts_->trouble->set(util::current_error());
        parts_->listening = false;
        announce(Notification::log);
        throw;
    }
}

Catalog RedisBackend::read_catalog(const Stop& stop) {
    const auto reply = parts_->run(parts_->heartbeat_client, lua::catalog, {}, stop);
    Catalog catalog{reply[0].number(), reply[1].number(16), {}, Duration{reply[4].number()}};
    catalog.retentions = {.log = retention_of(reply[5][0]),
                          .inbox = retention_of(reply[5][1]),
                          .dead_letters = retention_of(reply[5][2])};
    catalog.last_removal = Timestamp{Duration{reply[6].number()}};
    for (const auto row : reply[3].items()) {
        auto [cursor, parked, intent] = checkpoint_of(row[1]);
        const auto count = [&](std::size_t i) {
            return std::min(static_cast<std::size_t>(row[i].number()), count_limit);
        };
        ReaderState state{redis::decode_reader(row[0].bytes()),
                          std::move(cursor),
                          row[2].text(),
                          {},
                          std::move(parked),
                          count(3),
                          count(4),
                          row[5].number() == 1,
                          row[6].text()};
        for (const auto candidate : reply[2].items()) {
            if (candidate[1].bytes().find(spaced({state.reader.id})) != std::string_view::npos)
                state.candidates.push_back(candidate[0].text());
        }
        catalog.readers.push_back(std::move(state));
    }
    catalog.sort();
    return catalog;
}

bool RedisBackend::swap_readers(const Catalog& seen, std::span<const NewReader> add, std::span<const ReaderId> remove,
                                const Stop& stop) {
    RedisWords arguments{to_string(seen.revision), timeline_text(seen.timeline), to_string(remove.size())};
    for (const auto id : remove) arguments.push_back(to_string(id));
    for (const auto& [reader, cursor, paused] : add) {
        arguments.insert(arguments.end(),
                         {to_string(reader.id), redis::encode_reader(reader), encoded({cursor}), paused ? "1" : "0"});
    }
    return parts_->run(lua::swap_readers, arguments, stop).number() == 1;
}

bool RedisBackend::amend(const Catalog& seen, std::span<const Amendment> amendments, const Stop& stop) {
    RedisWords arguments{to_string(seen.revision), timeline_text(seen.timeline)};
    for (const auto& [reader, paused, cursor, restart] : amendments) {
        const auto state =
            std::ranges::find(seen.readers, reader, [](const ReaderState& one) { return one.reader.id; });
        arguments.insert(arguments.end(), {to_string(reader), paused ? "1" : "0",
                                           cursor ? encoded({*cursor, state->parked}) : "", restart ? "1" : "0"});
    }
    return parts_->run(lua::amend, arguments, stop).number() == 1;
}

bool RedisBackend::set_retentions(const Catalog& seen, const Retentions& retentions, const Stop& stop) {
    RedisWords arguments{to_string(seen.revision), timeline_text(seen.timeline)};
    for (const auto& time : {retentions.log, retentions.inbox, retentions.dead_letters})
        arguments.push_back(time ? to_string(time->count()) : "");
    return parts_->run(lua::set_retentions, arguments, stop).number() == 1;
}

std::vector<Lease> RedisBackend::renew_leases(const Claim& claim, const Stop& stop) {
    RedisWords arguments{claim.owner, to_string(claim.ttl.count()), spaced(claim.candidate_for), spaced(claim.hold)};
    for (const auto& [reader, trouble] : claim.troubles)
        arguments.insert(arguments.end(), {to_string(reader), trouble});
    const auto reply = parts_->run(parts_->heartbeat_client, lua::heartbeat, arguments, stop);
    std::vector<Lease> leases;
    for (std::size_t i = 1; i < reply.size(); ++i)
        leases.push_back({reply[i][0].number(), reply[i][1].number(), reply[0].number(16)});
    return leases;
}

std::optional<Loaded> RedisBackend::load(const Lease& lease, const Stop& stop) {
    const auto reply =
        parts_->run(lua::load, {to_string(lease.reader), to_string(lease.epoch), timeline_text(lease.timeline)}, stop);
    if (reply.size() == 0) return std::nullopt;
    Loaded loaded{{lease, reply[0].number()}, checkpoint_of(reply[1])};
    loaded.checkpoint.intent = reply[2].bytes();
    return loaded;
}

bool RedisBackend::commit(const Fence& fence, const Change& change, const Stop& stop) {
    const auto& [reader, epoch, timeline] = fence.lease;
    RedisWords arguments{
        to_string(reader),          to_string(epoch),         timeline_text(timeline),         to_string(fence.serial),
        encoded(change.checkpoint), change.checkpoint.intent, to_string(change.release.size())};
    for (const auto& release : change.release) arguments.push_back(to_string(release.position));
    for (const auto& hold : change.hold) {
        arguments.insert(arguments.end(),
                         {to_string(hold.position), to_string(hold.next_lane()), to_string(hold.attempts),
                          to_string(hold.due_in ? hold.due_in->count() : -1), hold.reason});
    }
    return parts_->run(lua::commit, arguments, stop).number() == 1;
}

Page RedisBackend::read(const Cursor& cursor, const Budget& budget, const Stop& stop) {
    const bool listening = parts_->listening;
    auto page = parts_->client.use(
        stop, [&](Connection& connection) { return read_page(connection, parts_->keys, cursor, budget, stop); });
    if (!listening) page.look_again = parts_->options.fallback_poll;
    return page;
}

HeldSummary RedisBackend::summarize_held(ReaderId reader, std::size_t lane_limit, const Stop& stop) {
    const auto reply = parts_->run(lua::summarize_held, {to_string(reader), to_string(lane_limit)}, stop);
    HeldSummary summary;
    for (const auto topic : reply[0].items()) {
        summary.topics.push_back(
            {topic[0].text(), topic[1].is_nil() ? std::nullopt : std::optional{Duration{topic[1].number()}}});
    }
    if (reply[1].is_nil()) return summary;
    auto& lanes = summary.lanes.emplace();
    for (const auto lane : reply[1].items()) lanes.push_back(lane.number());
    return summary;
}

std::vector<LaneId> RedisBackend::find_held_lanes(ReaderId reader, std::span<const LaneId> lanes, const Stop& stop) {
    RedisWords arguments{to_string(reader)};
    for (const auto lane : lanes) arguments.push_back(to_string(lane));
    const auto reply = parts_->run(lua::held, arguments, stop);
    std::vector<LaneId> found;
    for (const auto lane : reply.items()) found.push_back(lane.number());
    return found;
}

HeldPage RedisBackend::read_due(ReaderId reader, const DueQuery& query, const Budget& budget, const Stop& stop) {
    RedisWords which{"due", std::string{query.topic}};
    for (const auto lane : query.except) which.push_back(to_string(lane));
    return parts_->held_page(reader, budget, std::move(which), stop);
}

HeldPage RedisBackend::read_dead(ReaderId reader, Position after, const Budget& budget, const Stop& stop) {
    return parts_->held_page(reader, budget, {"dead", to_string(after)}, stop);
}

HeldPage RedisBackend::read_held(ReaderId reader, std::optional<Release> after, const Budget& budget,
                                 const Stop& stop) {
    return parts_->held_page(
        reader, budget,
        after ? RedisWords{"queued", to_string(after->lane), to_string(after->position)} : RedisWords{"queued"}, stop);
}

std::size_t RedisBackend::resolve(ReaderId reader, std::span<const Resolution> messages, Remedy remedy,
                                  const Stop& stop) {
    RedisWords arguments{to_string(reader), std::string{outbox::to_string(remedy)}};
    for (const auto& [position, lane, record] : messages) {
        arguments.push_back(to_string(position));
        redis::append_record(arguments, record);
    }
    return static_cast<std::size_t>(parts_->run(lua::resolve, arguments, stop).number());
}

Promotion RedisBackend::promote(const Budget& budget, const Stop& stop) {
    const auto reply = parts_->run(lua::promote, {to_string(budget.messages), to_string(budget.bytes)}, stop);
    Promotion promotion{static_cast<std::size_t>(reply[0].number()), Duration{reply[1].number()}};
    if (!parts_->trouble->get().empty())
        promotion.look_again = std::min(Duration{reply[1].number()}, parts_->options.fallback_poll);
    for (const auto topic : reply[2].items()) promotion.deadline_topics.push_back(topic.text());
    return promotion;
}

Page RedisBackend::read_scheduled(const ScheduledQuery& query, const Budget& budget, const Stop& stop) {
    const auto reply =
        parts_->run(lua::scheduled_page,
                    {to_string(budget.messages), to_string(redis::bytes_to_load(budget)),
                     query.id ? redis::bytes_of(*query.id) : "", to_string(query.after_due.time_since_epoch().count()),
                     to_string(query.after_position), budget.bodies ? "1" : "0"},
                    stop);
    Page page{.memory = reply.memory, .truncated = reply[0].number() == 1};
    for (const auto row : reply[1].items()) page.entries.push_back(entry_of(row));
    spi::cut_to_budget(page, budget);
    return page;
}

std::size_t RedisBackend::unschedule(std::span<const HistoryRecord> records, const Stop& stop) {
    return static_cast<std::size_t>(parts_->run(lua::unschedule, words_of(records), stop).number());
}

void RedisBackend::record(std::span<const HistoryRecord> records, const Stop& stop) {
    parts_->run(lua::record, words_of(records), stop);
}

std::vector<HistoryRecord> RedisBackend::read_history(const HistoryQuery& query, const Stop& stop) {
    const auto reply = parts_->run(lua::history_page,
                                   {to_string(query.limit), query.id ? redis::bytes_of(*query.id) : "",
                                    redis::letter_of(query.part), query.before ? redis::place_of(*query.before) : ":"},
                                   stop);
    std::vector<HistoryRecord> records;
    for (const auto member : reply.items()) records.push_back(redis::record_of(member.bytes()));
    return records;
}

std::size_t RedisBackend::expire_history(HistoryPart part, Timestamp before, std::size_t limit, const Stop& stop) {
    const auto until = std::max<std::int64_t>(before.time_since_epoch().count(), 0);
    return static_cast<std::size_t>(
        parts_->run(lua::expire_history, {redis::letter_of(part), to_string(until), to_string(limit)}, stop).number());
}

Census RedisBackend::take_census(const Stop& stop) {
    constexpr std::size_t lanes_looked_into = 4000;
    auto readers = read_catalog(stop).readers;
    std::erase_if(readers, [](const ReaderState& state) { return state.held_lanes == 0; });
    Census census{.scheduled = parts_->call({"ZCARD", parts_->keys.timers()}, stop).number()};
    for (const auto& state : readers) {
        const RedisWords arguments{to_string(state.reader.id), to_string(lanes_looked_into / readers.size())};
        redis::add_held_counts(state.reader.id, parts_->run(lua::count_held, arguments, stop), census.held);
    }
    return census;
}

Bookmarks RedisBackend::read_bookmarks(const std::string& source, const Stop& stop) {
    const auto reply = parts_->call({"HGETALL", parts_->keys.bookmarks(source)}, stop);
    Bookmarks all;
    for (std::size_t i = 0; i + 1 < reply.size(); i += 2) all.emplace(reply[i].text(), reply[i + 1].text());
    return all;
}

std::optional<std::size_t> RedisBackend::receive(const ReceivedBatch& batch, const Stop& stop) {
    auto keys = parts_->keys.all;
    keys.push_back(parts_->keys.bookmarks(batch.source));
    RedisWords arguments{to_string(batch.window.count()), to_string(batch.moves.size())};
    for (const auto& [partition, from, to] : batch.moves) arguments.insert(arguments.end(), {partition, from, to});
    for (const auto& [entry, fingerprint] : batch.items) {
        // A writer's field starts with a topic, and so never with a space.
        arguments.push_back(fingerprint ? ' ' + redis::bytes_of(*fingerprint) : "");
        arguments.push_back(redis::encode_entry(entry));
    }
    const auto appended = parts_->client.use(stop, [&](Connection& connection) {
        return connection.eval(parts_->receive_script, keys, arguments, stop).number();
    });
    return appended < 0 ? std::nullopt : std::optional{static_cast<std::size_t>(appended)};
}

StoreStats RedisBackend::read_stats(const Stop& stop) {
    const auto reply = parts_->run(lua::stats, {}, stop);
    return {Timestamp{Duration{reply[0].number()}}, reply[1].number(), static_cast<std::uint64_t>(reply[2].number()),
            std::min(static_cast<std::size_t>(reply[3].number()), count_limit)};
}

/// Redis counts as full at nine tenths of `maxmemory`, since it refuses a large write before it reaches the limit.
std::optional<std::size_t> RedisBackend::measure_room(const Stop& stop) {
    const auto reply = parts_->heartbeat_client.use_unconfirmed(
        stop, [&](Connection& connection) { return connection.call({"INFO", "memory", "keyspace"}, stop); });
    const redis::MemoryUse memory{reply};
    if (memory.limit == 0) return std::nullopt;
    const auto mark = memory.limit / 10 * 9;
    const auto left = mark - std::min(mark, memory.used);
    // A cache lives at its limit, and makes room by evicting. That can end at any time, so little is promised.
    const bool evicts = reply.info("maxmemory_policy") != "noeviction" && has_expiring_keys(reply.bytes());
    return evicts ? std::max(left, memory.limit / 100) : left;
}

std::size_t RedisBackend::erase(const Catalog& seen, const Ranges& positions, const Stop& stop) {
    RedisWords arguments{to_string(seen.revision), timeline_text(seen.timeline)};
    for (const auto [first, last] : positions) arguments.insert(arguments.end(), {to_string(first), to_string(last)});
    return static_cast<std::size_t>(parts_->run(lua::erase, arguments, stop).number());
}

std::size_t RedisBackend::expire(std::size_t limit, const Stop& stop) {
    return static_cast<std::size_t>(parts_->run(lua::expire, {to_string(limit)}, stop).number());
}

/// Each run goes on through some 10,000 entries, or 32 MB of them, and as many members of the index.
std::size_t RedisBackend::repair(const Stop& stop) {
    const auto seen = read_catalog(stop);
    auto cursors = parts_->repair_cursors->get();
    std::size_t mended = 0;
    for (const bool index : {false, true}) {
        auto& cursor = cursors.at(index ? 1 : 0);
        std::size_t bytes = 0;
        for (int round = 0; round < 1000 && bytes < 32'000'000 && (round == 0 || cursor != "0"); ++round) {
            const auto scan =
                parts_->call({index ? "ZSCAN" : "HSCAN", index ? parts_->keys.log() : parts_->keys.entries(),
                              cursor.empty() ? "0" : cursor, "COUNT", "10"},
                             stop);
            cursor = scan[0].bytes();
            RedisWords arguments{to_string(seen.high_water()), timeline_text(seen.timeline)};
            for (std::size_t i = 0; i < scan[1].size(); i += 2) {
                const auto name = scan[1][i].bytes();
                bytes += scan[1][i + 1].bytes().size();
                const bool damaged = !index && !redis::decode_entry(0, scan[1][i + 1].bytes());
                arguments.push_back(util::cat(damaged ? "!" : "", name.substr(0, name.find(':'))));
            }
            mended += static_cast<std::size_t>(parts_->run(lua::repair, arguments, stop).number());
        }
    }
    parts_->repair_cursors->set(cursors);
    return mended;
}

std::vector<Finding> RedisBackend::check_durability(const Stop& stop) {
    return parts_->client.with_sentinel_findings(
        parts_->client.use(stop, [&](Connection& connection) { return redis::durability_findings(connection, stop); }));
}

std::vector<std::string> RedisBackend::list_troubles() const {
    const auto trouble = parts_->trouble->get();
    return trouble.empty() ? std::vector<std::string>{} : std::vector{"listener: " + trouble};
}

}  // namespace outbox
