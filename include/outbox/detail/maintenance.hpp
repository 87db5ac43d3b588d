#pragma once

#include <outbox/component.hpp>
#include <outbox/dead_letters.hpp>
#include <outbox/detail/context.hpp>
#include <outbox/detail/purger.hpp>

#include <algorithm>
#include <stop_token>
#include <string>
#include <vector>

namespace outbox::detail {

/// The jobs that keep a store in order. As a component, it readies the store before anything uses it.
class Maintenance final : public Component {
public:
    explicit Maintenance(Context& context) : context_{context} {}

    void start(const std::stop_token& cancelled) override {
        context_.backend->prepare(cancelled);
        check_durability(cancelled);
        if (context_.options.repair.enabled) repair(cancelled);
    }

    bool stop(Deadline /*deadline*/) override { return true; }

    /// Throws `DurabilityError` for findings that were not waived.
    void check_durability(const std::stop_token& stop) {
        std::vector<std::string> refusals;
        for (const auto& finding : context_.backend->check_durability(stop)) {
            if (std::ranges::count(context_.options.durability.waive, finding.check) > 0) continue;
            context_.observer().on_durability_violation(finding);
            refusals.push_back(cat(finding.text, ", or accept the risk with ", quote(finding.check),
                                   " in durability.waive"));
        }
        if (!refusals.empty()) throw DurabilityError{"the store could lose messages: " + join(refusals, "; ")};
    }

    void purge(const std::stop_token& stop) {
        const auto count = detail::purge(*context_.backend, context_.options.purger.retention, stop);
        if (count > 0) context_.observer().on_purged(count);
    }

    void expire(const std::stop_token& stop) {
        constexpr std::size_t batch = 5000;
        std::size_t total = 0;
        for (std::size_t count = batch; count == batch; total += count) count = context_.backend->expire(batch, stop);
        if (const auto age = context_.options.retention.dead_letters) {
            const auto store_time = context_.backend->read({.high_water = last_position - 1}, {.bodies = false}, stop).read_at;
            total += DeadLetters{context_.backend}.discard({.died_before = store_time - *age}, stop);
        }
        if (total > 0) context_.observer().on_expired(total);
    }

    void repair(const std::stop_token& stop) {
        const auto count = context_.backend->repair(stop);
        if (count == 0) return;
        context_.observer().on_repaired(count);
        context_.log.warn("repair", cat("mended ", count, " inconsistencies in the store"));
    }

private:
    Context& context_;
};

}  // namespace outbox::detail
