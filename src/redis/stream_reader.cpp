#include "stream_reader.hpp"

#include <outbox/detail/entropy.hpp>

namespace outbox::redis {
namespace {

using namespace std::chrono_literals;

/// With this many of a stream owed, nothing more of it is read or claimed.
constexpr std::size_t most_owed = 100'000;

}  // namespace

StreamReader::StreamReader(StreamGroup& group, std::vector<std::string> streams, Handlers& handlers, Log& log,
                           StreamTally& tally)
    : group_{group},
      streams_{std::move(streams)},
      log_{log},
      tally_{tally},
      session_{handlers.open({{}, [this] { signal_.raise(); }, &log})},
      worker_{clock_, signal_, [this](const auto& stop) { return step(stop); }} {}

void StreamReader::wind_down(Cutoff patience) {
    patience_ = patience;
    ending_.request_stop();
    signal_.raise();
}

std::optional<TimePoint> StreamReader::step(const std::stop_token& stop) {
    collect();
    if (ending_.stop_requested()) return finish(stop);
    if (clock_.now() < resume_at_) return resume_at_;
    const auto interrupt = ending_.get_token();
    TimePoint next{};
    try {
        if (unsure_ || clock_.now() >= sweep_at_) sweep(interrupt);
        backlog_.release_due(clock_.now());
        if (room() > 0 && !backlog_.to_fetch().empty() &&
            (flights_.count() == 0 || !backlog_.suspects(*backlog_.to_fetch().begin()))) {
            fetch(interrupt);
        } else if (room() == 0 || !backlog_.to_fetch().empty() || !read(interrupt)) {
            exchange({}, interrupt);
            next = std::min(clock_.now() + 100ms, sweep_at_);
        }
        failures_ = 0;
        report({});
    } catch (...) {
        connection_.reset();
        unsure_ = true;
        if (interrupt.stop_requested()) return next;
        constexpr Backoff pace{.first = 20ms, .cap = 1s};
        next = resume_at_ = clock_.now() + pace.delay(failures_ = std::min(failures_ + 1, 10), 0);
        log_.error("group " + options_.group, detail::current_error());
        report(detail::current_error());
    }
    return next;
}

std::optional<TimePoint> StreamReader::finish(const std::stop_token& stop) {
    session_->wind_down();
    const auto wait_for_handlers = [&] {
        return flights_.count() > 0 && std::chrono::steady_clock::now() < patience_.load();
    };
    try {
        exchange({}, stop);
        if (wait_for_handlers()) return clock_.now() + 20ms;
        session_.reset();
        // What is left has been idle since 1970, so the others claim it at once.
        for (const auto& stream : streams_) {
            const auto left = group_.clients.call(
                stream,
                {"XPENDING", stream, options_.group, "-", "+", std::to_string(2 * most_owed), options_.consumer}, stop);
            RedisWords offer{"XCLAIM", stream, options_.group, options_.consumer, "0"};
            for (const auto one : left.items()) offer.push_back(one[0].text());
            offer.insert(offer.end(), {"TIME", "1", "JUSTID"});
            if (left.size() > 0) group_.clients.call(stream, offer, stop);
        }
    } catch (...) {
        connection_.reset();
        log_.error("group " + options_.group, "what was handled last may be handled again: " + detail::current_error());
        if (session_ && wait_for_handlers()) return clock_.now() + 100ms;
    }
    session_.reset();
    return std::nullopt;
}

void StreamReader::collect() {
    std::size_t handled = 0;
    for (const auto& result : session_->poll()) {
        const auto origin = origins_.extract(result.entry->position).mapped();
        flights_.answer(result.entry);
        if (result.outcome == Outcome::delivered) {
            sources_[origin.place.stream].acknowledged.push_back(origin.place.id.text());
            ++handled;
        } else {
            judge(result, origin);
        }
    }
    flights_.sweep();
    on_trial_ = on_trial_ && flights_.count() > 0;
    tally_.add(&StreamCounts::handled, handled);
}

void StreamReader::judge(const Result& result, const Origin& origin) {
    const auto wait = [&](int attempts, Duration delay) {
        backlog_.wait(result.entry->lane, origin.place, attempts, clock_.now() + delay);
    };
    // A suspect that was charged beforehand has shown that it causes no crash.
    if (on_trial_ && result.outcome != Outcome::retry && result.outcome != Outcome::rejected) failed_.push_back(origin);
    if (result.outcome == Outcome::skipped) return wait(origin.attempts, {});
    if (result.outcome == Outcome::later)
        return wait(origin.attempts, std::clamp<Duration>(result.delay, {}, std::chrono::years{100}));
    const auto where = detail::cat(origin.place.id.text(), " of stream ", detail::quote(streams_[origin.place.stream]),
                                   ": ", result.reason);
    if (result.outcome == Outcome::unavailable || result.outcome == Outcome::topic_unavailable) {
        log_.error("group " + options_.group + " is waiting", where);
        if (result.outcome == Outcome::topic_unavailable) return wait(origin.attempts, 5s);
        quiet_until_ = clock_.now() + 1s;
        session_->wind_down();
        return wait(origin.attempts, 1s);
    }
    const Origin failed{origin.place, std::max(origin.attempts, 0) + 1};
    if (result.outcome == Outcome::rejected || failed.attempts >= options_.max_attempts || too_old(origin.place.id))
        return condemn(failed, result.reason);
    log_.error("group " + options_.group + " will retry", where);
    tally_.add(&StreamCounts::retried);
    failed_.push_back(failed);
    wait(failed.attempts, options_.backoff.delay(failed.attempts, detail::random_number()));
}

void StreamReader::condemn(const Origin& origin, const std::string& reason) {
    log_.error("group " + options_.group + " has poison",
               detail::cat(origin.place.id.text(), " of stream ", detail::quote(streams_[origin.place.stream]), ": ",
                           reason, "; replay or discard it"));
    condemned_.emplace_back(origin, reason);
}

/// Tells Redis what has become of entries, and runs `commands` in the same round trip.
std::vector<Reply> StreamReader::exchange(std::vector<RedisWords> commands, const std::stop_token& stop) {
    for (; !condemned_.empty(); condemned_.pop_back()) {
        const auto& [origin, reason] = condemned_.back();
        const auto& stream = streams_[origin.place.stream];
        if (group_.settle(stream, origin.place.id.text(), {"add", std::to_string(std::max(origin.attempts, 0)), reason},
                          stop)) {
            tally_.add(&StreamCounts::poisoned);
            sources_[origin.place.stream].has_poison = true;
        }
    }
    // The counts stay in Redis, for whoever claims these next.
    for (; !failed_.empty(); failed_.pop_back()) {
        const auto& [place, attempts] = failed_.back();
        group_.settle(streams_[place.stream], place.id.text(), {"charge", std::to_string(attempts)}, stop);
    }
    std::vector<RedisWords> all;
    for (std::size_t i = 0; i < streams_.size(); ++i) {
        if (sources_[i].acknowledged.empty()) continue;
        auto& command = all.emplace_back(RedisWords{"XACK", streams_[i], options_.group});
        command.insert(command.end(), sources_[i].acknowledged.begin(), sources_[i].acknowledged.end());
    }
    const auto told = std::ssize(all);
    std::ranges::move(commands, std::back_inserter(all));
    if (all.empty()) return {};
    auto& client = group_.clients.of(streams_.front(), stop);
    if (!connection_) connection_ = client.connect(stop);
    auto replies = connection_->run(all, stop);
    client.confirm(*connection_, stop);
    // An acknowledgement that is refused leaves its entry pending, to be claimed again.
    for (auto& source : sources_) source.acknowledged.clear();
    return {replies.begin() + told, replies.end()};
}

/// A stream that fails here is left out of the reads until the next time.
void StreamReader::sweep(const std::stop_token& stop) {
    const auto time = exchange({{"TIME"}}, stop).front().checked();
    server_time_ = Timestamp{std::chrono::seconds{time[0].number()} + Duration{time[1].number()}};
    std::set<StreamPlace> in_flight;
    for (const auto& [position, origin] : origins_) in_flight.insert(origin.place);
    sweep_at_ = clock_.now() + options_.claim_interval;
    for (std::size_t i = 0; i < streams_.size(); ++i) {
        auto& source = sources_[i];
        try {
            claim(i, in_flight, stop);
            source.fault.clear();
        } catch (const StoreError& error) {
            log_.error("group " + options_.group, source.fault = error.what());
            continue;
        }
        try {
            // A tenth of the time at most, so that reading goes on.
            const auto until = std::chrono::steady_clock::now() + options_.claim_interval / 10 / std::ssize(streams_);
            tally_.add(&StreamCounts::trimmed, group_.trim(streams_[i], source.trim_from, until, stop));
            source.trim_fault.clear();
        } catch (const StoreError& error) {
            log_.error("group " + options_.group + " cannot trim", source.trim_fault = error.what());
        }
    }
    unsure_ = restarted_ = false;
}

void StreamReader::claim(std::size_t stream, const std::set<StreamPlace>& in_flight, const std::stop_token& stop) {
    const auto& name = streams_[stream];
    auto& source = sources_[stream];
    // From the start, since whatever was added after the stream came back is unread.
    if (group_.create(name, StartFrom::oldest, stop)) {
        source.trim_from = "-";
        tally_.add(&StreamCounts::rebuilt);
        log_.error(
            "group " + options_.group + " was rebuilt",
            detail::cat("stream ", detail::quote(name), " or its group had been deleted, with whatever was unread"));
    }
    const auto own_idle = unsure_ || !source.fault.empty() ? Duration{} : options_.claim_interval / 2;
    const auto claimed =
        group_.claim(name, own_idle, restarted_, most_owed - std::min(backlog_.owed(stream), most_owed), stop);
    source.has_poison = claimed.has_poison;
    // Those that this reader has in hand are handled anyway, or counted when it comes to fetch them.
    const auto unseen = [&](StreamId id) {
        return !backlog_.contains({stream, id}) && !in_flight.contains({stream, id});
    };
    lose(static_cast<std::size_t>(std::ranges::count_if(claimed.gone, unseen)), name);
    for (const auto& [id, attempts] : claimed.entries) {
        if (!unseen(id)) continue;
        if (attempts >= options_.max_attempts) {
            condemn({{stream, id}, attempts}, "it has been delivered too often");
        } else if (attempts >= 0 && too_old(id)) {
            condemn({{stream, id}, attempts}, "it is older than max_age");
        } else {
            backlog_.add({stream, id}, attempts, attempts >= group_.suspect_attempts());
        }
    }
}

void StreamReader::lose(std::size_t count, const std::string& stream) {
    if (count == 0) return;
    tally_.add(&StreamCounts::lost, count);
    log_.error("group " + options_.group + " lost entries",
               detail::cat(count, " of stream ", detail::quote(stream), " were trimmed or deleted while pending"));
}

void StreamReader::fetch(const std::stop_token& stop) {
    std::vector<StreamPlace> places;
    std::vector<RedisWords> commands;
    const bool trial = backlog_.suspects(*backlog_.to_fetch().begin());
    for (const auto& place : backlog_.to_fetch()) {
        if (!places.empty() && (trial || places.size() >= room() || backlog_.suspects(place))) break;
        const auto id = places.emplace_back(place).id.text();
        commands.push_back({"XRANGE", streams_[place.stream], id, id});
        commands.push_back({"XPENDING", streams_[place.stream], options_.group, id, id, "1", options_.consumer});
    }
    Batch batch;
    const auto& replies = batch.memory->replies = exchange(std::move(commands), stop);
    for (std::size_t i = 0; i < places.size(); ++i) {
        const Origin origin{places[i], backlog_.take(places[i])};
        const auto& stored = replies[2 * i];
        const bool still_ours = replies[2 * i + 1].size() > 0;
        if (stored.size() == 0 && !stored.is_error()) {
            sources_[origin.place.stream].acknowledged.push_back(origin.place.id.text());
            lose(1, streams_[origin.place.stream]);
        } else if (stored.size() > 0 && still_ours) {
            admit(batch, origin, stored[0]);
        }
    }
    if (trial && !batch.entries.empty()) {
        const auto [place, attempts] = origins_.at(batch.entries.front().position);
        try {
            group_.settle(streams_[place.stream], place.id.text(), {"charge", std::to_string(attempts + 1)}, stop);
        } catch (const StoreError&) {
            origins_.erase(batch.entries.front().position);
            throw;
        }
        on_trial_ = true;
    }
    submit(std::move(batch));
}

/// False if no stream may be read.
bool StreamReader::read(const std::stop_token& stop) {
    // Results cannot be collected during a read, so with handlers at work it is a short one.
    const auto limit = std::min<Duration>(flights_.count() > 0 ? 10ms : 1s, group_.clients.options().timeout / 2);
    const auto block = std::clamp<Duration>(std::min(sweep_at_, backlog_.next_due()) - clock_.now(), 1ms,
                                            std::max<Duration>(limit, 1ms));
    RedisWords command{"XREADGROUP",   "GROUP",
                       options_.group, options_.consumer,
                       "COUNT",        std::to_string(std::max<std::size_t>(room() / busy_streams_, 1)),
                       "BLOCK",        std::to_string(block / 1ms),
                       "STREAMS"};
    const auto head = command.size();
    for (std::size_t i = 0; i < streams_.size(); ++i) {
        if (sources_[i].fault.empty() && backlog_.owed(i) < most_owed) command.push_back(streams_[i]);
    }
    if (command.size() == head) return false;
    command.insert(command.end(), command.size() - head, ">");
    Batch batch;
    batch.memory->replies = exchange({std::move(command)}, stop);
    const auto& reply = batch.memory->replies.front().checked();
    busy_streams_ = std::max<std::size_t>(reply.size(), 1);
    for (const auto part : reply.items()) {
        const auto stream = static_cast<std::size_t>(std::ranges::find(streams_, part[0].bytes()) - streams_.begin());
        for (const auto stored : part[1].items()) admit(batch, {{stream, StreamId::parse(stored[0].bytes())}}, stored);
    }
    submit(std::move(batch));
    return true;
}

void StreamReader::admit(Batch& batch, const Origin& origin, const Value& stored) {
    parts_of(stored, parts_);
    Entry entry;
    try {
        entry = read_fields(parts_, streams_.at(origin.place.stream), origin.place.id, options_.fields,
                            batch.memory->headers);
    } catch (const FormatError& error) {
        return condemn(origin, detail::cat("it is malformed: ", error.what()));
    }
    entry.position = ++last_position_;
    entry.lane = lane_of(entry);
    batch.largest = std::max(batch.largest, entry.size());
    batch.bytes += entry.size() + detail::Flights::overhead;
    if (backlog_.blocks(entry.lane)) return backlog_.wait(entry.lane, origin.place, origin.attempts, {});
    origins_.emplace(entry.position, origin);
    batch.entries.push_back(entry);
}

void StreamReader::submit(Batch batch) {
    if (batch.bytes > 0) largest_entry_ = std::max(batch.largest, largest_entry_ / 4);
    const auto entries = flights_.add(std::move(batch.entries), {}, std::move(batch.memory), batch.bytes, {});
    if (!entries.empty()) session_->submit(entries);
}

/// How many entries to ask for. Redis limits a read only by count, so that goes by the sizes seen lately.
std::size_t StreamReader::room() const {
    if (on_trial_ || clock_.now() < quiet_until_) return 0;
    const auto share = options_.in_flight_bytes / 4;
    if (flights_.count() > 0 && flights_.bytes() + share > options_.in_flight_bytes) return 0;
    return std::clamp<std::size_t>(share / (largest_entry_ + detail::Flights::overhead), 1, options_.batch_size);
}

bool StreamReader::too_old(StreamId id) const {
    return options_.max_age && server_time_ - id.time() > *options_.max_age;
}

void StreamReader::report(const std::string& error) {
    Health health;
    if (!error.empty()) health.report(Health::Status::down, error);
    if (const auto slow = session_->own_watch(); slow && !slow->empty()) detail::degrade(health, *slow);
    if (backlog_.waiting_lanes() > 0)
        detail::degrade(health, "group ", options_.group, " has waiting lanes: ", backlog_.waiting_lanes());
    for (std::size_t i = 0; i < streams_.size(); ++i) {
        if (!sources_[i].fault.empty()) detail::degrade(health, sources_[i].fault);
        if (!sources_[i].trim_fault.empty()) detail::degrade(health, "cannot trim ", sources_[i].trim_fault);
        if (sources_[i].has_poison) detail::degrade(health, "stream ", detail::quote(streams_[i]), " has poison");
    }
    health_.set(std::move(health));
}

}  // namespace outbox::redis
