#include "stream_poison.hpp"

#include "stream_entry.hpp"
#include "stream_keys.hpp"

namespace outbox::redis {
namespace {

std::string encode_place(const PoisonPlace& place) {
    std::string out;
    for (const auto* part : {&place.stream, &place.group, &place.poison_consumer, &place.fields.body,
                             &place.fields.type, &place.fields.key})
        util::put_sized(out, *part);
    return out;
}

PoisonPlace decode_place(std::string_view bytes) {
    PoisonPlace place;
    util::ByteReader in{bytes};
    for (auto* part : {&place.stream, &place.group, &place.poison_consumer, &place.fields.body, &place.fields.type,
                       &place.fields.key})
        *part = in.sized();
    return place;
}

void require_entry_id(const std::string& entry) {
    util::require(StreamId::parse(entry).text() == entry, "the entry " + util::quote(entry),
                  "must look like 1700000000000-0");
}

RedisWords list_pending(const PoisonPlace& place, const std::string& after, std::size_t limit) {
    return {"XPENDING",
            place.stream,
            place.group,
            after.empty() ? "-" : '(' + after,
            "+",
            std::to_string(std::min<std::size_t>(limit, INT32_MAX)),
            place.poison_consumer};
}

}  // namespace

void StreamPoison::set_listed(const PoisonPlace& place, bool listed, const std::stop_token& stop) {
    const auto field = util::cat(place.stream.size(), ":", place.stream, place.group);
    clients_.call(poisoned_groups_key,
                  listed ? RedisWords{"HSET", poisoned_groups_key, field, encode_place(place)}
                         : RedisWords{"HDEL", poisoned_groups_key, field},
                  stop);
}

std::vector<PoisonedGroup> StreamPoison::list_groups(const std::stop_token& stop) {
    std::vector<PoisonedGroup> groups;
    const auto listed = clients_.try_call(poisoned_groups_key, {"HVALS", poisoned_groups_key}, stop);
    if (listed.is_forbidden()) return groups;
    for (const auto details : listed.checked().items()) {
        const auto place = decode_place(details.bytes());
        const auto summary = clients_.try_call(place.stream, {"XPENDING", place.stream, place.group}, stop);
        // The stream or the group has been deleted, or belongs to another service.
        if (summary.is_error()) continue;
        for (const auto consumer : summary[3].items()) {
            if (consumer[0].bytes() != place.poison_consumer) continue;
            const auto first = clients_.call(place.stream, list_pending(place, {}, 1), stop);
            if (first.size() == 0) continue;
            groups.push_back({.group = place.group,
                              .stream = place.stream,
                              .count = consumer[1].number(),
                              .age = std::chrono::milliseconds{first[0][2].number()},
                              .reason = read_reason(place, first[0][0].text(), stop),
                              .details = details.text()});
        }
    }
    std::ranges::sort(groups, {}, [](const PoisonedGroup& one) { return std::tie(one.group, one.stream); });
    return groups;
}

std::vector<Poison> StreamPoison::read(const PoisonedGroup& group, const std::string& after,
                                       const std::stop_token& stop) {
    return read(decode_place(group.details), after, 100, stop);
}

bool StreamPoison::resolve(const PoisonedGroup& group, const std::string& place, Remedy remedy,
                           const std::stop_token& stop) {
    return settle(decode_place(group.details), {}, place, {std::string{to_string(remedy)}}, stop);
}

std::vector<Poison> StreamPoison::read(const PoisonPlace& place, const std::string& after, std::size_t limit,
                                       const std::stop_token& stop) {
    const auto time = clients_.call(place.stream, {"TIME"}, stop);
    const Timestamp now{std::chrono::seconds{time[0].number()} + Duration{time[1].number()}};
    const auto pending = clients_.call(place.stream, list_pending(place, after, limit), stop);
    std::vector<Poison> all;
    for (const auto one : pending.items()) {
        auto& poison = all.emplace_back(read_entry(place, one[0].text(), stop));
        poison.attempts = static_cast<int>(one[3].number());
        poison.reason = read_reason(place, poison.place, stop);
        poison.died_at = now - std::chrono::milliseconds{one[2].number()};
    }
    return all;
}

std::string StreamPoison::read_reason(const PoisonPlace& place, const std::string& entry, const std::stop_token& stop) {
    return clients_.call(place.stream, {"HGET", reasons_key(place.stream), entry + ' ' + place.group}, stop).text();
}

Poison StreamPoison::read_entry(const PoisonPlace& place, const std::string& entry, const std::stop_token& stop) {
    require_entry_id(entry);
    const auto at = StreamId::parse(entry);
    Poison poison{.place = entry, .id = derived_id(place.stream, at), .message = {place.stream}, .added_at = at.time()};
    const auto range = clients_.call(place.stream, {"XRANGE", place.stream, entry, entry}, stop);
    if (range.size() == 0) return poison;
    std::vector<std::string_view> parts;
    std::deque<std::string> memory;
    parts_of(range[0], parts);
    try {
        const auto found = read_fields(parts, place.stream, at, place.fields, memory);
        poison.id = found.id;
        poison.message = found.message();
    } catch (const FormatError&) {
        for (std::size_t i = 0; i + 1 < parts.size(); i += 2)
            poison.message.headers.push_back({std::string{parts[i]}, std::string{parts[i + 1]}});
    }
    return poison;
}

bool StreamPoison::settle(const PoisonPlace& place, const std::string& consumer, const std::string& entry,
                          const RedisWords& action, const std::stop_token& stop) {
    require_entry_id(entry);
    const RedisWords keys{place.stream, reasons_key(place.stream)};
    RedisWords arguments{place.group, consumer, place.poison_consumer, entry};
    arguments.insert(arguments.end(), action.begin(), action.end());
    return clients_.of(place.stream, stop).use(stop, [&](Connection& connection) {
        return connection.eval(settle_script_, keys, arguments, stop).number() == 1;
    });
}

}  // namespace outbox::redis
