#pragma once

#include <outbox/consume/event.hpp>

#include <algorithm>
#include <set>
#include <string>
#include <vector>

namespace simulation {

/// What should take effect and what has, behind an inbox. An event's payload is its index in `items`.
class Ledger {
public:
    struct Item {
        /// Set for a record.
        std::string key{};
        /// These two are set for a deadline.
        outbox::Uuid id{};
        outbox::Timestamp due_at{};
        bool cancelled = false;
        bool kills = false;
        bool done = false;
    };

    void expect(bool holds, const char* what, std::size_t index = 0) {
        if (!holds && violation.empty()) violation = outbox::util::cat(what, " (item ", index, ")");
    }

    void take_effect(std::size_t index, const outbox::Uuid& id, outbox::Timestamp now) {
        if (!inbox_.insert(id).second) return;
        auto& item = items.at(index);
        expect(!std::exchange(item.done, true), "a second effect", index);
        expect(now >= item.due_at, "a deadline fired early", index);
        expect(!item.cancelled, "a deadline fired after its cancel had won", index);
        for (std::size_t earlier = 0; earlier < index && !item.key.empty(); ++earlier)
            expect(items[earlier].key != item.key || items[earlier].done, "an effect out of order", index);
    }

    /// The first item that is still owed its effect, or the number of items.
    [[nodiscard]] std::size_t first_owed() const {
        const auto owed = [](const Item& item) { return !item.done && !item.cancelled && !item.kills; };
        return static_cast<std::size_t>(std::ranges::find_if(items, owed) - items.begin());
    }

    std::vector<Item> items;
    std::string violation;

private:
    std::set<outbox::Uuid> inbox_;
};

}  // namespace simulation
