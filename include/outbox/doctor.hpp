#pragma once

#include <outbox/admin/scans.hpp>
#include <outbox/admin/snapshot.hpp>
#include <outbox/service/route.hpp>
#include <outbox/spi/durability.hpp>
#include <outbox/util/current_error.hpp>

#include <set>

namespace outbox {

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
        add(spi::unwaived(store.check_durability(stop), waive));
        catalog = store.read_catalog(stop);
        topics = detail::sample_topics(store, store.read_stats(stop).last_position, 100'000, stop);
        const auto snapshot = take_snapshot(store, {}, stop, poison_stores_of(routes));
        auto problems = snapshot.problems;
        for (const auto& topic : topics) {
            if (!catalog.routes(topic) && !snapshot.unrouted.by_topic.contains(topic))
                problems.push_back(detail::unrouted_problem(topic));
        }
        for (const auto& problem : problems)
            findings.push_back({problem.check, util::cat(problem.text, "; ", problem.remedy)});
    } catch (const ConfigError&) {
        findings.push_back({"schema", util::current_error()});
    } catch (const StoreError&) {
        findings.push_back({"store", util::current_error() + "; check its address, the login and its grants"});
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
            finding.text = util::cat("route ", route.name, ": ", finding.text);
            findings.push_back(std::move(finding));
        }
    }
    return findings;
}

}  // namespace outbox
