#include "log_pages.hpp"

#include "scripts.hpp"

#include <outbox/spi/page_budget.hpp>

#include <algorithm>
#include <utility>

namespace outbox::redis {
namespace {

struct Slot {
    Position position;
    std::size_t size;
};

/// Where the index lacks a few positions, their entries are asked for anyway, so a damaged index loses nothing.
constexpr Position most_guessed = 100;

/// How many of a timeline's hex digits are those of the replication id.
constexpr std::size_t server_digits = 8;

class PageReader {
public:
    PageReader(Connection& connection, const Keys& keys, const Budget& budget, const std::stop_token& stop)
        : connection_{connection}, keys_{keys}, meter_{budget}, stop_{stop} {}

    Page read(const Cursor& cursor) {
        for (auto rest = cursor.remaining(); !rest.empty() && !page_.truncated;) {
            const auto [slots, last] = find(rest);
            for (std::span left{slots}; !left.empty() && !page_.truncated;) left = left.subspan(fetch(left));
            rest = rest - Ranges{{1, last}};
        }
        page_.empty = page_.absent(cursor);
        page_.memory = memory_;
        return std::move(page_);
    }

private:
    /// Adds what makes the answers trustworthy: that the server is the primary, is on one timeline throughout,
    /// and has all the keys, which a command on several refuses while their slot is half moved.
    std::vector<Reply> run(std::vector<RedisWords> commands) {
        commands.insert(commands.begin(), {"EXISTS", keys_.state(), keys_.log(), keys_.entries()});
        commands.insert(commands.end(), {{"HGET", keys_.state(), "origin"}, {"TIME"}, {"INFO", "replication"}});
        auto replies = connection_.run(commands, stop_);
        for (const auto& reply : replies) reply.checked();
        // As timeline() in prelude.lua puts it together.
        const auto& origin = replies[replies.size() - 3];
        const auto digits = util::cat(replies.back().info("master_replid").substr(0, server_digits),
                                      origin.is_nil() ? "0000000" : origin.bytes());
        const auto timeline = number_in<Timeline>(digits, 16).value_or(0);
        if (replies.back().info("role") != "master" || (page_.timeline != 0 && page_.timeline != timeline)) {
            throw TryAgain{"Redis: the server is no longer the primary, or was emptied"};
        }
        const auto& time = replies[replies.size() - 2];
        page_.timeline = timeline;
        page_.read_at = Timestamp{std::chrono::seconds{time[0].number()} + Duration{time[1].number()}};
        return {replies.begin() + 1, replies.end() - 3};
    }

    /// The next slots of `wanted`, and the position up to which there are no others.
    std::pair<std::vector<Slot>, Position> find(const Ranges& wanted) {
        const auto room = static_cast<Position>(meter_.left().messages);
        std::vector<RedisWords> commands;
        Position covered = 0;
        for (auto range = wanted.begin(); range != wanted.end() && covered < room; ++range) {
            commands.push_back({"ZRANGE", keys_.log(), std::to_string(range->first), std::to_string(range->last),
                                "BYSCORE", "LIMIT", "0", std::to_string(room)});
            covered += std::min(range->last - range->first + 1, room);
        }
        std::vector<Slot> slots;
        Position last = 0;
        auto range = wanted.begin();
        for (const auto& members : run(std::move(commands))) {
            Position next = range->first;
            const auto guess_up_to = [&](Position end) {
                for (next = end - next > most_guessed ? end : next; next < end; ++next) slots.push_back({next, 0});
            };
            for (const auto member : members.items()) {
                const auto colon = member.bytes().find(':');
                const auto position = number_in<Position>(member.bytes().substr(0, colon));
                if (position < next || position > range->last) continue;
                guess_up_to(*position);
                slots.push_back({next++, number_in<std::size_t>(member.bytes().substr(colon + 1)).value_or(0)});
            }
            const bool whole = std::cmp_less(members.size(), room);
            if (!whole) return {slots, std::max(next - 1, range->first)};
            guess_up_to(range->last + 1);
            last = (range++)->last;
        }
        return {slots, last};
    }

    /// Fetches as many as the budget has room for, and says how many.
    std::size_t fetch(std::span<const Slot> slots) {
        RedisWords positions;
        const auto room = bytes_to_load(meter_.left());
        std::size_t size = 0;
        for (; positions.size() < slots.size() && size < room; size += slots[positions.size() - 1].size)
            positions.push_back(std::to_string(slots[positions.size()].position));
        const auto count = positions.size();
        const auto& stored =
            memory_->emplace_back(meter_.left().bodies ? load_entries(std::move(positions)) : load_keys(positions));
        for (std::size_t i = 0; i < count && !page_.truncated; ++i) {
            if (stored[i].is_nil()) continue;
            auto entry = decode_entry(slots[i].position, stored[i].bytes())
                             .value_or(Entry{.position = slots[i].position, .headers = "?"});
            meter_.count(entry);
            page_.entries.push_back(entry);
            page_.truncated = meter_.spent();
        }
        if (!meter_.left().bodies && size >= room && !page_.entries.empty()) page_.truncated = true;
        return count;
    }

    Reply load_entries(RedisWords positions) {
        positions.insert(positions.begin(), {"HMGET", keys_.entries()});
        return run({std::move(positions)}).front();
    }

    Reply load_keys(const RedisWords& positions) {
        auto reply = connection_.eval(draining_script(util::cat(lua::without_body, lua::log_keys)),
                                      std::span{keys_.all}.first(3), positions, stop_);
        // This checks the timeline.
        run({});
        return reply;
    }

    Connection& connection_;
    const Keys& keys_;
    spi::BudgetMeter meter_;
    const std::stop_token& stop_;
    Page page_;
    std::shared_ptr<std::vector<Reply>> memory_ = std::make_shared<std::vector<Reply>>();
};

}  // namespace

std::string timeline_text(Timeline timeline) {
    std::string text;
    for (int shift = 56; shift >= 0; shift -= 8) util::append_hex(text, static_cast<unsigned char>(timeline >> shift));
    return text.substr(1);
}

bool is_on_server(Timeline timeline, std::string_view replication_id) {
    return timeline_text(timeline).substr(0, server_digits) == replication_id.substr(0, server_digits);
}

Page read_page(Connection& connection, const Keys& keys, const Cursor& cursor, const Budget& budget,
               const std::stop_token& stop) {
    return PageReader{connection, keys, budget, stop}.read(cursor);
}

}  // namespace outbox::redis
