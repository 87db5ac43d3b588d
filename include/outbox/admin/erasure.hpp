#pragma once

#include <outbox/admin/search.hpp>
#include <outbox/service/force.hpp>

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

namespace outbox {

struct Erased {
    /// Every route that takes them had finished with them.
    std::size_t finished = 0;
    /// They were scheduled, pending, held, or taken by no route.
    std::size_t undelivered = 0;
};

/// Deletes messages from the log, the held sets and the schedule, as for a request to delete a person's data. Works
/// from any process, beside running relays. Calls throw `StoreError`, and can then be repeated.
class Eraser {
public:
    /// The history names `author`, and has neither the key nor anything of the messages but their ids and topics.
    explicit Eraser(std::shared_ptr<OutboxBackend> backend, Author author = {})
        : backend_{std::move(backend)}, author_{std::move(author)} {}

    /// What `erase` would delete now. `progress` is told how many entries of the log have been looked at.
    [[nodiscard]] Erased count(const MessageFilter& filter, const Progress& progress = {},
                               const std::stop_token& stop = {}) const {
        return find(filter, progress, stop).count();
    }

    /// Throws `NeedsForce`, having deleted nothing, if any is undelivered.
    Erased erase(const MessageFilter& filter, Force force = Force::no, const Progress& progress = {},
                 const std::stop_token& stop = {}) {
        Erased total;
        // A scheduled message can join the log between being found and being deleted.
        for (bool slipped = true; slipped;) {
            const auto found = find(filter, progress, stop);
            const auto count = found.count();
            if (count.undelivered > 0 && force == Force::no) {
                throw NeedsForce{util::cat(count.undelivered, " of the ", count.undelivered + count.finished,
                                           " messages have not been delivered: force it to give them up")};
            }
            const auto missed = found.scheduled.size() - unschedule(found.scheduled, stop);
            erase_from_log(found, stop);
            // An erasure that failed half-way may have left a message that only a relay's memory still has.
            if (force == Force::yes && !filter.unrouted) erase_from_relays(found, filter, stop);
            total.finished += count.finished;
            total.undelivered += count.undelivered - missed;
            slipped = missed > 0;
        }
        const HistoryRecord summary{
            .action = Action::erased,
            .topic = filter.topic.value_or(""),
            .author = author_,
            .reason = util::cat(total.finished, " finished and ", total.undelivered, " undelivered messages")};
        backend_->record({&summary, 1}, stop);
        return total;
    }

private:
    struct Found {
        struct Undelivered {
            Uuid id;
            const std::string* topic;
        };

        Catalog catalog;
        std::vector<HistoryRecord> scheduled{};
        Ranges in_log{};
        std::map<Position, Undelivered> undelivered{};
        /// The topics of those.
        std::set<std::string, std::less<>> topics{};

        void add_undelivered(const Entry& entry) {
            undelivered.try_emplace(entry.position, Undelivered{entry.id, &*topics.emplace(entry.topic).first});
        }

        [[nodiscard]] Erased count() const {
            const auto both = std::ranges::count_if(undelivered, [&](auto& one) { return in_log.contains(one.first); });
            return {.finished = static_cast<std::size_t>(in_log.count() - both),
                    .undelivered = undelivered.size() + scheduled.size()};
        }
    };

    /// Looks in the order that a message moves, so that none slips past.
    [[nodiscard]] Found find(const MessageFilter& filter, const Progress& progress, const std::stop_token& stop) const {
        Found found{backend_->read_catalog(stop)};
        detail::scan_scheduled(*backend_, {}, false, stop, [&](const Page& page) {
            for (const auto& entry : page.entries) {
                if (filter.selects(entry)) found.scheduled.push_back(record_of(entry));
            }
            return true;
        });
        std::set<Uuid> moved;
        for (const auto& record : found.scheduled) moved.insert(record.id);
        detail::search_log(*backend_, filter, progress, stop, [&](const Entry& entry) {
            found.in_log.append({entry.position, entry.position});
            if (!is_passed(entry, found.catalog)) found.add_undelivered(entry);
            if (moved.contains(entry.id))
                std::erase_if(found.scheduled, [&](const auto& one) { return one.id == entry.id; });
            return true;
        });
        for (const auto& state : found.catalog.readers) {
            detail::scan_held(*backend_, state.reader.id, stop, [&](const Entry& entry, const HeldState& /*held*/) {
                if (filter.selects(entry)) found.add_undelivered(entry);
                return true;
            });
        }
        return found;
    }

    static bool is_passed(const Entry& entry, const Catalog& catalog) {
        return catalog.routes(entry.topic) && std::ranges::all_of(catalog.readers, [&](const ReaderState& state) {
                   return state.cursor.passed(entry.position) || !state.reader.takes(entry.topic) ||
                          !state.reader.owns_key_of(entry);
               });
    }

    [[nodiscard]] HistoryRecord record_of(const Entry& entry, const std::string& route = {}) const {
        return detail::record_about(entry, Action::erased, route, author_);
    }

    std::size_t unschedule(std::span<const HistoryRecord> records, const std::stop_token& stop) {
        std::size_t count = 0;
        for (std::size_t at = 0; at < records.size(); at += batch_size)
            count += backend_->unschedule(records.subspan(at, std::min(batch_size, records.size() - at)), stop);
        return count;
    }

    void erase_from_log(const Found& found, const std::stop_token& stop) {
        auto catalog = found.catalog;
        for (auto left = found.in_log; !left.empty();) {
            const auto batch = left.first(batch_size);
            backend_->erase(catalog, batch, stop);
            // The store deletes nothing for a catalog that is out of date.
            const auto used = std::exchange(catalog, backend_->read_catalog(stop)).revision;
            if (catalog.timeline != found.catalog.timeline)
                throw StoreError{"the store restarted or failed over during the erasure: repeat it"};
            if (catalog.revision != used) continue;
            record_erased(found, batch, stop);
            left = left - batch;
        }
    }

    void record_erased(const Found& found, const Ranges& batch, const std::stop_token& stop) {
        std::vector<HistoryRecord> records;
        for (const auto [first, last] : batch) {
            for (auto at = found.undelivered.lower_bound(first); at != found.undelivered.upper_bound(last); ++at)
                records.push_back(record_of({.id = at->second.id, .topic = *at->second.topic}));
        }
        if (!records.empty()) backend_->record(records, stop);
    }

    /// The first restart ends every write that could still copy such a message to a held set. The second makes the
    /// relays forget the held copies that they have read meanwhile.
    void erase_from_relays(const Found& found, const MessageFilter& filter, const std::stop_token& stop) {
        std::size_t copies = 0;
        for (const auto& reader : restart_relays(filter, stop)) copies += erase_held(reader, found, filter, stop);
        if (copies > 0) restart_relays(filter, stop);
    }

    /// Deadlines and received records are stored under reserved topics, which differ from those in a filter.
    static bool may_take(const Reader& reader, const MessageFilter& filter) {
        return !filter.topic || filter.topic->find('*') != std::string::npos || reader.takes(*filter.topic) ||
               std::ranges::any_of(reader.patterns, [](const auto& one) { return one.starts_with(reserved_prefix); });
    }

    std::vector<Reader> restart_relays(const MessageFilter& filter, const std::stop_token& stop) {
        while (true) {
            const auto catalog = backend_->read_catalog(stop);
            std::vector<Reader> readers;
            std::vector<Amendment> amendments;
            for (const auto& state : catalog.readers) {
                if (!may_take(state.reader, filter)) continue;
                readers.push_back(state.reader);
                amendments.push_back({.reader = state.reader.id, .paused = state.paused, .restart = true});
            }
            if (readers.empty() || backend_->amend(catalog, amendments, stop)) return readers;
        }
    }

    /// A copy that dies can move to a lane of its own meanwhile, so this goes on until it finds none.
    std::size_t erase_held(const Reader& reader, const Found& found, const MessageFilter& filter,
                           const std::stop_token& stop) {
        for (std::size_t total = 0;;) {
            const auto before = total;
            std::vector<Resolution> batch;
            const auto flush = [&] {
                total += batch.size();
                if (!batch.empty()) backend_->resolve(reader.id, std::exchange(batch, {}), Remedy::erase, stop);
            };
            detail::scan_held(*backend_, reader.id, stop, [&](const Entry& entry, const HeldState& /*held*/) {
                if (!filter.selects(entry) || !found.undelivered.contains(entry.position)) return true;
                batch.push_back({entry.position, entry.lane, record_of(entry, reader.route)});
                if (batch.size() == batch_size) flush();
                return true;
            });
            flush();
            if (total == before) return total;
        }
    }

    static constexpr std::size_t batch_size = 2000;

    std::shared_ptr<OutboxBackend> backend_;
    Author author_;
};

}  // namespace outbox
