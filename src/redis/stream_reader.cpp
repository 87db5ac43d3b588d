#include "stream_reader.hpp"

#include <outbox/util/entropy.hpp>

#include <spdlog/fmt/fmt.h>

#include <unordered_set>

namespace outbox::redis {
namespace {

using namespace std::chrono_literals;

/// With this many of a stream owed, nothing more of it is read or claimed.
constexpr std::size_t most_owed = 100'000;

constexpr bool costs_an_attempt(Outcome outcome) { return outcome == Outcome::retry || outcome == Outcome::rejected; }

}  // namespace

StreamReader::StreamReader(StreamGroup& group, std::vector<std::string> streams, Handlers& handlers,
                           const spi::Reporting& reporting, StreamTally& tally)
    : group_{group},
      streams_{std::move(streams)},
      report_{reporting},
      tally_{tally},
      policy_{report_,
              rules_,
              reader_,
              {.reader = label_,
               .dead = "poison",
               .entry = [this](const Entry& entry) { return describe(origins_.at(entry.position).place); }},
              util::random_number()},
      session_{handlers.open({.reader = reader_,
                              .wake = [this] { signal_.raise(); },
                              .logger = &report_.logger,
                              .tracer = options_.tracer.get()})},
      worker_{report_.clock, signal_, [this](const auto& stop) { return step(stop); }} {}

void StreamReader::wind_down(TimePoint give_up_at) {
    give_up_at_ = give_up_at;
    ending_.request_stop();
    signal_.raise();
}

std::optional<TimePoint> StreamReader::step(const std::stop_token& stop) {
    collect();
    if (ending_.stop_requested()) return finish(stop);
    if (now() < server_pace_.resume_at()) return server_pace_.resume_at();
    try {
        const auto next = feed(ending_.get_token());
        list_poison(ending_.get_token());
        if (server_pace_.on_success()) report_.logger.info(label_ + " has recovered");
        report({});
        return next;
    } catch (const RepliesTooLarge&) {
        // The entries are pending now, and are fetched in smaller numbers.
        link_.disconnect();
        unsure_ = true;
        return now();
    } catch (...) {
        link_.disconnect();
        unsure_ = true;
        if (ending_.stop_requested()) return now();
        server_pace_.on_failure(now());
        report_.logger.error(label_, util::current_error());
        report(util::current_error());
        return server_pace_.resume_at();
    }
}

/// Gives the handlers one batch: pending entries if any are due, or else new ones. Says when to call again.
TimePoint StreamReader::feed(const std::stop_token& stop) {
    if (unsure_ || now() >= sweep_at_) sweep(stop);
    const auto most = room();
    if (most > 0) release_waiting(most);
    const auto& due = backlog_.to_fetch();
    const auto wanted = std::min(appetite_.wanted(), options_.batch_size);
    // If no entry waits for a worker, a worker may be waiting for another key.
    const bool hungry = in_flight_.count() < 2 * wanted || session_->throttle()->state().ready == 0;
    if (most > 0 && due.empty() && hungry && read(std::min(most, wanted), stop)) return now();
    if (most > 0 && !due.empty() && (in_flight_.count() == 0 || !backlog_.suspects(*due.begin()))) {
        fetch(most, stop);
        return now();
    }
    if (most == 0 && now() >= submitted_at_ + spi::longest_wait_for_memory) session_->throttle()->postpone_busy_lanes();
    link_.exchange({}, stop);
    return std::min(now() + 100ms, sweep_at_);
}

void StreamReader::release_waiting(std::size_t most) {
    std::optional<std::unordered_set<LaneId>> busy;
    backlog_.release_due(now(), most, [&](LaneId lane) {
        if (!busy) {
            busy.emplace();
            for (const auto& [position, origin] : origins_) busy->insert(origin.lane);
        }
        return busy->contains(lane);
    });
}

/// The suspect has caused no crash, so it gets back the attempt that it was charged.
void StreamReader::refund_suspect() {
    if (const auto suspect = std::exchange(suspect_, std::nullopt))
        link_.set_attempts(suspect->place, suspect->attempts);
}

std::optional<TimePoint> StreamReader::finish(const std::stop_token& stop) {
    session_->wind_down();
    const auto wait_for_handlers = [&] { return in_flight_.count() > 0 && now() < give_up_at_.load(); };
    try {
        link_.exchange({}, stop);
        if (wait_for_handlers()) return now() + 20ms;
        session_.reset();
        refund_suspect();
        link_.exchange({}, stop);
        list_poison(stop);
        offer_pending(stop);
    } catch (...) {
        link_.disconnect();
        report_.logger.error(label_, "what was handled last may be handled again: " + util::current_error());
        if (session_ && wait_for_handlers()) return now() + 100ms;
    }
    session_.reset();
    return std::nullopt;
}

/// Marks this consumer's entries as idle since 1970, so that the others claim them at once.
void StreamReader::offer_pending(const std::stop_token& stop) {
    for (const auto& stream : streams_) {
        const auto left = group_.clients.call(
            stream, {"XPENDING", stream, options_.group, "-", "+", std::to_string(2 * most_owed), options_.consumer},
            stop);
        RedisWords offer{"XCLAIM", stream, options_.group, options_.consumer, "0"};
        for (const auto one : left.items()) offer.push_back(one[0].text());
        offer.insert(offer.end(), {"TIME", "1", "JUSTID"});
        if (left.size() > 0) group_.clients.call(stream, offer, stop);
    }
}

void StreamReader::collect() {
    const auto results = session_->poll();
    if (results.empty()) return;
    const auto at = now();
    std::size_t refused = 0;
    std::size_t unavailable = 0;
    latencies_.clear();
    for (const auto& result : results) {
        const Entry& entry = *result.entry;
        const auto found = origins_.find(entry.position);
        const Origin& origin = found->second;
        in_flight_.answer(&entry);
        if (result.outcome == Outcome::delivered) {
            link_.acknowledge(origin.place);
            policy_.unpark(entry.topic);
            latencies_.push_back(std::max(server_epoch_ + at.time_since_epoch() - entry.enqueued_at, Duration::zero()));
        } else if (result.outcome == Outcome::skipped) {
            backlog_.wait(entry.lane, origin.place, origin.attempts, at);
        } else if (result.outcome == Outcome::unavailable) {
            if (unavailable++ == 0) on_outage(result, origin);
            backlog_.wait(entry.lane, origin.place, origin.attempts, handler_pace_.resume_at());
        } else {
            ++refused;
            on_failure(result, origin);
        }
        if (result.outcome != Outcome::delivered && !costs_an_attempt(result.outcome)) refund_suspect();
        suspect_.reset();
        origins_.erase(found);
    }
    const auto handled = latencies_.size();
    breaker_.record(handled + refused, unavailable, at);
    appetite_.count(handled + refused, at);
    if (unavailable == 0 && handled + refused > 0) handler_pace_.on_success();
    report_.observer.on_latencies(reader_, latencies_);
    for (const auto& page : in_flight_.sweep()) report_.observer.on_batch(reader_, at - page.added_at);
    if (handled > 0) report_.observer.on_delivered(reader_, handled);
    tally_.add(&StreamCounts::handled, handled);
}

/// The entries that have not begun would only fail too.
void StreamReader::on_outage(const Result& result, const Origin& origin) {
    report_.logger.error(label_ + " is waiting", fmt::format("{}: {}", describe(origin.place), result.reason));
    handler_pace_.on_failure(now());
    session_->wind_down();
}

void StreamReader::on_failure(const Result& result, const Origin& origin) {
    const Entry& entry = *result.entry;
    // The topic has a handler now. If it stayed parked, the policy would blame the topic for a rejection.
    if (result.outcome != Outcome::topic_unavailable) policy_.unpark(entry.topic);
    const bool charged = costs_an_attempt(result.outcome);
    const int spent = charged ? std::max(origin.attempts, 0) : origin.attempts;
    const auto hold = charged && too_old(origin.place.id) ? policy_.mark_dead(entry, spent + 1, result.reason)
                                                          : policy_.on_failure(result, spent);
    if (!hold.due_in) return link_.add_poison(origin.place, hold.attempts, hold.reason);
    if (charged) {
        tally_.add(&StreamCounts::retried);
        link_.set_attempts(origin.place, hold.attempts);
    }
    backlog_.wait(entry.lane, origin.place, hold.attempts,
                  std::max(now() + *hold.due_in, policy_.parking().probe_at(entry.topic)));
}

/// For an entry that has not been read, or cannot be. The observer gets only its stream and its time.
void StreamReader::mark_poison(const Origin& origin, const std::string& reason) {
    const Entry entry{
        .position = ++last_position_, .enqueued_at = origin.place.id.time(), .topic = streams_[origin.place.stream]};
    origins_.emplace(entry.position, origin);
    link_.add_poison(origin.place, policy_.mark_dead(entry, std::max(origin.attempts, 0), reason).attempts, reason);
    origins_.erase(entry.position);
}

std::string StreamReader::describe(const StreamPlace& place) const {
    return fmt::format("{} of stream {}", place.id.text(), util::quote(streams_[place.stream]));
}

/// A stream that fails here is left out of the reads until the next time.
void StreamReader::sweep(const std::stop_token& stop) {
    const auto time = link_.exchange({{"TIME"}}, stop).front().checked();
    server_epoch_ =
        Timestamp{std::chrono::seconds{time[0].number()} + Duration{time[1].number()}} - now().time_since_epoch();
    std::set<StreamPlace> in_flight;
    for (const auto& [position, origin] : origins_) in_flight.insert(origin.place);
    sweep_at_ = now() + options_.claim_interval;
    for (std::size_t i = 0; i < streams_.size(); ++i) {
        auto& source = sources_[i];
        try {
            claim(i, in_flight, stop);
            source.fault.clear();
        } catch (const StoreError& error) {
            report_.logger.error(label_, source.fault = error.what());
            continue;
        }
        try {
            // A tenth of the time at most, so that reading goes on.
            const auto until = std::chrono::steady_clock::now() + options_.claim_interval / 10 / std::ssize(streams_);
            tally_.add(&StreamCounts::trimmed, group_.trim(streams_[i], source.trim_from, until, stop));
            source.trim_fault.clear();
        } catch (const StoreError& error) {
            report_.logger.error(label_ + " cannot trim", source.trim_fault = error.what());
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
        report_.logger.error(
            label_ + " was rebuilt",
            fmt::format("stream {} or its group had been deleted, with whatever was unread", util::quote(name)));
    }
    const auto own_idle = unsure_ || !source.fault.empty() ? Duration{} : options_.claim_interval / 2;
    const auto claimed =
        group_.claim(name, own_idle, restarted_, most_owed - std::min(backlog_.owed(stream), most_owed), stop);
    link_.set_has_poison(stream, claimed.has_poison);
    // Another consumer may have taken the group off the list just as this poison came.
    if (claimed.has_poison) source.listed = false;
    // Those that this reader has in hand are handled anyway, or counted when it comes to fetch them.
    const auto unseen = [&](StreamId id) {
        return !backlog_.contains({stream, id}) && !in_flight.contains({stream, id});
    };
    lose(static_cast<std::size_t>(std::ranges::count_if(claimed.gone, unseen)), name);
    for (const auto& [id, attempts] : claimed.entries) {
        if (!unseen(id)) continue;
        if (attempts >= options_.max_attempts) {
            mark_poison({{stream, id}, attempts}, "it has been delivered too often");
        } else if (attempts >= 0 && too_old(id)) {
            mark_poison({{stream, id}, attempts}, "it is older than max_age");
        } else {
            backlog_.add({stream, id}, attempts, attempts >= group_.suspect_attempts());
        }
    }
}

/// Keeps the group on the server's list of those with poison, which `outboxctl` and the metrics read.
void StreamReader::list_poison(const std::stop_token& stop) {
    for (std::size_t i = 0; i < streams_.size(); ++i) {
        const bool has_poison = link_.has_poison(i);
        if (std::exchange(sources_[i].listed, has_poison) == has_poison) continue;
        try {
            group_.poison.set_listed(group_.poison_place(streams_[i]), has_poison, stop);
        } catch (const StoreError& error) {
            report_.logger.warn(label_ + " cannot show its poison to outboxctl, in the key outbox.poisoned",
                                error.what());
        }
    }
}

void StreamReader::lose(std::size_t count, const std::string& stream) {
    if (count == 0) return;
    tally_.add(&StreamCounts::lost, count);
    report_.logger.error(label_ + " lost entries", fmt::format("{} of stream {} were trimmed or deleted while pending",
                                                               count, util::quote(stream)));
}

void StreamReader::fetch(std::size_t most, const std::stop_token& stop) {
    std::vector<StreamPlace> places;
    std::vector<RedisWords> commands;
    const bool suspect = backlog_.suspects(*backlog_.to_fetch().begin());
    for (const auto& place : backlog_.to_fetch()) {
        if (!places.empty() && (suspect || places.size() >= most || backlog_.suspects(place))) break;
        const auto id = places.emplace_back(place).id.text();
        commands.push_back({"XRANGE", streams_[place.stream], id, id});
        commands.push_back({"XPENDING", streams_[place.stream], options_.group, id, id, "1", options_.consumer});
    }
    Batch batch;
    const auto& replies = batch.memory->replies = ask_for_entries(std::move(commands), places.size(), stop);
    for (std::size_t i = 0; i < places.size(); ++i) {
        const Origin origin{places[i], backlog_.take(places[i])};
        const auto& stored = replies[2 * i];
        const bool still_ours = replies[2 * i + 1].size() > 0;
        if (stored.size() == 0 && !stored.is_error()) {
            link_.acknowledge(origin.place);
            lose(1, streams_[origin.place.stream]);
        } else if (stored.size() > 0 && still_ours) {
            admit(batch, origin, stored[0], false);
        }
    }
    if (suspect && !batch.entries.empty()) {
        const auto [place, attempts, lane] = suspect_.emplace(origins_.at(batch.entries.front().position));
        try {
            group_.settle(streams_[place.stream], place.id.text(), {"charge", std::to_string(attempts + 1)}, stop);
        } catch (const StoreError&) {
            origins_.erase(batch.entries.front().position);
            refund_suspect();
            throw;
        }
    }
    submit(std::move(batch));
}

/// False if no stream may be read.
bool StreamReader::read(std::size_t most, const std::stop_token& stop) {
    // Results cannot be collected during a read, so with handlers at work it is a short one.
    const auto limit = std::min<Duration>(in_flight_.count() > 0 ? 10ms : 1s, group_.clients.options().timeout / 2);
    const auto block =
        std::clamp<Duration>(std::min(sweep_at_, backlog_.next_due()) - now(), 1ms, std::max<Duration>(limit, 1ms));
    const auto count = std::max<std::size_t>(most / busy_streams_, 1);
    RedisWords command{"XREADGROUP",   "GROUP",
                       options_.group, options_.consumer,
                       "COUNT",        std::to_string(count),
                       "BLOCK",        std::to_string(block / 1ms),
                       "STREAMS"};
    const auto head = command.size();
    for (std::size_t i = 0; i < streams_.size(); ++i) {
        if (sources_[i].fault.empty() && backlog_.owed(i) < most_owed) command.push_back(streams_[i]);
    }
    if (command.size() == head) return false;
    command.insert(command.end(), command.size() - head, ">");
    Batch batch;
    batch.memory->replies = ask_for_entries({std::move(command)}, count * streams_.size(), stop);
    const auto& reply = batch.memory->replies.front().checked();
    busy_streams_ = std::max<std::size_t>(reply.size(), 1);
    for (const auto part : reply.items()) {
        const auto stream = static_cast<std::size_t>(std::ranges::find(streams_, part[0].bytes()) - streams_.begin());
        for (const auto stored : part[1].items())
            admit(batch, {{stream, StreamId::parse(stored[0].bytes())}}, stored, true);
    }
    if (reply.size() == 0 && in_flight_.count() == 0) breaker_.ran_dry();
    submit(std::move(batch));
    return true;
}

/// Redis limits a read only by count. So a reply that outgrows the memory is dropped, unless it has just one entry.
std::vector<Reply> StreamReader::ask_for_entries(std::vector<RedisWords> commands, std::size_t count,
                                                 const std::stop_token& stop) {
    const auto most_bytes = (options_.in_flight_bytes / 2) + 65536;
    try {
        return link_.exchange(std::move(commands), stop, count > 1 ? most_bytes : SIZE_MAX);
    } catch (const RepliesTooLarge&) {
        largest_entry_ = std::min(std::max(largest_entry_ * 8, most_bytes / count), most_bytes);
        throw;
    }
}

void StreamReader::admit(Batch& batch, Origin origin, const Value& stored, bool is_new) {
    parts_of(stored, parts_);
    Entry entry;
    try {
        entry = read_fields(parts_, streams_.at(origin.place.stream), origin.place.id, options_.fields,
                            batch.memory->headers);
    } catch (const FormatError& error) {
        return mark_poison(origin, fmt::format("it is malformed: {}", error.what()));
    }
    entry.position = ++last_position_;
    origin.lane = entry.lane = lane_of(entry);
    batch.largest = std::max(batch.largest, entry.size());
    batch.bytes += entry.size() + spi::InFlight::overhead;
    if (is_new ? backlog_.blocks(entry.lane) : backlog_.blocks(entry.lane, origin.place))
        return backlog_.wait(entry.lane, origin.place, origin.attempts, {});
    origins_.emplace(entry.position, origin);
    batch.entries.push_back(entry);
}

void StreamReader::submit(Batch batch) {
    if (batch.bytes > 0) largest_entry_ = std::max(batch.largest, largest_entry_ / 4);
    const auto entries = in_flight_.add(std::move(batch.entries), {}, std::move(batch.memory), batch.bytes, now());
    if (entries.empty()) return;
    submitted_at_ = now();
    session_->submit(entries);
}

/// How many entries to ask for. Redis limits a read only by count, so that goes by the sizes seen lately.
std::size_t StreamReader::room() const {
    if (suspect_ || now() < handler_pace_.resume_at()) return 0;
    const auto budget = in_flight_.room(
        {.page_size = options_.batch_size, .messages = breaker_.allowance(now()), .bytes = options_.in_flight_bytes});
    return budget ? std::clamp<std::size_t>(budget->bytes / largest_entry_, 1, budget->messages) : 0;
}

bool StreamReader::too_old(StreamId id) const {
    return options_.max_age && server_epoch_ + now().time_since_epoch() - id.time() > *options_.max_age;
}

void StreamReader::report(const std::string& error) {
    Health health;
    if (!error.empty()) health.report(Health::Status::down, error);
    if (const auto slow = session_->slow_reason(); !slow.empty()) spi::degrade(health, slow);
    if (backlog_.waiting_lanes() > 0) spi::degrade(health, label_, " has waiting lanes: ", backlog_.waiting_lanes());
    for (std::size_t i = 0; i < streams_.size(); ++i) {
        if (!sources_[i].fault.empty()) spi::degrade(health, sources_[i].fault);
        if (!sources_[i].trim_fault.empty()) spi::degrade(health, "cannot trim ", sources_[i].trim_fault);
        if (link_.has_poison(i)) spi::degrade(health, "stream ", util::quote(streams_[i]), " has poison");
    }
    health_.set(std::move(health));
}

}  // namespace outbox::redis
