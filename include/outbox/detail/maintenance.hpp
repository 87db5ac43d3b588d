#pragma once

#include <outbox/component.hpp>
#include <outbox/dead_letters.hpp>
#include <outbox/detail/context.hpp>
#include <outbox/detail/durability.hpp>
#include <outbox/detail/purger.hpp>

#include <set>
#include <stop_token>
#include <string>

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
        const auto findings = unwaived(context_.backend->check_durability(stop), context_.options.durability.waive);
        for (const auto& finding : findings) {
            if (finding.certain) {
                context_.observer().on_durability_violation(finding);
            } else if (unknown_.insert(finding.check).second) {
                context_.log.warn("durability of " + finding.check + " unknown", finding.text);
            }
        }
        refuse(findings, "durability.waive");
    }

    void purge(const std::stop_token& stop) {
        const auto count = detail::purge(
            *context_.backend, context_.options.purger.retention.value_or(context_.backend->default_retention()), stop);
        if (count > 0) context_.observer().on_purged(count);
    }

    void expire(const std::stop_token& stop) {
        std::size_t total = 0;
        for (std::size_t count = 1; count > 0; total += count) count = context_.backend->expire(5000, stop);
        if (const auto age = context_.options.retention.dead_letters) {
            const auto store_time =
                context_.backend->read({.high_water = last_position - 1}, {.bodies = false}, stop).read_at;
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
    /// The checks that have been reported as unknown.
    std::set<std::string> unknown_;
};

}  // namespace outbox::detail
