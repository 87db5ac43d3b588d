#pragma once

#include <outbox/detail/current_error.hpp>
#include <outbox/detail/durability.hpp>
#include <outbox/detail/scans.hpp>
#include <outbox/health.hpp>
#include <outbox/route.hpp>

#include <set>

namespace outbox {
namespace detail {

inline void examine_readers(const Catalog& catalog, std::vector<Finding>& findings) {
    for (const auto& state : catalog.readers) {
        const auto found = [&](const char* check, const auto&... why) {
            findings.push_back({check, cat(state.reader.label(), why...)});
        };
        if (state.paused) found("paused", " is paused: resume it");
        if (state.owner.empty() && !state.paused)
            found("owner", " has no owner: start an instance that runs it, or remove it so that the log can be purged");
        if (!state.trouble.empty()) found("delivery", ": ", state.trouble, "; its owner's log has more");
        if (state.dead > 0)
            found("dead", " has dead messages (", capped(state.dead), "): list them, then replay or discard them");
        for (const auto& [topic, reason] : state.parked)
            found("parked", " has parked topic ", quote(topic), ": ", reason,
                  "; it resumes by itself once that is mended");
    }
    Health health;
    report_catalog(health, {.overdue = catalog.overdue});
    for (auto& reason : health.reasons) findings.push_back({"scheduled", std::move(reason)});
}

}  // namespace detail

/// All that looks wrong with a store and with the destinations of `routes`, each with its remedy. Give it a
/// backend that does not migrate. `waive` names the durability checks to leave out.
inline std::vector<Finding> diagnose(OutboxBackend& store, std::span<const Route> routes = {},
                                     const std::vector<std::string>& waive = {}, const std::stop_token& stop = {}) {
    std::vector<Finding> findings;
    const auto add = [&](const std::vector<Finding>& more) {
        findings.insert(findings.end(), more.begin(), more.end());
    };
    Catalog catalog;
    std::set<std::string> topics;
    try {
        store.prepare(stop);
        add(store.examine(stop));
        add(detail::unwaived(store.check_durability(stop), waive));
        catalog = store.catalog(stop);
        detail::examine_readers(catalog, findings);
        topics = detail::sample_topics(store, store.stats(stop).last_position, 100'000, stop);
    } catch (const ConfigError&) {
        findings.push_back({"schema", detail::current_error()});
    } catch (const StoreError&) {
        findings.push_back({"store", detail::current_error() + "; check its address, the login and its grants"});
    }
    for (const auto& topic : topics) {
        if (catalog.routes(topic)) continue;
        findings.push_back({"unrouted", detail::cat("no route takes topic ", detail::quote(topic),
                                                    ", so its messages stay in the log: add or widen a route")});
    }
    for (const auto& route : routes) {
        std::vector<std::string> taken;
        std::ranges::copy_if(topics, std::back_inserter(taken), [&](const std::string& topic) {
            return std::ranges::any_of(catalog.readers, [&](const ReaderState& state) {
                return state.reader.route == route.name && state.reader.takes(topic);
            });
        });
        for (const auto& pattern : route.options.topics) {
            if (pattern.find('*') == std::string::npos && std::ranges::count(taken, pattern) == 0)
                taken.push_back(pattern);
        }
        for (auto& finding : route.publisher->examine(taken)) {
            finding.text = detail::cat("route ", route.name, ": ", finding.text);
            findings.push_back(std::move(finding));
        }
    }
    return findings;
}

}  // namespace outbox
