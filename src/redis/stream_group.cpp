#include "stream_group.hpp"

#include "stream_keys.hpp"

#include <spdlog/fmt/fmt.h>

#include <set>

namespace outbox::redis {
namespace {

std::string milliseconds(Duration time) { return std::to_string(time / std::chrono::milliseconds{1}); }

void validate(const StreamConsumerOptions& options) {
    using util::require;
    require(!options.streams.empty(), "streams", "must name at least one");
    require(std::set(options.streams.begin(), options.streams.end()).size() == options.streams.size(), "streams",
            "must not name one twice");
    for (const auto& stream : options.streams) {
        require(!stream.empty() && (has_hash_tag(stream) || stream.find('}') == std::string::npos),
                "streams: " + util::quote(stream), "must not be empty, or hold '}' outside a hash tag");
    }
    require(!options.group.empty(), "group", "must be set");
    require(!options.poison_consumer.empty(), "poison_consumer", "must not be empty");
    require(!options.consumer.empty() && options.consumer != options.poison_consumer &&
                !options.consumer.starts_with(reserved_prefix),
            "consumer", "must be set, differ from poison_consumer, and not start with \"outbox.\"");
    options.fields.validate();
    require(options.batch_size >= 1 && options.batch_size <= 100'000, "batch_size", "must be from 1 to 100000");
    require(options.in_flight_bytes >= 1024, "in_flight_bytes", "must be at least 1024");
    require(options.max_attempts >= 1, "max_attempts", "must be at least 1");
    options.backoff.validate("backoff");
    if (options.max_age) util::require_duration(*options.max_age, "max_age");
    if (options.retention) util::require_duration(*options.retention, "retention", Duration::zero());
    util::require_duration(options.claim_interval, "claim_interval");
    util::require_duration(options.claim_after, "claim_after");
    require(options.claim_after >= 3 * options.claim_interval, "claim_after",
            "must be at least 3 times claim_interval, or live consumers lose their entries");
}

StreamConsumerOptions completed(StreamConsumerOptions options) {
    validate(options);
    if (!options.logger) options.logger = default_logger();
    if (!options.breaker) options.breaker = std::make_shared<CircuitBreaker>();
    if (!options.observer) options.observer = std::make_shared<Observer>();
    if (!options.clock) options.clock = std::make_shared<Clock>();
    return options;
}

}  // namespace

StreamGroup::StreamGroup(RedisOptions redis, StreamConsumerOptions chosen)
    : clients{std::move(redis)}, options{completed(std::move(chosen))} {}

Reply StreamGroup::run(const std::string& script, const RedisWords& keys, const RedisWords& arguments,
                       const std::stop_token& stop) {
    return clients.of(keys.front(), stop).use(stop, [&](Connection& connection) {
        return connection.eval(script, keys, arguments, stop);
    });
}

bool StreamGroup::create(const std::string& stream, StartFrom from, const std::stop_token& stop) {
    const auto fails_with = [&](const RedisWords& command, std::string_view code) {
        try {
            clients.call(stream, command, stop);
            return false;
        } catch (const StoreError& error) {
            if (std::string_view{error.what()}.starts_with(code)) return true;
            throw StoreError{fmt::format("stream {}: {}", util::quote(stream), error.what())};
        }
    };
    // Asked first, since a full Redis refuses even a group that exists.
    return fails_with({"XPENDING", stream, options.group}, "Redis: NOGROUP") &&
           !fails_with({"XGROUP", "CREATE", stream, options.group, from == StartFrom::now ? "$" : "0", "MKSTREAM"},
                       "Redis: BUSYGROUP");
}

StreamGroup::Claimed StreamGroup::claim(const std::string& stream, Duration own_idle, bool restarted, std::size_t most,
                                        const std::stop_token& stop) {
    Claimed claimed;
    const auto summary = clients.call(stream, {"XPENDING", stream, options.group}, stop);
    for (const auto consumer : summary[3].items()) {
        const auto name = consumer[0].text();
        const bool own = name == options.consumer;
        claimed.has_poison = claimed.has_poison || name == options.poison_consumer;
        if (name == options.poison_consumer) continue;
        for (std::string from = "-"; !from.empty() && (own || claimed.entries.size() < most);) {
            const auto page =
                run(claim_script_, {stream},
                    {options.group, options.consumer, name, milliseconds(own ? own_idle : options.claim_after), from,
                     std::to_string(own && !restarted ? 0 : suspect_attempts() + 1)},
                    stop);
            from = page[0].bytes();
            for (const auto id : page[1].items()) claimed.gone.push_back(StreamId::parse(id.bytes()));
            for (const auto one : page[2].items()) {
                claimed.entries.push_back({StreamId::parse(one[0].bytes()),
                                           static_cast<int>(std::min<std::int64_t>(one[1].number(), 1'000'000)) - 1});
            }
        }
    }
    return claimed;
}

Reply StreamGroup::trim_page(const std::string& stream, const std::string& from, const std::stop_token& stop) {
    const auto& retention = options.retention;
    try {
        return run(trim_script_, {stream, retention_key(stream)},
                   {options.group, retention_text(retention), from, retention.is_explicit() ? "store" : ""}, stop);
    } catch (const StoreError& error) {
        throw StoreError{fmt::format("stream {}, whose retention is kept in {}: {}", util::quote(stream),
                                     util::quote(retention_key(stream)), error.what())};
    }
}

void StreamGroup::store_retention(const std::string& stream, const std::stop_token& stop) {
    // From the stream's end, there is nothing to trim.
    if (options.retention.is_explicit()) trim_page(stream, "+", stop);
}

std::size_t StreamGroup::trim(const std::string& stream, std::string& from, Cutoff until, const std::stop_token& stop) {
    std::size_t count = 0;
    bool spared = false;
    for (auto next = from; !next.empty();) {
        const auto page = trim_page(stream, next, stop);
        count += static_cast<std::size_t>(page[0].number());
        next = page[1].bytes();
        spared = spared || page[2].number() > 0;
        if (!spared && !next.empty()) from = next;
        if (std::chrono::steady_clock::now() >= until) break;
    }
    return count;
}

bool StreamGroup::settle(const std::string& stream, const std::string& entry, const RedisWords& action,
                         const std::stop_token& stop) {
    return poison.settle(poison_place(stream), options.consumer, entry, action, stop);
}

}  // namespace outbox::redis
