#pragma once

#include "history.hpp"

#include <outbox/memory/backend.hpp>

#include <algorithm>
#include <optional>
#include <set>

namespace simulation {

/// The one store of a run. It can be full, and it checks what it is asked to purge.
class SimulatedStore final : public outbox::MemoryBackend {
public:
    SimulatedStore(std::shared_ptr<outbox::Clock> clock, History& history)
        : MemoryBackend{std::move(clock)}, history_{history} {}

    std::optional<std::size_t> measure_room(const Stop& /*stop*/) override {
        was_full_ = was_full_ || room_left == std::size_t{0};
        return room_left;
    }

    std::size_t erase(const outbox::Catalog& seen, const outbox::Ranges& positions, const Stop& stop) override {
        const auto page = read({outbox::last_position, positions}, {}, stop);
        const auto count = MemoryBackend::erase(seen, positions, stop);
        if (count == 0 || was_full_) return count;
        for (const auto& entry : page.entries) {
            history_.expect(entry.enqueued_at + promised_retention <= page.read_at,
                            "purged before the retention of an instance had passed", index_of(entry.payload.value()));
        }
        return count;
    }

    /// The route `late` may start from now. After a wipe it is owed all that follows only if it is put back at once,
    /// and not if an instance creates it anew, or first puts back a catalog from before it.
    bool swap_readers(const outbox::Catalog& seen, std::span<const outbox::NewReader> add,
                      std::span<const outbox::ReaderId> remove, const Stop& stop) override {
        if (!MemoryBackend::swap_readers(seen, add, remove, stop)) return false;
        for (const auto& [reader, cursor, paused] : add) {
            if (reader.route == "late" && (late_readers_.insert(reader.id).second || !seen.readers.empty()))
                history_.routes.at("late").since = history_.stamp();
        }
        return true;
    }

    [[nodiscard]] std::set<outbox::ReaderId> reader_ids() {
        std::set<outbox::ReaderId> ids;
        for (const auto& state : read_catalog({}).readers) ids.insert(state.reader.id);
        return ids;
    }

    /// How many messages of the topic the held sets have.
    [[nodiscard]] std::size_t copies_of(std::string_view topic) {
        std::size_t count = 0;
        for (const auto id : reader_ids()) {
            const auto page = read_held(id, {}, {}, {});
            count += static_cast<std::size_t>(std::ranges::count(page.entries, topic, &outbox::Entry::topic));
        }
        return count;
    }

    std::optional<std::size_t> room_left;
    /// The longest of the instances that have started since the last wipe, running or not.
    outbox::Duration promised_retention{};

private:
    History& history_;
    bool was_full_ = false;
    std::set<outbox::ReaderId> late_readers_;
};

}  // namespace simulation
