#pragma once

#include <outbox/delivery/in_flight.hpp>
#include <outbox/delivery/recovery_pace.hpp>
#include <outbox/engine/context.hpp>
#include <outbox/engine/record_converter.hpp>
#include <outbox/util/current_error.hpp>

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

namespace outbox::detail {

/// Copies a source's records into the log, where its route finds them. Like a relay it owns no thread and never sleeps.
///
/// A batch and its bookmarks are stored together, and only if the bookmarks are still those that it follows. So no
/// record is copied twice or left out, whichever instances take a partition for theirs.
class SourceCopier {
public:
    /// `context` outlives the copier. `on_copied` is called after each batch.
    SourceCopier(Context& context, std::string route, std::shared_ptr<Source> source, SourceOptions options,
                 std::function<void()> on_copied)
        : context_{context},
          source_{std::move(source)},
          options_{std::move(options)},
          on_copied_{std::move(on_copied)},
          status_{.route = std::move(route)} {}

    /// Raised when `step` should run before the time that it last gave.
    [[nodiscard]] Signal& signal() { return signal_; }

    /// Before the first step. Fixes what `StartFrom::now` means, for every instance. Throws `StoreError`.
    void prepare(const std::stop_token& stop) {
        while (options_.start_from == StartFrom::now && !since_) {
            const auto stored = store().read_bookmarks(route(), stop);
            if (const auto found = stored.find(since_name); found != stored.end()) {
                since_ = Timestamp{Duration{std::stoll(found->second)}};
            } else {
                const auto now = util::cat(std::chrono::system_clock::now().time_since_epoch() / Duration{1});
                store().receive({.source = route(), .moves = {{.partition = since_name, .to = now}}}, stop);
            }
        }
    }

    /// Copies at most one batch, and says when to call again.
    TimePoint step(const std::stop_token& stop) {
        try {
            if (!session_ && context_.now() >= pace_.resume_at()) open();
            unsure_ = (session_ && session_->poll()) || unsure_;
            if (session_ && context_.now() >= pace_.resume_at()) {
                next_ = copy(stop);
                if (pace_.on_success()) error_.clear();
            }
        } catch (const StoreError&) {
            if (!stop.stop_requested()) fail("the store fails: " + util::current_error());
        } catch (...) {
            fail(util::current_error());
            session_.reset();
        }
        report();
        return std::min(next_, context_.now() + std::chrono::seconds{1});
    }

    /// Leaves the group.
    void close() {
        session_.reset();
        report();
    }

private:
    [[nodiscard]] OutboxBackend& store() const { return *context_.backend; }
    [[nodiscard]] const std::string& route() const { return status_.route; }

    void open() {
        const auto report_gap = [this](const std::string& what) {
            const auto subject = "route " + route() + " missed records that its source no longer has";
            context_.logger.error(subject, what);
            context_.incidents.add(subject, context_.now());
            context_.observer().on_source_gap(route());
        };
        session_ = source_->open({.topics = options_.topics,
                                  .group = options_.group,
                                  .since = since_,
                                  .wake = [this] { signal_.raise(); },
                                  .report_gap = report_gap,
                                  .logger = &context_.logger});
    }

    TimePoint copy(const std::stop_token& stop) {
        // A store that went back in time has lost records, and no new one may come to show that.
        if (unsure_ || context_.now() >= check_at_) {
            session_->resume(store().read_bookmarks(route(), stop));
            unsure_ = false;
            check_at_ = context_.now() + check_interval;
            measure_at_ = {};
        }
        if (context_.now() >= measure_at_) measure(stop);
        if (status_.paused) return measure_at_;
        const auto room = static_cast<std::size_t>(most_pending() - status_.pending);
        auto fetched = session_->fetch({.messages = std::min(context_.options.relay.batch_size, room),
                                        .bytes = std::min(Budget{}.bytes, bytes_left_)});
        if (fetched.records.empty() && fetched.moves.empty()) return check_at_;

        const auto batch = converter_.convert(fetched);
        const auto copied = store().receive(batch, stop);
        unsure_ = !copied;
        if (unsure_) return context_.now();
        session_->confirm();
        if (!fetched.records.empty()) count(batch, *copied, fetched.records.size() - *copied);
        return context_.now();
    }

    void count(const ReceivedBatch& batch, std::size_t copied, std::size_t repeats) {
        std::size_t bytes = 0;
        for (const auto& item : batch.items) bytes += item.entry.size();
        record_size_ = std::max<std::size_t>(bytes / batch.items.size(), 1);
        status_.pending += static_cast<std::int64_t>(copied);
        bytes_left_ -= std::min(bytes_left_, bytes + (batch.items.size() * spi::InFlight::overhead));
        measure_at_ = status_.pending >= most_pending() || bytes_left_ == 0
                          ? TimePoint{}
                          : std::min(measure_at_, context_.now() + measure_interval * 5);
        context_.observer().on_received(route(), copied, repeats);
        on_copied_();
    }

    /// Large records get a lower limit.
    [[nodiscard]] std::int64_t most_pending() const {
        return static_cast<std::int64_t>(std::min(options_.max_pending, (most_pending_bytes / record_size_) + 100));
    }

    /// Counts the positions that the route's slowest reader has yet to pass. Held messages have been passed.
    void measure(const std::stop_token& stop) {
        const auto catalog = store().read_catalog(stop);
        const auto last = store().read_stats(stop).last_position;
        const auto left = [&](const Cursor* cursor) { return cursor->remaining().up_to(last); };
        const Cursor* slowest = nullptr;
        for (const auto& state : catalog.readers) {
            if (state.reader.route == route() &&
                (slowest == nullptr || left(&state.cursor).count() > left(slowest).count()))
                slowest = &state.cursor;
        }
        // A cursor passes purged positions only on its way to a later entry.
        const auto next = slowest != nullptr ? store().read(*slowest, {.messages = 1, .bodies = false}, stop) : Page{};
        status_.pending =
            next.entries.empty() ? 0 : (left(slowest) - Ranges{{1, next.entries.front().position - 1}}).count();
        // Other instances copy at the same time, and writers need room too.
        const auto room = store().measure_room(stop).value_or(SIZE_MAX);
        bytes_left_ = (room / 4) + 1;
        const bool was_paused = std::exchange(status_.paused, true);
        if (slowest == nullptr) {
            why_paused_ = "its route is not in the store";
        } else if (room == 0) {
            why_paused_ = "the store is full";
        } else if (status_.pending >= most_pending()) {
            why_paused_ = util::cat(status_.pending, " messages wait for its handlers");
        } else {
            status_.paused = false;
        }
        if (status_.paused && !was_paused) paused_at_ = context_.now();
        measure_at_ = status_.paused ? context_.now() + measure_interval : never;
    }

    void fail(const std::string& why) {
        unsure_ = true;
        pace_.on_failure(context_.now());
        next_ = pace_.resume_at();
        error_ = why;
    }

    /// A short pause is only the handlers setting the pace.
    void report() {
        const auto state = session_ ? session_->state() : SourceSession::State{};
        status_.partitions = state.partitions;
        status_.lag = state.lag;
        const bool had_trouble = !std::exchange(status_.trouble, error_.empty() ? state.trouble : error_).empty();
        if (status_.trouble.empty() && status_.paused && context_.now() >= paused_at_ + check_interval)
            status_.trouble = "it is paused, since " + why_paused_;
        if (!status_.trouble.empty()) {
            status_.trouble = util::printable(util::cat(status_.trouble, "; records not copied yet: ", state.lag));
            context_.logger.error("the source of route " + route(), status_.trouble);
        } else if (had_trouble && session_) {
            context_.logger.info("the source of route " + route() + " has recovered");
        }
        context_.sources.set(status_);
    }

    /// No partition has this name.
    static constexpr const char* since_name = "since";
    static constexpr Duration check_interval = std::chrono::seconds{5};
    static constexpr Duration measure_interval = std::chrono::milliseconds{100};
    static constexpr std::size_t most_pending_bytes = std::size_t{256} << 20U;

    Context& context_;
    std::shared_ptr<Source> source_;
    const SourceOptions options_;
    std::function<void()> on_copied_;
    SourceStatus status_;
    RecordConverter converter_{status_.route, options_};
    std::optional<Timestamp> since_;
    Signal signal_;
    spi::RecoveryPace pace_;
    std::string error_;
    std::string why_paused_;
    /// The session's bookmarks may differ from the store's.
    bool unsure_ = true;
    std::size_t record_size_ = 1;
    /// What may be copied before the store's room is measured again.
    std::size_t bytes_left_ = 0;
    TimePoint next_{};
    TimePoint check_at_{};
    TimePoint measure_at_{};
    TimePoint paused_at_{};
    std::unique_ptr<SourceSession> session_;
};

}  // namespace outbox::detail
