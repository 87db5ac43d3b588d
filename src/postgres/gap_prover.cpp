#include "gap_prover.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <utility>

namespace outbox::postgres {
namespace {

/// Samples are rationed, because reading `pg_locks` briefly stops every transaction that wants a lock.
constexpr std::chrono::milliseconds sample_interval{50};
constexpr std::chrono::milliseconds long_lived_after{200};
/// Sampling stops when no gap is open, so an old sample says nothing about the present.
constexpr std::chrono::seconds sample_life{5};

/// A restart gives each prepared transaction a new virtual id of this form.
bool was_recovered(const GapProver::Writer& writer) { return writer.virtual_id.starts_with("-1/"); }

}  // namespace

bool GapProver::wants_sample(const Ranges& open, Cutoff now) const {
    return !open.empty() && std::prev(open.end())->last > proof_.settled && now >= sampled_at_ + sample_interval;
}

std::vector<std::string> GapProver::long_lived_writers(Cutoff now) const {
    std::vector<std::string> virtual_ids;
    for (const auto& [virtual_id, writer] : writers_) {
        if (now >= writer.first_seen + long_lived_after) virtual_ids.push_back(virtual_id);
    }
    return virtual_ids;
}

void GapProver::add_sample(const Sample& sample, Cutoff now) {
    if (sample.timeline != proof_.timeline) start_timeline(sample.timeline);
    track_writers(sample, now);
    last_mark_ = sample.mark;
    sampled_at_ = now;

    Position settled = sample.mark;
    Position only_idle_up_to = sample.mark;
    std::vector<std::int64_t> idle_writers;
    for (const auto& writer : sample.writers) {
        const Position owns_above = writers_.at(writer.virtual_id).owns_above;
        settled = std::min(settled, owns_above);
        if (writer.transaction_id) {
            idle_writers.push_back(*writer.transaction_id);
        } else {
            only_idle_up_to = std::min(only_idle_up_to, owns_above);
        }
    }
    std::ranges::sort(idle_writers);
    if (idle_writers != proof_.idle_writers) proof_.dormant = std::make_shared<const Ranges>();
    proof_.settled = std::max(proof_.settled, settled);
    proof_.only_idle_up_to = idle_writers.empty() ? 0 : only_idle_up_to;
    proof_.idle_writers = std::move(idle_writers);
}

void GapProver::on_absent(const Proof& used, const Ranges& absent) {
    const auto newly_dormant = absent.up_to(used.only_idle_up_to) - Ranges{{1, used.settled}};
    if (newly_dormant.empty() || !is_current(used)) return;
    proof_.dormant = std::make_shared<const Ranges>(*proof_.dormant | newly_dormant);
}

void GapProver::on_outdated(const Proof& used, Timeline found) {
    if (!is_current(used)) return;
    if (found == used.timeline) {
        proof_ = {.timeline = found, .settled = proof_.settled};
    } else {
        start_timeline(found);
    }
}

std::vector<std::string> GapProver::list_troubles(Duration long_transaction, Cutoff now) const {
    std::vector<std::string> troubles;
    if (now > sampled_at_ + sample_life) return troubles;
    for (const auto& [virtual_id, writer] : writers_) {
        const auto age = sampled_at_ - writer.first_seen;
        if (age < long_transaction) continue;
        troubles.push_back(fmt::format(
            "{} enqueued and has been open for {} s, which keeps later gaps open: commit it or roll it back",
            writer.pid == 0 ? "a prepared transaction"
                            : fmt::format("the transaction of PostgreSQL process {}", writer.pid),
            age / std::chrono::seconds{1}));
    }
    return troubles;
}

void GapProver::start_timeline(Timeline timeline) {
    proof_ = {.timeline = timeline};
    last_mark_ = 0;
    writers_.clear();
}

void GapProver::track_writers(const Sample& sample, Cutoff now) {
    const auto earlier = std::exchange(writers_, {});
    for (const auto& writer : sample.writers) {
        // A recovered transaction may be any writer from before the restart, so it may own any position.
        KnownWriter known{.owns_above = was_recovered(writer) ? 0 : last_mark_, .first_seen = now};
        if (const auto found = earlier.find(writer.virtual_id); found != earlier.end()) known = found->second;
        known.pid = writer.pid;
        writers_.emplace(writer.virtual_id, known);
    }
}

bool GapProver::is_current(const Proof& used) const {
    return used.timeline == proof_.timeline && used.idle_writers == proof_.idle_writers;
}

}  // namespace outbox::postgres
